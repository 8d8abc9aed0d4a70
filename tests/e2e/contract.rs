//! The compatibility guard: what has been released of the contract stays as it is, and its plugins keep running.

use std::collections::BTreeSet;

use wit_parser::{Handle, Resolve, Type, TypeDefKind, WorldItem};

use crate::support::*;

const RELEASED: &str = "tests/guests/frozen/wit";

/// One line for each import, export, type and function of the world `plugin`, with no versions or comments. A record,
/// variant or enum is one line, since it cannot gain a member.
fn definitions(wit: &Resolve) -> BTreeSet<String> {
    let (_, world) = wit.worlds.iter().find(|(_, world)| world.name == "plugin").expect("the world `plugin`");
    let mut lines = BTreeSet::new();
    for (side, items) in [("import", &world.imports), ("export", &world.exports)] {
        for item in items.values() {
            let WorldItem::Interface { id, .. } = item else { panic!("the world has more than interfaces") };
            let interface = &wit.interfaces[*id];
            let scope = format!("{side} {}", interface.name.as_deref().unwrap_or_default());
            for (name, id) in &interface.types {
                lines.insert(format!("{scope}: type {name} = {}", structure(wit, &Type::Id(*id))));
            }
            for (name, function) in &interface.functions {
                let params = join(function.params.iter().map(|it| format!("{}: {}", it.name, structure(wit, &it.ty))));
                lines.insert(format!("{scope}: {name}({params}) -> {}", optional(wit, function.result)));
            }
            lines.insert(scope);
        }
    }
    lines
}

fn structure(wit: &Resolve, type_: &Type) -> String {
    let Type::Id(id) = type_ else { return format!("{type_:?}") };
    let definition = &wit.types[*id];
    let of = |type_: &Type| structure(wit, type_);
    let members = match &definition.kind {
        TypeDefKind::Type(alias) => return of(alias),
        TypeDefKind::Resource => definition.name.clone().unwrap_or_default(),
        TypeDefKind::Handle(Handle::Own(id)) => of(&Type::Id(*id)),
        TypeDefKind::Handle(Handle::Borrow(id)) => format!("borrowed {}", of(&Type::Id(*id))),
        TypeDefKind::Record(record) => join(record.fields.iter().map(|it| format!("{}: {}", it.name, of(&it.ty)))),
        TypeDefKind::Variant(it) => join(it.cases.iter().map(|it| format!("{}: {}", it.name, optional(wit, it.ty)))),
        TypeDefKind::Enum(all) => join(all.cases.iter().map(|case| case.name.clone())),
        TypeDefKind::Tuple(tuple) => join(tuple.types.iter().map(of)),
        TypeDefKind::Option(inner) | TypeDefKind::List(inner) => of(inner),
        TypeDefKind::Result(result) => join([result.ok, result.err].into_iter().map(|it| optional(wit, it))),
        other => panic!("the guard cannot compare a {} yet", other.as_str()),
    };
    format!("{}<{members}>", definition.kind.as_str())
}

fn optional(wit: &Resolve, type_: Option<Type>) -> String {
    type_.map_or("_".into(), |type_| structure(wit, &type_))
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

/// What a plugin that was built against `released` would miss in a host of `current`, or be missing.
fn breaks(released: &Resolve, current: &Resolve) -> Vec<String> {
    let released = definitions(released);
    let current = definitions(current);
    let new_exports = current.difference(&released).filter(|it| it.starts_with("export ") && !it.contains(": type "));
    released.difference(&current).chain(new_exports).cloned().collect()
}

fn parse(text: &str) -> Resolve {
    let mut wit = Resolve::default();
    wit.push_str("contract.wit", text).unwrap();
    wit
}

#[test]
fn no_released_definition_has_changed() -> Result<()> {
    let mut current = Resolve::default();
    current.push_dir(in_repository("wit"))?;
    for entry in std::fs::read_dir(in_repository(RELEASED))? {
        let path = entry?.path();
        let broken = breaks(&parse(&std::fs::read_to_string(&path)?), &current).join("\n");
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
        ("set-force: func();", "set-force: func();\n/// New; {optional}.\nset-x: func();", false),
        ("import clock;", "import clock; import http;", false),
    ] {
        assert!(released.contains(old), "{old}");
        let changed =
            released.replace(old, new) + "interface admission { admit: func(); } interface http { send: func(); }";
        assert_eq!(!breaks(&parse(released), &parse(&changed)).is_empty(), is_break, "{new}");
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
    host.expect_log(&["reconcile failed", r#"trigger="retry""#]).await;
    assert_eq!(host.log().matches("backtrace=").count(), 1);
    Ok(())
}
