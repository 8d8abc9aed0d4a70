//! Guests that never return, and work that has to wait.

use super::handmade::Handmade;
use super::stage::*;
use crate::support::*;

#[tokio::test]
async fn an_endless_loop_ends_at_the_cpu_limit() -> Result<()> {
    let stage = Stage::start(json!({"limits": {"cpuSeconds": 1}})).await;
    stage.order("rogue", "spin", &json!("spin")).await;
    stage.expect_failure("spin", "it used more than 1 s of CPU (limits.cpuSeconds)").await;
    assert!(stage.metric("bulkhead_plugin_cpu_seconds_total", "rogue").await? >= 1.0);
    assert!(stage.host.metrics().await?.sum("bulkhead_plugin_aborts_total", &[("cause", "cpu")])? >= 1.0);
    Ok(())
}

#[tokio::test]
async fn more_spinning_guests_than_threads_hold_up_no_probe_and_no_other_plugin() -> Result<()> {
    let mut stage = Stage::new().await;
    let endless = json!({"cpuSeconds": 3600, "timeoutSeconds": 3600});
    stage.install("good", json!({})).install("spinner", json!({"config": {"habit": "spin"}, "limits": endless}));
    stage.host.start().await;
    stage.host.settings("at-start", json!({"limits": {"timeoutSeconds": 1}}));
    stage.host.write("at-start.wasm", Handmade::spinning().component());
    expect_workers(&stage, "spinner", 8.0).await;

    stage.expect_working("good").await;
    assert!(stage.host.get("/healthz").await?.0.is_success());
    stage.host.expect_log(&["plugin refused", "at-start.wasm", "it ran for more than 1 s"]).await;
    expect_workers(&stage, "spinner", 8.0).await;
    Ok(())
}

#[tokio::test]
async fn a_sleep_or_a_call_that_hangs_ends_at_the_deadline_and_frees_its_slot() {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    let here = stage.namespace();
    proxy.inject(|request| request.is("get", "secrets"), Fault::Stall);
    let config = json!({"rules": [rule(&here, "secrets", &["get"])]});
    stage.install("rogue", json!({"config": config, "limits": {"timeoutSeconds": 4, "concurrency": 2}}));
    stage.host.through(&proxy).start().await;

    stage.order("rogue", "sleep", &json!({"wasi": "sleepForAnHour"})).await;
    stage.order("rogue", "hang", &on_secret("get", &here, "any")).await;
    stage.expect_working("rogue").await;
    for order in ["sleep", "hang"] {
        stage.expect_failure(order, "it ran for more than 4 s (limits.timeoutSeconds)").await;
    }
}

#[tokio::test]
async fn work_past_the_concurrency_limit_waits_and_does_not_fail() -> Result<()> {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    let here = stage.namespace();
    let stall = proxy.inject(|request| request.is("get", "secrets"), Fault::Stall);
    let orders = ["a", "b", "c", "d", "e"];
    for order in orders {
        stage.order("rogue", order, &on_secret("get", &here, order)).await;
    }
    let config = json!({"rules": [rule(&here, "secrets", &["get"])]});
    stage.install("rogue", json!({"config": config, "limits": {"concurrency": 2}})).host.through(&proxy).start().await;

    expect_workers(&stage, "rogue", 5.0).await;
    stall.expect_hits(2).await;
    assert_eq!(stage.host.log().matches("obeying").count(), 2);
    stall.clear();
    for order in orders {
        stage.expect_answer(order, json!({"result": "got "})).await;
    }
    assert_eq!(stage.host.metrics().await?.sum("controller_runtime_reconcile_errors_total", &[])?, 0.0);
    Ok(())
}

async fn expect_workers(stage: &Stage, plugin: &str, wanted: f64) {
    eventually("the keys are under way", async || {
        let labels = [("controller", &*format!("{plugin}/main"))];
        let workers = stage.host.metrics().await?.sum("controller_runtime_active_workers", &labels)?;
        ensure!(workers == wanted, "{workers} are");
        Ok(())
    })
    .await;
}
