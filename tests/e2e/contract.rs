//! The compatibility guard: what has been released of the contract stays as it is, and its plugins keep running.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

const RELEASED: &str = "tests/guests/frozen/wit";

/// Each definition after the names of the interface, world and resource around it, with no comments or layout. A
/// record, variant or enum is one definition, since it cannot gain a member.
fn definitions(wit: &str) -> BTreeSet<String> {
    let code = wit.lines().map(|line| line.split("//").next().unwrap_or_default().trim());
    let code: String = code.filter(|line| !line.starts_with('@')).collect::<Vec<_>>().join(" ");
    let (mut found, mut scopes, mut item) = (BTreeSet::new(), Vec::new(), String::new());
    for piece in code.split_inclusive(['{', '}', ';']) {
        item += piece;
        let words: Vec<_> = item.trim_end_matches(['{', ';']).split_whitespace().collect();
        match words[..] {
            ["interface" | "world" | "resource", _] => {
                found.insert(format!("{}{}", scopes.concat(), words.join(" ")));
                scopes.extend(piece.ends_with('{').then(|| format!("{} / ", words.join(" "))));
            }
            ["}"] => drop(scopes.pop()),
            ["package" | "use", ..] if piece.ends_with(';') => {}
            ["use", ..] => continue,
            _ if piece.ends_with('{') => continue,
            _ => drop(found.insert(scopes.concat() + &words.join(" ").replace(", }", " }"))),
        }
        item.clear();
    }
    found
}

/// What a plugin that was built against `released` would miss in a host of `current`, or be missing.
fn breaks(released: &str, current: &str) -> Vec<String> {
    let (released, current) = (definitions(released), definitions(current));
    let new_exports = current.difference(&released).filter(|it| it.starts_with("world plugin / export "));
    let new_duties = current.difference(&released).filter(|it| it.starts_with("interface reconciler / "));
    released.difference(&current).chain(new_exports).chain(new_duties).cloned().collect()
}

fn files_in(folder: &str) -> Result<Vec<(PathBuf, String)>> {
    let paths = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder))?;
    paths
        .map(|entry| entry.and_then(|it| Ok((it.path(), fs::read_to_string(it.path())?))).map_err(Into::into))
        .collect()
}

#[test]
fn no_released_definition_has_changed() -> Result<()> {
    let current: String = files_in("wit")?.into_iter().map(|(_, text)| text).collect();
    for (path, released) in files_in(RELEASED)? {
        let broken = breaks(&released, &current).join("\n");
        ensure!(broken.is_empty(), "plugins built against {} break on these definitions:\n{broken}", path.display());
    }
    Ok(())
}

#[test]
fn the_guard_tells_a_change_from_an_addition() {
    let released = include_str!("../guests/frozen/wit/0.1.0.wit");
    for (old, new, is_break) in [
        ("limit-exceeded,", "limit-exceeded, too-slow,", true),
        ("code: u16,", "code: u32,", true),
        ("set-force: func();", "set-force: func(force: bool);", true),
        ("set-optional: func();", "", true),
        ("import clock;", "", true),
        ("export reconciler;", "export reconciler; export admission;", true),
        ("reconcile: func(", "finalize: func(); reconcile: func(", true),
        (
            "set-force: func();",
            "set-force: func();\n/// New; {optional}.\n@since(version = 0.1.1)\nset-x: func();",
            false,
        ),
        ("import clock;", "import clock; import http;", false),
    ] {
        assert!(released.contains(old), "{old}");
        assert_eq!(!breaks(released, &released.replace(old, new)).is_empty(), is_break, "{new}");
    }
}

/// The CRD for the settings of the plugin `frozen`.
pub fn relic_crd(schema: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "relics.frozen.bulkhead.dev"},
        "spec": {
            "group": "frozen.bulkhead.dev",
            "scope": "Namespaced",
            "names": {"kind": "Relic", "plural": "relics"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

#[tokio::test]
async fn a_plugin_of_the_first_release_runs_and_its_panic_names_its_functions() -> Result<()> {
    let cluster = Cluster::shared().await;
    let crd = relic_crd(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    cluster.apply(&crd).await?;
    let host = Host::run(&cluster, "frozen", json!({"crd": crd})).await;
    let relic = |name, fields| cluster.object("frozen.bulkhead.dev/v1", "Relic", name, fields);

    cluster.apply(&relic("vase", json!({}))).await?;
    cluster.expect(&relic("vase", json!({"status": {"markedBy": "0.1.0"}}))).await;

    cluster.apply(&relic("cursed", json!({}))).await?;
    host.expect_log(&["reconcile failed", "src/lib.rs", "this relic is cursed"]).await;
    ensure!(host.log().contains("backtrace=\n    at frozen::check_for_curse\n    at "));
    Ok(())
}
