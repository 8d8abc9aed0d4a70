//! `Plugin` objects and `namespaces`, for plugins that reach other servers and other clusters.

use bulkhead_control_plane::kubeconfig;

use super::stage::*;
use crate::clusters::fleet::{Fleet, Member};
use crate::http::server::Server;
use crate::support::*;

#[tokio::test]
async fn the_printed_roles_suffice_for_a_confined_plugin_with_a_credential_and_clusters() -> Result<()> {
    let stage = Stage::new().await?;
    let cluster = &stage.cluster;
    let here = cluster.namespace();
    let secret = |name, data| cluster.object("v1", "Secret", name, json!({"stringData": data}));
    cluster.apply(&secret("login", json!({"token": "open-sesame"}))).await?;
    let mut east = secret("east", json!({"value": kubeconfig("https://unlisted.test", "", &json!({"token": "a"}))}));
    east["metadata"]["labels"] = json!({"cluster": "yes"});
    cluster.apply(&east).await?;

    let shop = format!("{here}-shop");
    cluster.apply(&named("v1", "ConfigMap", &shop, "any")).await?;
    let clusters = json!({"kind": "Secret", "keyBy": "object", "labels": {"cluster": "yes"}, "clustersIn": here});
    let steps = json!([{"http": {"url": "http://vault.test/a", "credentials": ["token"]}}, {"check": "east"}]);
    let config = json!({
        "namespace": here,
        "http": true,
        "remote": {"namespace": shop, "resources": ["configmaps"]},
        "controllers": [{"watches": [clusters], "steps": steps}],
    });
    let mut settings = json!({"config": config, "namespaces": [shop]});
    let refusal = manifests(cluster, &stage.source, "far", &settings).await.err().context("it needs no `allow`")?;
    assert!(format!("{refusal:#}").contains(&format!("clusters: [{{namespace: {here}, origins:")), "{refusal:#}");

    let token = json!({"name": "token", "secret": format!("{here}/login"), "key": "token", "header": "X-Token"});
    let in_shop = json!([{"apiGroups": ["*"], "resources": ["configmaps"], "verbs": ["*"], "namespaces": [shop]}]);
    settings["allow"] = json!({
        "http": [{"origin": "http://vault.test", "credentials": [token]}],
        "clusters": [{"namespace": here, "origins": ["https://east.test"], "rules": in_shop}],
    });
    let objects = manifests(cluster, &stage.source, "far", &settings).await?;
    let role_of_plugin =
        objects.iter().find(|it| it["metadata"]["name"].as_str().is_some_and(|it| it.ends_with(":plugin")));
    assert!(role_of_plugin.is_none() && objects.iter().all(|it| it["kind"] != "ClusterRole"), "{objects:?}");
    grant_only_what_a_host_of_objects_needs(cluster).await?;
    apply_all(cluster, &objects).await?;

    // A Plugin may not name a loopback address, so the server stands in as the host's proxy.
    let vault = Server::plain();
    let mut host = host(cluster);
    host.env("HTTP_PROXY", &vault.origin).start().await;
    expect_ready(cluster, "far", "Running", &[]).await;
    eventually("the failing key is announced on its Secret", async || {
        let events = cluster.list(&cluster.named("v1", "Event", "")).await?;
        let event = events.first().context("there is no event")?;
        matches(event, &json!({"reason": "ReconcileFailing", "involvedObject": {"kind": "Secret", "name": "east"}}))?;
        ensure!(event["message"].to_string().contains("not among the `origins`"), "{event}");
        Ok(())
    })
    .await;
    assert_eq!(vault.seen().last().and_then(|seen| seen.header("x-token")), Some("open-sesame"));

    cluster.delete(&east).await?;
    host.expect_log(&["ran ", r#""error":null"#, r#""object":null"#]).await;
    Ok(())
}

#[tokio::test]
async fn a_plugin_is_confined_in_other_clusters_too() -> Result<()> {
    let member = Member::shared().await;
    let mut fleet = Fleet::new(&[&member]).await;
    let there = member.cluster.namespace();
    fleet.settings["namespaces"] = json!([fleet.cluster.namespace(), there]);
    fleet.register("east", &member.kubeconfig()).await?;
    fleet.start().await;
    let read = |namespace: &str| json!({"try": [{"read": {"metadata": {"namespace": namespace, "name": "absent"}}}]});
    let steps = json!([{"read": {"metadata": {"namespace": there, "name": "absent"}}}, read("bank")]);
    fleet.expect_in("a", "east", steps, json!([null, {"kind": "NotGranted"}])).await?;

    fleet.settings["namespaces"] = json!([fleet.cluster.namespace()]);
    let settings = fleet.settings.clone();
    fleet.host.settings("puppet", settings);
    fleet.host.expect_log(&["in other clusters", &format!("is for {there}, and its settings have only")]).await;
    Ok(())
}
