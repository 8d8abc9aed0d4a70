//! The memory budget, as plugins meet it.

use super::stage::*;
use crate::support::*;

async fn expect_waiting(stage: &Stage, plugin: &str) {
    eventually("some of its reconciles wait for memory", async || {
        ensure!(stage.metric("bulkhead_plugin_waiting_for_memory", plugin).await? > 0.0, "none does");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_hoarder_waits_its_turn_and_gives_way_to_a_plugin_within_its_share() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.host.args(["--memory-budget", "256Mi"]);
    stage.install("good", json!({})).host.start().await;
    stage.install("hoarder", json!({"config": {"habit": {"hold": [12, 3600]}}}));
    expect_waiting(&stage, "hoarder").await;
    assert_has(&stage.host.get("/").await?.1, &["Of a memory budget of 256.0 MiB", "wait for memory"]);

    // With the room for its arguments, that is most of its share and more than the hoarder has left.
    assert_eq!(stage.ask("good", json!({"allocate": 19})).await, "done");
    let metrics = stage.host.metrics().await?;
    assert_eq!(metrics.sum("controller_runtime_reconcile_errors_total", &[("controller", "good/main")])?, 0.0);
    assert!(metrics.sum("bulkhead_memory_used_bytes", &[])? <= (256 * MIB) as f64);
    Ok(())
}

#[tokio::test]
async fn a_reconcile_that_can_never_fit_fails_and_says_why() {
    let mut stage = Stage::new().await;
    stage.install("rogue", json!({})).host.env("BULKHEAD_MEMORY_BUDGET", "128Mi").start().await;
    stage.order("rogue", "vast", &json!({"allocate": 200})).await;
    stage.expect_failure("vast", "that the host has room for (--memory-budget)").await;
}

#[tokio::test]
async fn a_controller_whose_caches_outgrow_its_limit_is_stopped_and_says_why() -> Result<()> {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    let rules = [rule(&here, "configmaps", &["list", "watch"])];
    let config = json!({"rules": rules, "overlapping": {"namespace": here, "watches": 8, "distinct": true}});
    stage.install("hoarder", json!({"config": config, "limits": {"cacheBytes": "1Mi"}}));
    stage.install("good", json!({})).host.start().await;
    stage.expect_working("hoarder").await;

    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..200_000).map(|_| random.alphanumeric()).collect();
    stage.cluster.apply(&stage.cluster.object("v1", "ConfigMap", "large", json!({"data": {"text": text}}))).await?;
    stage.host.expect_log(&["controller stopped", "hoarder/main", "limits.cacheBytes"]).await;
    assert_has(&stage.host.get("/status").await?.1, &["outgrew 1.0 MiB (limits.cacheBytes)"]);
    stage.expect_metric("bulkhead_plugin_cache_bytes", "hoarder", 0.0).await;
    stage.expect_working("good").await;

    stage.configure("hoarder", json!({"config": config, "limits": {"cacheBytes": "4Mi"}}));
    stage.expect_working("hoarder").await;
    Ok(())
}

#[tokio::test]
async fn an_oversized_argument_is_an_error_that_the_plugin_can_handle() {
    let stage = Stage::start(json!({})).await;
    let results = stage.ask("rogue", json!({"oversize": 9})).await;
    let is_refusal = |result: &&str| result.starts_with("LimitExceeded") && result.contains("over the limit of 8 MiB");
    assert_eq!(results.lines().filter(is_refusal).count(), 3, "{results}");
    assert!(!stage.host.log().contains("reconcile failed"));
}
