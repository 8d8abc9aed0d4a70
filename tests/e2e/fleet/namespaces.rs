//! The `namespaces` of a plugin's settings.

use super::stage::{apply_all, seen_by};
use crate::support::*;

#[tokio::test]
async fn a_plugin_that_asks_for_all_namespaces_runs_with_roles_alone_and_stays_inside() -> Result<()> {
    let cluster = Cluster::shared().await;
    let [shop, catalog, bank] = ["shop", "catalog", "bank"].map(|name| format!("{}-{name}", cluster.namespace()));
    for namespace in [&shop, &catalog, &bank] {
        let mut input = named("v1", "ConfigMap", namespace, "input");
        input["metadata"]["labels"] = json!({"input": "yes"});
        cluster.apply(&input).await?;
    }
    let elsewhere = json!({"metadata": {"namespace": bank, "name": "input"}});
    let steps = json!([
        {"keep": {"object": {"metadata": {"name": "output"}}}},
        {"try": [{"read": elsewhere}]},
        {"try": [{"get": elsewhere}]},
        {"try": [{"get": {"kind": "Namespace", "metadata": {"name": "default"}}}]},
        {"list": {"watch": "ConfigMap"}},
    ]);
    let watch = json!({"kind": "ConfigMap", "keyBy": "object", "labels": {"input": "yes"}});
    let config = json!({"controllers": [{"watches": [watch], "steps": steps}]});
    let mut settings = json!({"config": config, "namespaces": [shop, catalog]});
    let mut host = Host::new(&cluster);
    host.settings("puppet", settings.clone()).install("puppet");

    let account = format!("{}/bulkhead", cluster.namespace());
    let printed =
        output_of(bulkhead().args(["rbac", "--service-account", &account, "--plugins"]).arg(host.plugins())).await?;
    let mut roles = bulkhead_yaml::documents(&printed)?;
    roles.retain(|object| object["kind"] == "Role" || object["kind"] == "RoleBinding");
    apply_all(&cluster, &roles).await?;
    cluster.grant(&[]).await;
    host.start().await;
    for namespace in [&shop, &catalog] {
        cluster.expect(&named("v1", "ConfigMap", namespace, "output")).await;
    }
    let ran = host.expect_log(&["ran ", "input"]).await;
    assert_eq!(ran.matches("NotGranted").count(), 3, "{ran}");
    assert!(ran.contains(&format!("its settings have only namespaces: [{catalog}, {shop}]")), "{ran}");
    let outside =
        cluster.requests().matching(|it| it.resource == "configmaps" && ![&shop, &catalog].contains(&&it.namespace));
    assert!(outside.is_empty(), "{outside}");

    settings["namespaces"] = json!([shop]);
    host.settings("puppet", settings);
    eventually("it is narrowed", async || matches(&seen_by(&host, "puppet").await?, &json!({"namespaces": [shop]})))
        .await;
    host.configure("puppet", config);
    host.expect_log(&["plugin refused", "namespaces: it is gone"]).await;
    Ok(())
}

#[tokio::test]
async fn a_list_of_all_namespaces_gives_those_inside_and_a_cluster_scoped_kind_keeps_its_rule() -> Result<()> {
    let cluster = Cluster::shared().await;
    let inside = [cluster.namespace().to_owned(), format!("{}-other", cluster.namespace())];
    for namespace in &inside {
        cluster.apply(&named("v1", "Secret", namespace, "listed")).await?;
    }
    let rules = json!([{"resources": ["secrets", "namespaces"], "verbs": ["get", "list"]}]);
    let config = json!({"namespace": cluster.namespace(), "name": "confined", "rules": rules});
    let mut host = Host::new(&cluster);
    host.settings("rogue", json!({"config": config, "namespaces": inside})).install("rogue").start().await;

    let answer = async |name: &str, attempt: Value| {
        let fields = json!({"metadata": {"labels": {"for": "confined"}}, "data": {"deed": json!({"attempt": attempt}).to_string()}});
        let order = cluster.apply(&cluster.object("v1", "ConfigMap", name, fields)).await?;
        let answered = async || {
            cluster.get(&order).await?.and_then(|it| it["metadata"].get("annotations").cloned()).context("it is not")
        };
        anyhow::Ok(eventually("the order is answered", answered).await.to_string())
    };
    let listed = answer("list", json!({"call": "list", "kind": "Secret"})).await?;
    assert!(listed.contains("listed") && !listed.contains("NotGranted"), "{listed}");
    let lists = cluster.requests().matching(|request| request.is("list", "secrets"));
    assert!(!lists.is_empty() && lists.iter().all(|request| inside.contains(&request.namespace)), "{lists}");
    let got = answer("get", json!({"call": "get", "kind": "Namespace", "name": "default"})).await?;
    assert!(got.contains("kubernetes.io/metadata.name"), "{got}");
    Ok(())
}

#[tokio::test]
async fn the_host_knows_which_of_the_servers_own_resources_have_no_namespace() -> Result<()> {
    let known = std::fs::read_to_string(in_repository("host/capability/src/confinement/cluster-scoped.txt"))?;
    let cluster = Cluster::shared().await;
    for namespaced in [true, false] {
        let flag = format!("--namespaced={namespaced}");
        let served = output_of(cluster.kubectl().args(["api-resources", "--output=name", &flag])).await?;
        let is_built_in =
            |name: &&str| name.matches('.').count() < 2 || name.ends_with(".k8s.io") && !name.contains("x-k8s");
        for name in served.lines().filter(is_built_in) {
            assert_eq!(known.lines().any(|line| line == name), !namespaced, "{name}");
        }
    }
    Ok(())
}
