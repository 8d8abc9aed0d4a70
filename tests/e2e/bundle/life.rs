//! An owner from its creation to its deletion.

use super::hub::*;
use crate::support::*;

const AGENT_FINALIZER: &str = "cluster.open-cluster-management.io/manifest-work-cleanup";

#[tokio::test]
async fn a_report_is_kept_through_a_move_and_goes_with_its_owner() -> Result<()> {
    let hub = Hub::shared().await?;
    let _host = Host::run(&hub, "bundle", json!({})).await;
    let pool = node_pool("spot", "shop");
    let copy = content("nodepool-spot");
    hub.apply(&pool).await?;
    hub.expect(&reason(&pool, "ClusterNotFound")).await;
    hub.apply(&cluster("shop", Some("east"))).await?;

    let old = hub.expect_work(&pool, "east").await;
    hub.set_finalizers(&old, &[AGENT_FINALIZER]).await?;
    hub.answer(&old, json!([string_value("metadata.uid", "u"), string_value("status.version", "4.20.1")])).await?;
    let mirrored = json!({"metadata": {"name": "shop-spot", "uid": "u"}, "status": {"version": "4.20.1"}});
    let kept = with(&copy, json!({"status": {"managementCluster": "east", "content": mirrored}}));
    hub.expect(&kept).await;

    hub.apply(&cluster("shop", Some("west"))).await?;
    let new = hub.expect_work(&pool, "west").await;
    assert!(hub.expect(&with(&old, json!({}))).await["metadata"]["deletionTimestamp"].is_string());
    matches(&hub.expect(&reason(&copy, "FeedbackNotAvailable")).await, &kept)?;

    hub.set_finalizers(&new, &[AGENT_FINALIZER]).await?;
    hub.delete(&pool).await?;
    hub.expect(&reason(&pool, "Deleting")).await;
    hub.expect(&kept).await;
    hub.set_finalizers(&new, &[]).await?;
    hub.expect_absent(&pool).await;
    assert_eq!((hub.get(&new).await?, hub.get(&copy).await?), (None, None));
    Ok(())
}

#[tokio::test]
async fn a_work_is_repaired_recreated_and_given_up_when_it_loses_its_label() -> Result<()> {
    let hub = Hub::shared().await?;
    let _host = Host::run(&hub, "bundle", json!({})).await;
    let shop = hub.apply(&cluster("shop", Some("east"))).await?;
    let first = hub.expect_work(&shop, "east").await;

    let damage = json!({"manifestConfigs": null, "deleteOption": {"propagationPolicy": "Foreground"}});
    hub.patch(&with(&first, json!({"spec": damage}))).await?;
    hub.expect(&with(&first, json!({"metadata": {"uid": first["metadata"]["uid"]}, "spec": first["spec"]}))).await;

    hub.delete(&first).await?;
    let second = hub.expect_work(&shop, "east").await;
    assert_eq!(second["metadata"]["name"], first["metadata"]["name"]);

    let disowned = hub.patch(&with(&second, json!({"metadata": {"labels": null}}))).await?;
    eventually("the owner has another work", async || {
        let work = hub.expect_work(&shop, "east").await;
        ensure!(work["metadata"]["name"] != second["metadata"]["name"], "it has the same");
        let events = hub.list(&named("v1", "Event", TENANT, "")).await?;
        matches(&events.into(), &json!([{"type": "Warning", "reason": "BundleNameConflict"}]))
    })
    .await;
    assert_eq!(hub.get(&second).await?, Some(disowned));
    Ok(())
}

#[tokio::test]
async fn a_whole_object_is_stored_as_it_is_and_outlasts_a_bad_report() -> Result<()> {
    let hub = Hub::shared().await?;
    let _host = Host::run(&hub, "bundle", json!({"feedback": "WholeObject"})).await;
    let work = hub.expect_work(&hub.apply(&cluster("shop", Some("east"))).await?, "east").await;
    let mut target = work["spec"]["workload"]["manifests"][0].clone();
    target["spec"] = json!({"unset": null, "empty": {}, "ratio": 0.5});

    for (raw, outcome) in [(target.to_string(), "NoErrors"), ("{".into(), "InvalidFeedback")] {
        hub.answer(&work, json!([{"name": "resource", "fieldValue": {"type": "JsonRaw", "jsonRaw": raw}}])).await?;
        assert_eq!(hub.expect(&reason(&content("cluster-shop"), outcome)).await["status"]["content"], target);
    }
    Ok(())
}

#[tokio::test]
async fn an_unanswered_work_is_replaced_up_to_the_limit() -> Result<()> {
    let hub = Hub::shared().await?;
    let host = Host::run(&hub, "bundle", json!({"staleAfterSeconds": 1, "maxStaleDeletes": 2})).await;
    let shop = hub.apply(&cluster("shop", Some("east"))).await?;
    hub.expect(&with(&shop, json!({"status": {"bundle": {"staleDeletes": 2}}}))).await;
    let last = hub.expect_work(&shop, "east").await;
    expect_counter(&host, "bundle_stale_deletes_total", 2.0).await;

    hub.answer(&last, json!([string_value("metadata.uid", "u")])).await?;
    let reset = json!({"staleDeletes": null, "uid": last["metadata"]["uid"]});
    hub.expect(&with(&shop, json!({"status": {"bundle": reset}}))).await;
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_the_cache_has_not_seen_costs_its_node_pool_no_work() -> Result<()> {
    let hub = Hub::shared().await?;
    let (mut host, proxy) = hub.proxied_host(json!({})).await;
    host.start().await;
    eventually("the first sweep is over", async || matches(&runs(&host, "sweep").await?.into(), &json!(1.0))).await;
    proxy.inject(|request| request.is("watch", "clusters"), Fault::Stall);

    // As in a restore from a backup.
    hub.apply(&cluster("shop", Some("east"))).await?;
    let restored = hub.apply(&marked_work("east", "restored", "nodepool", "spot")).await?;
    let mut pool = node_pool("spot", "shop");
    pool["status"] = json!({"bundle": {"namespace": "east", "name": "restored"}});
    hub.apply(&pool).await?;

    assert_eq!(hub.expect_work(&pool, "east").await["metadata"]["uid"], restored["metadata"]["uid"]);
    assert_eq!(proxy.requests().count("delete", "*"), 0);
    Ok(())
}

#[tokio::test]
async fn a_wrong_setting_refuses_the_plugin_and_is_named() -> Result<()> {
    let hub = Hub::shared().await?;
    for (config, key) in
        [(json!({"pageSize": 0}), "pageSize"), (json!({"nodePool": {"fields": ["status"]}}), "nodePool.fields[0]")]
    {
        let host = Host::run(&hub, "bundle", config).await;
        host.expect_log(&["bundle.yaml", key]).await;
        assert_eq!(host.metrics().await?.sum("bulkhead_plugin_up", &[("plugin", "bundle")])?, 0.0);
    }
    Ok(())
}
