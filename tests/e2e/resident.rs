//! A plugin that keeps state, receives events and computes an index.

use crate::support::*;

async fn start(cluster: &Cluster) -> Host {
    Host::run(cluster, "stateful", json!({"namespace": cluster.namespace()})).await
}

async fn set_item(cluster: &Cluster, name: &str, data: Value) -> Result<Value> {
    let fields = json!({"metadata": {"labels": {"item": ""}}, "data": data});
    cluster.apply(&cluster.object("v1", "ConfigMap", name, fields)).await
}

async fn expect_report(cluster: &Cluster, data: Value) {
    cluster.expect(&cluster.object("v1", "ConfigMap", "report", json!({"data": data}))).await;
}

#[tokio::test]
async fn events_come_in_order_and_unmerged_and_only_they_decide_what_runs() -> Result<()> {
    let cluster = Cluster::shared().await;
    set_item(&cluster, "a", json!({"word": "one", "run": "0"})).await?;
    let _host = start(&cluster).await;
    expect_report(&cluster, json!({"events": "a >one at first", "withE": "a", "reports": "1"})).await;

    // The report has read these, and yet does not run for them.
    set_item(&cluster, "a", json!({"word": "two"})).await?;
    set_item(&cluster, "a", json!({"word": "six"})).await?;
    let passing = set_item(&cluster, "b", json!({"word": "ten"})).await?;
    cluster.delete(&passing).await?;
    set_item(&cluster, "c", json!({"word": "five", "run": "50"})).await?;
    let events = "a >one at first, a one>two, a two>six, b >ten, b ten>, c >five";
    expect_report(&cluster, json!({"events": events, "withE": "c", "indexed": "3", "reports": "2"})).await;
    Ok(())
}

#[tokio::test]
async fn a_trap_or_events_that_were_not_dealt_with_restart_the_plugin() -> Result<()> {
    let cluster = Cluster::shared().await;
    set_item(&cluster, "a", json!({"word": "one", "run": "0"})).await?;
    let host = start(&cluster).await;
    expect_report(&cluster, json!({"events": "a >one at first"})).await;

    for (restarts, run) in [(1.0, "trap"), (2.0, "fail")] {
        set_item(&cluster, "b", json!({"word": run, "run": run})).await?;
        let events = format!("a >one at first, b >{run} at first");
        // The host has kept what the last instance computed.
        expect_report(&cluster, json!({"events": events, "withE": "a", "indexed": "1", "reports": "1"})).await;
        assert_eq!(host.metrics().await?.sum("bulkhead_plugin_restarts_total", &[])?, restarts);
    }
    Ok(())
}

#[tokio::test]
async fn with_explicit_triggers_a_key_is_woken_by_its_own_write() -> Result<()> {
    let cluster = Cluster::shared().await;
    let _host = start(&cluster).await;
    cluster.apply(&cluster.object("v1", "ConfigMap", "a", json!({"metadata": {"labels": {"phased": ""}}}))).await?;
    cluster.expect(&cluster.object("v1", "ConfigMap", "a", json!({"data": {"phase": "3"}}))).await;
    Ok(())
}
