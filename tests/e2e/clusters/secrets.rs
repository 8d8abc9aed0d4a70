//! Kubeconfigs that change, come and go.

use super::fleet::*;
use crate::support::*;

fn list() -> Value {
    json!([{"list": {"watch": "ConfigMap"}}])
}

#[tokio::test]
async fn a_new_token_keeps_the_cache_and_a_new_address_ends_the_old_ones_requests() -> Result<()> {
    let east = Member::shared().await;
    let moved = Member::shared().await;
    let mut fleet = Fleet::new(&[&east, &moved]).await;
    fleet.start().await;
    fleet.register("east", &east.kubeconfig()).await?;
    fleet.expect_in("reader", "east", list(), json!([[]])).await?;
    east.expect_open_watches(1).await;
    let is_fill =
        |request: &Request| request.is("list", "configmaps") && request.query("limit").as_deref() != Some("1");
    let fills = east.proxy.requests().matching(is_fill).len();

    let mut token = token(&east.cluster);
    let mut names = Vec::new();
    for round in 0..3 {
        let revoked = format!("Bearer {}", std::mem::replace(&mut token, another_token(&east.cluster).await?));
        fleet.register("east", &east.kubeconfig_of(&token)).await?;
        let is_revoked = move |request: &Request| request.headers["authorization"] == revoked.as_str();
        eventually("the watch has the new token", async || {
            let open = east.proxy.open_watches();
            ensure!(open.len() == 1 && !is_revoked(&open[0]), "they are {open}");
            Ok(())
        })
        .await;
        east.proxy.inject(is_revoked, Fault::refuse(401, "Unauthorized"));
        names.push(format!("map-{round}"));
        east.cluster.apply(&east.map(&names[round], json!({}))).await?;
        fleet.expect_results("reader", json!([names])).await;
    }
    assert_eq!(east.proxy.requests().matching(is_fill).len(), fills);
    fleet.check_metric("controller_runtime_reconcile_errors_total", &[], 0).await?;

    // The Secrets of a namespace share a watch, so the label has been seen once a later Secret has.
    fleet.settle().await?;
    let runs = fleet.runs("reader").len();
    let requests = east.proxy.requests();
    let label = json!({"metadata": {"labels": {"tier": "gold"}}});
    fleet.cluster.patch(&fleet.cluster.object("v1", "Secret", "east", label)).await?;
    fleet.register("later", "").await?;
    fleet.set("later", json!({"steps": [{"check": "later"}]})).await?;
    fleet.expect_status("later", json!({"state": "refused"})).await;
    fleet.settle().await?;
    assert_eq!(fleet.runs("reader").len(), runs);
    assert_eq!(east.proxy.requests().since(&requests).count("*", "configmaps"), 0);

    fleet.register("east", &moved.kubeconfig_of(&token)).await?;
    fleet.expect_status("east", json!({"state": "up", "server": moved.proxy.url()})).await;
    east.expect_open_watches(0).await;
    let requests = east.proxy.requests();
    east.cluster.delete(&east.map("map-0", json!({}))).await?;
    fleet.expect_results("reader", json!([names[1..]])).await;
    assert!(east.proxy.requests().since(&requests).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_removed_cluster_opens_as_nothing_and_leaves_no_watch_socket_or_series() -> Result<()> {
    let east = Member::shared().await;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.start().await;
    let absent = fleet.expect_in("reader", "east", list(), json!([])).await?;
    matches(&absent, &json!({"results": [null], "error": null}))?;
    let descriptors = async || fleet.host.metrics().await?.sum("process_open_fds", &[]);
    let before = descriptors().await?;

    for _ in 0..20 {
        fleet.register("east", &east.kubeconfig()).await?;
        fleet.expect_results("reader", json!([[]])).await;
        fleet.expect_metric("bulkhead_cluster_up", &[("plugin", "puppet"), ("cluster", &fleet.name("east"))], 1).await;
        fleet.cluster.delete(&fleet.secret("east", "")).await?;
        fleet.expect_results("reader", json!([])).await;
    }
    east.expect_open_watches(0).await;
    let metrics = fleet.host.metrics().await?.0;
    assert!(!metrics.contains("bulkhead_cluster_") && !metrics.contains(&east.proxy.address().to_string()));
    assert_eq!(fleet.status().await?["clusters"], json!([]));
    eventually("its sockets are closed", async || {
        let now = descriptors().await?;
        ensure!(now <= before + 4.0, "the host had {before} descriptors, and has {now}");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_cluster_past_the_limit_is_opened_once_there_is_room() -> Result<()> {
    let east = Member::shared().await;
    let mut fleet = Fleet::new(&[&east]).await;
    fleet.settings["limits"]["clusters"] = 1.into();
    fleet.start().await;
    fleet.register("first", &east.kubeconfig()).await?;
    fleet.register("second", &east.kubeconfig()).await?;
    fleet.expect_in("missing", "missing", list(), json!([])).await?;
    fleet.expect_in("first", "first", list(), json!([[]])).await?;
    fleet.set("second", json!({"steps": [{"try": [in_cluster("second", list())]}]})).await?;
    fleet.expect_run("second", json!({"results": [{"kind": "LimitExceeded"}]})).await;

    fleet.cluster.delete(&fleet.secret("first", "")).await?;
    fleet.expect_results("second", json!([[]])).await;
    Ok(())
}
