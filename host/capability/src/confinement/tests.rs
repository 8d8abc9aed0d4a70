use serde_json::json;

use super::*;
use bulkhead_runtime::cluster::Kind;
use bulkhead_runtime::controller::ShapeSpec;

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}

fn rule(group: &str, resources: &str, namespaces: &str) -> Rule {
    let api_groups = vec![group.into()];
    Rule {
        api_groups,
        resources: words(resources),
        verbs: words("get"),
        namespaces: words(namespaces),
        ..Rule::default()
    }
}

fn confine(rules: &[Rule], allow: Option<&Grant>) -> Confinement {
    let version = json!({"name": "v1", "storage": true, "schema": {"openAPIV3Schema": {}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "zones.own.test"},
        "spec": {"group": "own.test", "names": {"plural": "zones"}, "scope": "Cluster", "versions": [version]},
    });
    let manifest = Manifest { rules: rules.into(), crds: vec![crd.to_string().into()], ..Manifest::default() };
    Confinement::new(&words("shop catalog shop"), &words("issuers.other.test"), &manifest, allow).unwrap()
}

fn narrowed(rule: Rule) -> Vec<Rule> {
    confine(&[], None).narrow_request(Grant { rules: vec![rule], ..Grant::default() }).rules
}

#[test]
fn a_rule_keeps_the_namespaces_that_both_name_and_never_comes_to_mean_all() {
    assert_eq!(narrowed(rule("", "secrets", "")), [rule("", "secrets", "catalog shop")]);
    assert_eq!(narrowed(rule("*", "*", "")), [rule("*", "*", "catalog shop")]);
    assert_eq!(narrowed(rule("", "secrets", "shop bank")), [rule("", "secrets", "shop")]);
    assert_eq!(narrowed(rule("", "secrets", "bank")), []);
}

#[test]
fn a_resource_that_is_known_to_have_no_namespace_keeps_its_rule() {
    assert_eq!(
        narrowed(rule("", "pods nodes/status", "")),
        [rule("", "nodes/status", ""), rule("", "pods", "catalog shop")]
    );
    for known in [rule("own.test", "zones", ""), rule("other.test", "issuers", "")] {
        assert_eq!(narrowed(known.clone()), [known]);
    }
}

#[test]
fn one_that_turns_out_to_have_none_must_be_requested_by_name_and_allowed_everywhere() {
    let get = Action { verb: "get", group: "a.test", resource: "racks", name: Some("x"), namespace: None };
    let racks = [rule("a.test", "racks", "")];
    assert!(confine(&racks, None).allows_cluster_scoped(&get));
    assert!(!confine(&[rule("*", "*", "")], None).allows_cluster_scoped(&get));
    let only_in_shop = Grant { rules: vec![rule("a.test", "racks", "shop")], ..Grant::default() };
    assert!(!confine(&racks, Some(&only_in_shop)).allows_cluster_scoped(&get));
}

#[test]
fn a_watch_with_no_namespace_left_is_refused() {
    let narrow = |namespaces| {
        let mut watch =
            WatchSpec { namespaces: words(namespaces), ..WatchSpec::new("w".into(), Kind::new("v1", "Pod")) };
        confine(&[], None).narrow_watch(&mut watch).map(|()| watch.namespaces)
    };
    assert_eq!(narrow(""), Ok(words("catalog shop")));
    assert_eq!(narrow("bank shop"), Ok(words("shop")));
    let refusal = narrow("bank").unwrap_err().message;
    assert_eq!(refusal, r#"watch "w" is for bank, and its settings have only namespaces: [catalog, shop]"#);
}

#[test]
fn a_list_of_all_namespaces_visits_each_page_of_each() {
    let confinement = confine(&[], None);
    let mut visited = Vec::new();
    let mut token = None::<String>;
    loop {
        let (namespace, from_server) = confinement.page_at(token.as_deref());
        visited.push(format!("{namespace} {from_server:?}"));
        token = confinement.next_page(namespace, from_server.is_none().then_some("a/b"));
        if token.is_none() {
            break;
        }
    }
    assert_eq!(visited, ["catalog None", r#"catalog Some("a/b")"#, "shop None", r#"shop Some("a/b")"#]);
}

#[test]
fn only_the_watch_that_shows_its_clusters_may_be_outside() {
    let clusters = vec![ClusterGrant { namespace: "fleet".into(), ..ClusterGrant::default() }];
    let confinement = confine(&[], Some(&Grant { clusters, ..Grant::default() }));
    let labels = || ShapeSpec::Fields(vec![words("metadata labels")]);
    let narrow = |confinement: &Confinement, kind, namespaces, shape| {
        let watch = WatchSpec::new("w".into(), Kind::new("v1", kind));
        let mut watch = WatchSpec { namespaces: words(namespaces), shape, ..watch };
        confinement.narrow_watch(&mut watch).ok().map(|()| watch.namespaces.join(" "))
    };
    assert_eq!(narrow(&confinement, "Secret", "fleet", labels()).unwrap(), "fleet");
    assert_eq!(narrow(&confinement, "Secret", "", labels()).unwrap(), "catalog shop");
    assert_eq!(narrow(&confinement, "Secret", "fleet", ShapeSpec::Whole), None);
    assert_eq!(narrow(&confinement, "Pod", "fleet", labels()), None);
    assert_eq!(narrow(&confinement.in_other_cluster(), "Secret", "fleet", labels()), None);
}

#[test]
fn other_clusters_have_the_same_namespaces_and_none_of_the_rights_at_home() {
    let confinement = confine(&[rule("a.test", "racks", "")], None);
    let clusters = vec![ClusterGrant { rules: vec![rule("", "pods nodes", "")], ..ClusterGrant::default() }];
    let request = confinement.narrow_request(Grant { clusters, ..Grant::default() });
    assert_eq!(request.clusters[0].rules, [rule("", "nodes", ""), rule("", "pods", "catalog shop")]);
    let get = Action { verb: "get", group: "a.test", resource: "racks", name: None, namespace: None };
    assert!(confinement.allows_cluster_scoped(&get) && !confinement.in_other_cluster().allows_cluster_scoped(&get));
}
