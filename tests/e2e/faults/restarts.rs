//! The API server and etcd go away and come back.

use std::time::Duration;

use super::stage::*;
use super::workload::Workload;
use crate::support::*;

/// Over TLS and with no proxy between, so that the host itself meets refused and reset connections.
async fn directly_connected() -> Stage {
    let mut stage = Stage::on(Cluster::own_with(Options::default()).await).await;
    stage.host = Host::new(&stage.cluster);
    stage.host.args(["--log-format", "json"]).install("puppet");
    stage
}

#[tokio::test]
async fn everything_converges_after_the_api_server_and_etcd_restart_under_load() -> Result<()> {
    let mut stage = directly_connected().await;
    let patience = Duration::from_secs(180);
    stage.script([Workload::controller()]);
    let mut workload = Workload::new(&stage, 100, 1).await?;
    stage.host.start().await;

    let restart = async {
        let reconciles = async || stage.host.metrics().await?.sum("controller_runtime_reconcile_total", &[]);
        eventually("work is under way", async || reconciles().await.ok().filter(|it| *it > 20.0).context("not yet"))
            .await;
        stage.cluster.plane_mut().stop_api_server();
        stage.expect_metric("bulkhead_caches_stale", &[], 2).await;
        stage.cluster.plane_mut().restart_api_server().await?;
        stage.expect_metric("bulkhead_caches_stale", &[], 0).await;
        anyhow::Ok(())
    };
    workload.churn_during(30, restart).await?;
    workload.expect_convergence(&stage, patience).await;

    workload.churn_during(30, stage.cluster.plane_mut().restart_etcd()).await?;
    let written = eventually("etcd takes writes again", async || stage.set("after", json!({"value": "etcd"})).await);
    workload.churn_during(30, written).await;
    workload.expect_convergence(&stage, patience).await;
    Ok(())
}

#[tokio::test]
async fn after_a_restore_from_backup_the_caches_go_back_and_accept_lower_versions() -> Result<()> {
    let mut stage = directly_connected().await;
    stage.script([controller(json!({}))]);
    stage.set("kept", json!({"value": "saved"})).await?;
    stage.cluster.plane_mut().back_up_etcd().await?;

    // Far more versions than the restored server makes by itself in the meantime.
    stage.apply_all((0..300).map(|number| stage.map(&format!("filler-{number}"), json!({})))).await?;
    stage.set("lost", json!({})).await?;
    let ahead = stage.set("kept", json!({"value": "unsaved"})).await?;
    stage.host.start().await;
    stage.expect_run("kept", json!({"object": {"value": "unsaved"}})).await;

    stage.cluster.plane_mut().restore_etcd().await?;
    stage.expect_run("lost", json!({"object": null})).await;
    stage.expect_run("kept", json!({"object": {"value": "saved"}})).await;
    let behind = stage.set("kept", json!({"value": "restored", "steps": [{"ensure": child()}]})).await?;
    assert!(version(&behind) < version(&ahead));
    stage.cluster.expect(&stage.map("kept", json!({"data": {"value": "restored"}}))).await;
    stage.expect_metric("bulkhead_cache_objects", OF_MAPS, 1).await;
    Ok(())
}
