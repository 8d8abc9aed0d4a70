//! New plugin projects. Each is one of `examples/`, made to stand alone with files that this binary carries.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use toml_edit::{DocumentMut, Item, Table, value};

/// Text by relative path.
pub type Files = BTreeMap<String, String>;
type EmbeddedFiles = &'static [(&'static str, &'static str)];

macro_rules! text {
    ($($part:literal),+) => { include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../", $($part),+)) };
}

macro_rules! files {
    ($folder:literal: $($name:literal),+) => { &[$(($name, text!($folder, "/", $name))),+] };
}

const CONTRACT: EmbeddedFiles = include!(concat!(env!("OUT_DIR"), "/contract.rs"));
const SDK: EmbeddedFiles = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const DIFF: EmbeddedFiles = include!(concat!(env!("OUT_DIR"), "/diff.rs"));
const WORKSPACE: &str = text!("Cargo.toml");
/// As deep as `sdk/rust`, so that it finds the contract by the same path.
const SDK_FOLDER: &str = "vendor/bulkhead-sdk";

#[derive(Clone, Copy, Debug)]
pub enum Language {
    Rust,
    Python,
    Js,
}

pub fn contract() -> Files {
    within("", CONTRACT).collect()
}

pub fn project(name: &str, language: Language) -> Result<Files> {
    check_name(name)?;
    let mut own: Files = within("", files!("examples": "tests/greeting.yaml")).collect();
    own.insert("README.md".into(), text!("examples/template/README.md").into());
    own.insert(".gitignore".into(), text!("examples/template/gitignore").into());
    let mut carried: Files = within("wit/", CONTRACT).collect();
    carried.insert("scripts/tools.sh".into(), text!("scripts/tools.sh").into());
    match language {
        Language::Rust => add_rust(&mut own, &mut carried)?,
        Language::Python => own.extend(within(
            "",
            files!("examples/python":
                "Makefile", "app.py", "bulkhead.py", "pyproject.toml", "requirements.txt", "requirements-lint.txt"),
        )),
        Language::Js => own.extend(within(
            "",
            files!("examples/js":
                "Makefile", "app.js", "bulkhead.js", "biome.json", "jsconfig.json", "package.json", "package-lock.json",
                "rolldown.config.js"),
        )),
    }
    own.entry("Makefile".into()).and_modify(|text| {
        *text = text.replace("include ../common.mk\n", text!("examples/common.mk"));
        *text = text.replace("../../", "").replace("../tests", "tests");
    });
    for text in own.values_mut() {
        *text = text.replace("example.bulkhead.dev", "greeter.example.com").replace("greeter", name);
    }
    Ok(own.into_iter().chain(carried).collect())
}

fn add_rust(own: &mut Files, carried: &mut Files) -> Result<()> {
    own.extend(within("", files!("examples/rust": "Makefile", "src/lib.rs")));
    let mut manifest = standalone(text!("examples/rust/Cargo.toml"))?;
    manifest["dependencies"]["bulkhead-sdk"]["path"] = value(SDK_FOLDER);
    // These are for the project's author to decide.
    for (table, key) in [("package", "license"), ("lib", "test")] {
        manifest[table].as_table_mut().and_then(|table| table.remove(key));
    }
    own.insert("Cargo.toml".into(), manifest.to_string() + text!("examples/template/Cargo.tail.toml"));
    own.insert(".cargo/config.toml".into(), text!("examples/template/cargo-config.toml").into());

    carried.extend(within(&format!("{SDK_FOLDER}/src/"), SDK));
    carried.insert(format!("{SDK_FOLDER}/Cargo.toml"), standalone(text!("sdk/rust/Cargo.toml"))?.to_string());
    carried.extend(within(&format!("{SDK_FOLDER}/diff/src/"), DIFF));
    carried.insert(format!("{SDK_FOLDER}/diff/Cargo.toml"), standalone(text!("sdk/rust/diff/Cargo.toml"))?.to_string());
    carried.insert("rustfmt.toml".into(), text!("rustfmt.toml").into());
    // Cargo keeps the versions that the SDK was tested with, and drops the rest on the first build.
    carried.insert("Cargo.lock".into(), text!("Cargo.lock").into());
    Ok(())
}

/// A member's manifest with what it inherits from the workspace written out, and without the workspace's lints.
fn standalone(manifest: &str) -> Result<DocumentMut> {
    let root: DocumentMut = WORKSPACE.parse()?;
    let mut manifest: DocumentMut = manifest.parse()?;
    manifest.remove("lints");
    for (table, source) in
        [("package", "package"), ("dependencies", "dependencies"), ("dev-dependencies", "dependencies")]
    {
        for (mut key, item) in
            manifest.get_mut(table).and_then(Item::as_table_mut).into_iter().flat_map(Table::iter_mut)
        {
            if item.get("workspace").is_some() {
                ensure!(item.as_table_like().is_some_and(|it| it.len() == 1), "{} adds to what it inherits", key.get());
                *item = root["workspace"][source][key.get()].clone();
                key.fmt();
            }
        }
    }
    Ok(manifest)
}

fn within(folder: &str, files: EmbeddedFiles) -> impl Iterator<Item = (String, String)> {
    files.iter().map(move |(name, text)| (format!("{folder}{name}"), (*text).to_owned()))
}

/// The name goes into a file name, a package name and an API group.
fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    ensure!(
        plain && name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.ends_with('-') && name.len() <= 50,
        "{name:?} cannot name a plugin: use up to 50 lower-case letters, digits and inner hyphens, starting with a letter"
    );
    Ok(())
}

pub fn write(folder: &Path, files: &Files) -> Result<()> {
    for (name, text) in files {
        let path = folder.join(name);
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, text)?;
            if text.starts_with("#!/") { fs::set_permissions(&path, PermissionsExt::from_mode(0o755)) } else { Ok(()) }
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_refers_to_nothing_in_the_checkout() {
        for language in [Language::Rust, Language::Python, Language::Js] {
            for (path, text) in project("my-plugin", language).unwrap() {
                let is_own = !path.starts_with("vendor/") && path != "Cargo.lock";
                assert!(!(is_own && (text.contains("../") || text.contains("greeter"))), "{language:?}: {path}");
                assert!(!text.contains("workspace = true"), "{language:?}: {path}");
            }
        }
    }

    #[test]
    fn a_name_that_a_package_or_an_api_group_cannot_have_is_refused() {
        for name in ["", "Mine", "my_plugin", "1st", "a-", "a b", "a\"", &"a".repeat(51)] {
            assert!(project(name, Language::Rust).is_err(), "{name}");
        }
    }
}
