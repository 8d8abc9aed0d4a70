//! The files of a new project.

use anyhow::Result;
use toml_edit::value;

use super::carried::{Language, SDK_FOLDER, carried, standalone};
use super::files::{Files, text, within};
use super::names::Names;

macro_rules! files {
    ($folder:literal: $($name:literal),+) => { within("", &[$(($name, text!($folder, "/", $name))),+]) };
}

pub fn project(names: &Names, language: Language) -> Result<Files> {
    let code = |path: &str, text| Files::from([(path.into(), names.put_into_code(text))]);
    let sources = match language {
        Language::Rust => code("src/lib.rs", text!("examples/rust/src/lib.rs")),
        Language::Python => code("app.py", text!("examples/python/app.py")),
        Language::Js => code("app.js", text!("examples/js/app.js")),
        // Its types all follow from the schemas.
        Language::Ts => code("app.ts", text!("examples/js/app.js")),
        Language::Go => go_sources(names),
    };
    let mut own = match language {
        Language::Rust => rust()?,
        Language::Python => {
            files!("examples/python": "Makefile", "pyproject.toml", "requirements.txt", "requirements-lint.txt")
        }
        Language::Js | Language::Ts => {
            files!("examples/js": "Makefile", "biome.json", "tsconfig.json", "package.json", "package-lock.json")
        }
        Language::Go => files!("examples/go": "Makefile", "go.mod", "go.sum"),
    };
    own.insert(format!("tests/{}.yaml", names.singular()), text!("examples/tests/greeting.yaml").into());
    let readme = match language {
        Language::Go => text!("examples/template/README-go.md"),
        _ => text!("examples/template/README.md"),
    };
    own.insert("README.md".into(), readme.into());
    own.insert(".gitignore".into(), text!("examples/template/gitignore").into());
    for (path, text) in &mut own {
        *text = names.put_into_text(&outside_the_repository(path, text));
    }
    own.extend(sources);
    if language == Language::Rust {
        // Cargo keeps the versions that the SDK was tested with, and drops the rest on the first build.
        own.insert("Cargo.lock".into(), text!("Cargo.lock").into());
    }
    own.extend(carried(Some(language))?);
    Ok(own)
}

fn rust() -> Result<Files> {
    let mut manifest = standalone(text!("examples/rust/Cargo.toml"))?;
    manifest["dependencies"]["bulkhead-sdk"]["path"] = value(SDK_FOLDER);
    // These are for the project's author to decide.
    for (table, key) in [("package", "license"), ("lib", "test")] {
        manifest[table].as_table_mut().and_then(|table| table.remove(key));
    }
    let mut files = files!("examples/rust": "Makefile");
    files.insert("Cargo.toml".into(), manifest.to_string() + text!("examples/template/Cargo.tail.toml"));
    files.insert(".cargo/config.toml".into(), text!("examples/template/cargo-config.toml").into());
    files.insert("rustfmt.toml".into(), text!("rustfmt.toml").into());
    Ok(files)
}

fn go_sources(names: &Names) -> Files {
    let mut files = files!("examples/go": "api/types.go", "controller/reconciler.go", "controller/reconciler_test.go",
        "plugin/plugin.go", "config/crd/bases/crd.yaml", "config/rbac/role.yaml");
    files.values_mut().for_each(|text| *text = names.put_into_go(text));
    files
}

/// An example refers to the repository's files, of which a project has its own copies.
fn outside_the_repository(path: &str, text: &str) -> String {
    // TypeScript takes a path for relative only if it begins with a dot.
    let sdk = if path == "tsconfig.json" { format!("./{SDK_FOLDER}") } else { SDK_FOLDER.into() };
    text.replace("include ../common.mk\n", text!("examples/common.mk"))
        .replace("../../sdk/python", &sdk)
        .replace("../../sdk/js", &sdk)
        .replace("../../", "")
        .replace("../tests", "tests")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_refers_to_nothing_in_the_checkout_and_to_none_of_the_examples_names() {
        let names = Names::new("my-plugin", Some("shop.example"), Some("Policy")).unwrap();
        for language in [Language::Rust, Language::Python, Language::Js, Language::Ts, Language::Go] {
            let files = project(&names, language).unwrap();
            assert!(files["tests/policy.yaml"].contains("apiVersion: shop.example/v1\n      kind: Policy\n"));
            for (path, text) in files {
                let is_own = !path.starts_with("vendor/") && path != "Cargo.lock";
                let leftovers = ["../", "greeter", "reeting", "example.bulkhead.dev"];
                assert!(!(is_own && leftovers.iter().any(|it| text.contains(it))), "{language:?}: {path}");
                assert!(!text.contains("workspace = true"), "{language:?}: {path}");
            }
        }
    }
}
