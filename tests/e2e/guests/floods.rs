//! Imports that are called without end, each against its limit.

use super::stage::*;
use crate::support::*;

async fn flood(stage: &Stage, of: &str, times: u32) -> String {
    stage.ask("rogue", json!({"flood": {"of": of, "times": times, "namespace": stage.namespace()}})).await
}

#[tokio::test]
async fn a_flood_of_log_lines_is_dropped_and_counted_and_hides_no_failure() -> Result<()> {
    let stage = Stage::start(json!({"limits": {"logLinesPerSecond": 1}})).await;
    assert_eq!(flood(&stage, "logs", 2000).await, "done");
    stage.order("rogue", "after", &json!("recurse")).await;
    stage.expect_failure("after", "it overflowed its stack").await;
    let kept = stage.host.log().matches("INFO flood-").count();
    assert!((9..200).contains(&kept), "{kept} lines were kept");
    assert!(stage.metric("bulkhead_plugin_log_lines_dropped_total", "rogue").await? >= (2000 - kept) as f64);
    let first_failure = stage.host.expect_log(&["reconcile failed"]).await;
    assert_has(&first_failure, &[r#"trigger="ConfigMap"#]);
    Ok(())
}

#[tokio::test]
async fn a_flood_of_events_is_refused() -> Result<()> {
    let mut stage = Stage::new().await;
    let config = json!({"rules": [rule(&stage.namespace(), "events", &["create"])]});
    stage.install("rogue", json!({"config": config, "limits": {"eventsPerSecond": 1}})).host.start().await;
    let result = flood(&stage, "events", 1000).await;
    let recorded = stage.cluster.list(&stage.cluster.named("v1", "Event", "")).await?.len();
    assert_has(&result, &[&format!("after {recorded}: LimitExceeded"), "(limits.eventsPerSecond)"]);
    assert!(recorded >= 10);
    Ok(())
}

#[tokio::test]
async fn a_flood_of_series_is_refused_and_a_histogram_counts_by_its_buckets() -> Result<()> {
    let stage = Stage::start(json!({"limits": {"metricSeries": 23}})).await;
    assert_has(&flood(&stage, "histograms", 1000).await, &["after 4: LimitExceeded", "(limits.metricSeries)"]);
    assert_has(&flood(&stage, "gauges", 1000).await, &["after 3: LimitExceeded"]);
    assert_eq!(stage.host.metrics().await?.0.lines().filter(|line| line.starts_with("rogue_")).count(), 23);
    Ok(())
}

#[tokio::test]
async fn a_flood_of_watches_is_refused() -> Result<()> {
    let stage = Stage::start(json!({"limits": {"watches": 4}})).await;
    assert_has(&flood(&stage, "watches", 1000).await, &["after 3: LimitExceeded", "(limits.watches)"]);
    eventually("those within the limit run", async || {
        let caches = stage.host.metrics().await?.sum("bulkhead_caches", &[])?;
        ensure!(caches == 4.0, "there are {caches}");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_flood_of_keys_is_refused() {
    let stage = Stage::start(json!({"limits": {"queuedKeys": 50, "concurrency": 1}})).await;
    assert_has(&flood(&stage, "keys", 1000).await, &["after 49: LimitExceeded", "(limits.queuedKeys)"]);
    stage.expect_working("rogue").await;
}

#[tokio::test]
async fn a_flood_of_requests_is_spaced_out() {
    let mut stage = Stage::new().await;
    let config = json!({"rules": [rule(&stage.namespace(), "configmaps", &["get"])]});
    stage.install("rogue", json!({"config": config, "limits": {"requestsPerSecond": 10}})).host.start().await;
    let began = std::time::Instant::now();
    assert_eq!(flood(&stage, "requests", 30).await, "done");
    // A second's worth may come at once. A slow machine can only make the rest take longer.
    assert!(began.elapsed().as_secs() >= 2);
    assert_eq!(stage.cluster.requests().count("get", "configmaps"), 30);
}

#[tokio::test]
async fn a_reply_past_the_limit_is_refused_from_the_cache_and_from_the_server() {
    let mut stage = Stage::new().await;
    let here = stage.namespace();
    for name in ["a", "b", "c"] {
        stage.secret(&here, name, 30_000).await;
    }
    let config = json!({"rules": [rule(&here, "secrets", &["get", "list", "watch"])], "secretsIn": [here]});
    stage.install("rogue", json!({"config": config, "limits": {"replyBytes": "100KB"}})).host.start().await;
    for call in ["cacheList", "cacheIndex", "list"] {
        assert_has(&stage.ask("rogue", on_secret(call, &here, "")).await, &["LimitExceeded", "(limits.replyBytes)"]);
    }
    assert_has(&stage.ask("rogue", on_secret("get", &here, "a")).await, &["got {"]);
}
