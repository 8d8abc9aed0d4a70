//! Leaves out the built-in API groups that an operator has no way to use. They are over a third of a plugin.
//!
//! client-go's scheme links every group, and three of its other packages import the clientset of all groups for code
//! that a plugin never runs. If nothing else can see that scheme or that clientset, the build takes a copy of client-go
//! without those imports, and registers only the groups that some package imports for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result};

use crate::toolchain::{CONTROLLER_RUNTIME, Package};

pub const CLIENT_GO: &str = "k8s.io/client-go";
const SCHEME: &str = "k8s.io/client-go/kubernetes/scheme";
const CLIENTSET: &str = "k8s.io/client-go/kubernetes";
const INFORMERS: &str = "k8s.io/client-go/informers";
const ELECTION: &str = "k8s.io/client-go/tools/leaderelection";
const LOCK: &str = "k8s.io/client-go/tools/leaderelection/resourcelock";
const EVENTS: &str = "k8s.io/client-go/tools/events";
const GROUPS: &str = "k8s.io/api/";

#[derive(Debug, PartialEq)]
pub enum Slimming<'a> {
    /// To the packages of these groups.
    Possible(Vec<&'a str>),
    /// Since the first of these packages imports the second.
    Impossible(&'a str, &'a str),
}

/// `packages` are all those of the program, with `main` last.
pub fn plan<'a>(packages: &'a [Package], sdk_module: &str) -> Slimming<'a> {
    let by_path: BTreeMap<_, _> = packages.iter().map(|package| (package.import_path.as_str(), package)).collect();
    let mut reached = BTreeSet::new();
    let mut waiting: Vec<_> = packages.last().into_iter().collect();
    while let Some(package) = waiting.pop() {
        let importer = package.import_path.as_str();
        let is_known =
            package.module.as_ref().is_some_and(|it| [CLIENT_GO, CONTROLLER_RUNTIME, sdk_module].contains(&&*it.path));
        for import in package.imports.iter().map(String::as_str).filter(|import| !is_cut(importer, import)) {
            if import == CLIENTSET || import == INFORMERS || !is_known && [SCHEME, ELECTION, LOCK].contains(&import) {
                return Slimming::Impossible(importer, import);
            }
            if reached.insert(import) {
                waiting.extend(by_path.get(import));
            }
        }
    }
    let registered = by_path.get(SCHEME).into_iter().flat_map(|scheme| &scheme.imports).map(String::as_str);
    Slimming::Possible(registered.filter(|it| it.starts_with(GROUPS) && reached.contains(it)).collect())
}

fn is_cut(importer: &str, import: &str) -> bool {
    match importer {
        SCHEME => import.starts_with(GROUPS),
        // Only the file that is emptied uses this group.
        ELECTION if import.ends_with("/coordination/v1beta1") => true,
        ELECTION | LOCK | EVENTS => import == CLIENTSET || import == INFORMERS,
        _ => false,
    }
}

/// Copies the packages that the program has of client-go, with the cuts. They are the same for every operator, so Go's
/// build cache serves them all.
pub fn copy_client_go(packages: &[Package], copy: &Path) -> Result<()> {
    for package in packages {
        let Some(module) = package.module.as_ref().filter(|module| module.path == CLIENT_GO) else { continue };
        let folder = copy.join(package.dir.strip_prefix(&module.dir)?);
        fs::create_dir_all(&folder)?;
        if package.import_path == SCHEME {
            fs::write(copy.join("go.mod"), fs::read(module.dir.join("go.mod"))?)?;
        }
        for name in package.go_files.iter().chain(&package.embed_files) {
            let text = fs::read_to_string(package.dir.join(name))?;
            let text = cut(&package.import_path, name, text);
            fs::write(folder.join(name), text.context("this version of client-go is not supported")?)?;
        }
    }
    Ok(())
}

fn cut(package: &str, file: &str, text: String) -> Option<String> {
    let without_imports = |text: &str, imports: &[&str]| {
        without_lines(text, |line| {
            line.starts_with('\t') && imports.iter().any(|it| line.ends_with(&format!("\"{it}\"")))
        })
    };
    Some(match (package, file) {
        (SCHEME, "register.go") => {
            without_lines(&text, |line| line.contains(&format!("\"{GROUPS}")) || line.ends_with(".AddToScheme,"))
        }
        (ELECTION, "leasecandidate.go") => "package leaderelection\n".into(),
        (LOCK, "interface.go") => without_imports(
            &without_function(&text, "NewFromKubeconfig")?,
            &[CLIENTSET, "k8s.io/client-go/rest", "time"],
        ),
        (EVENTS, "event_broadcaster.go") => {
            let text = without_function(&text, "NewEventBroadcasterAdapter")?;
            without_imports(&without_function(&text, "NewEventBroadcasterAdapterWithContext")?, &[CLIENTSET])
        }
        _ => text,
    })
}

fn without_lines(text: &str, is_unwanted: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| !is_unwanted(line.trim_end())).collect()
}

fn without_function(text: &str, name: &str) -> Option<String> {
    let (before, rest) = text.split_once(&format!("\nfunc {name}("))?;
    let (_, after) = rest.split_once("\n}\n")?;
    Some(format!("{before}\n{after}"))
}

/// The source of a package that adds these groups to client-go's scheme.
pub fn registration(groups: &[&str]) -> String {
    let mut imports = format!("import \"{SCHEME}\"\nimport \"k8s.io/apimachinery/pkg/util/runtime\"\n");
    let mut calls = String::new();
    for (number, group) in groups.iter().enumerate() {
        imports += &format!("import group{number} \"{group}\"\n");
        calls += &format!("\truntime.Must(group{number}.AddToScheme(scheme.Scheme))\n");
    }
    if groups.is_empty() {
        "package groups\n".into()
    } else {
        format!("package groups\n\n{imports}\nfunc init() {{\n{calls}}}\n")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const APPS: &str = "k8s.io/api/apps/v1";
    const BATCH: &str = "k8s.io/api/batch/v1";
    const TYPED_BATCH: &str = "k8s.io/client-go/kubernetes/typed/batch/v1";

    fn program(operator_imports: &[&str]) -> Vec<Package> {
        let package = |path: &str, module: &str, imports: &[&str]| {
            let module = json!({"Path": module, "Dir": ""});
            json!({"ImportPath": path, "Dir": "", "Name": "", "Module": module, "Imports": imports})
        };
        serde_json::from_value(json!([
            package(SCHEME, CLIENT_GO, &[APPS, BATCH]),
            package(TYPED_BATCH, CLIENT_GO, &[BATCH, SCHEME]),
            package(CLIENTSET, CLIENT_GO, &[TYPED_BATCH]),
            package(EVENTS, CLIENT_GO, &[CLIENTSET]),
            package(CONTROLLER_RUNTIME, CONTROLLER_RUNTIME, &[EVENTS, SCHEME]),
            package("operator", "operator", operator_imports),
            package("main", "operator", &[CONTROLLER_RUNTIME, "operator"]),
        ]))
        .unwrap()
    }

    #[test]
    fn a_group_stays_if_the_operator_imports_it_or_its_client() {
        assert_eq!(plan(&program(&[EVENTS]), "sdk"), Slimming::Possible(vec![]));
        assert_eq!(plan(&program(&[APPS]), "sdk"), Slimming::Possible(vec![APPS]));
        assert_eq!(plan(&program(&[TYPED_BATCH]), "sdk"), Slimming::Possible(vec![BATCH]));
    }

    #[test]
    fn all_groups_stay_for_an_operator_that_could_use_one_by_name() {
        for import in [SCHEME, CLIENTSET, INFORMERS, LOCK] {
            assert_eq!(plan(&program(&[APPS, import]), "sdk"), Slimming::Impossible("operator", import));
        }
    }
}
