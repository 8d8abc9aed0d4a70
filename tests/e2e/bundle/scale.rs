//! What it costs to settle many owners, and to restart with them.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};

use super::hub::*;
use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(1800);

#[tokio::test]
async fn a_restart_with_settled_owners_writes_nothing() -> Result<()> {
    settle_and_restart(&Hub::shared().await?, 10).await.map(drop)
}

#[tokio::test]
#[ignore = "takes minutes: run `make bench-bundle`"]
async fn cost_of_500_and_5000_owners() -> Result<()> {
    let few = settle_and_restart(&Hub::own().await?, 500).await?;
    let many = settle_and_restart(&Hub::own().await?, 5000).await?;
    println!(
        "per owner, 5000 ÷ 500: {:.2} of the time, {:.2} of the CPU time",
        many.wall / few.wall,
        many.cpu / few.cpu
    );
    Ok(())
}

/// In seconds for each owner.
#[derive(Default)]
struct Cost {
    wall: f64,
    cpu: f64,
}

/// One owner in five is a Cluster, and the others are its NodePools. Returns what it cost to make their works.
async fn settle_and_restart(hub: &Hub, count: usize) -> Result<Cost> {
    let owners = (0..count).map(|index| match (format!("cluster-{}", index / 5), index % 5) {
        (name, 0) => cluster(&name, Some("east")),
        (name, _) => node_pool(&format!("pool-{index}"), &name),
    });
    stream::iter(owners).map(Ok).try_for_each_concurrent(8, async |owner| hub.apply(&owner).await.map(drop)).await?;
    let (mut host, proxy) = hub.proxied_host(json!({})).await;
    // With the default rate, the time would only tell the number of requests.
    host.settings("bundle", json!({"config": {"staleAfterSeconds": 86_400}, "limits": {"requestsPerSecond": 100_000}}));

    let started = Instant::now();
    host.start().await;
    wait_until_idle(&host, count).await;
    let creating = print_cost(count, "creating", started, &host).await?;

    let works = hub.works().await?;
    assert_eq!(works.len(), count);
    let answer = async |work: Value| hub.answer(&work, full_report(&work)).await;
    stream::iter(works).map(Ok).try_for_each_concurrent(8, answer).await?;
    within(PATIENCE, "every report is stored", async || {
        let stored = proxy.requests().count("update", "managementclustercontents/status");
        ensure!(stored >= 2 * count, "there were {stored} writes");
        let contents = hub.contents().await?;
        ensure!(contents.len() == count, "there are {} contents", contents.len());
        contents.iter().try_for_each(|content| matches(content, &reason(content, "NoErrors")))
    })
    .await;
    print_cost(count, "and storing reports", started, &host).await?;
    host.stop().await;

    let before = proxy.requests();
    let started = Instant::now();
    host.start().await;
    wait_until_idle(&host, count).await;
    print_cost(count, "restarting", started, &host).await?;
    host.stop().await;
    // At load, the host itself compares the installed CRDs with the plugin's.
    let is_object_read = |it: &Request| !it.name.is_empty() && it.resource != "customresourcedefinitions";
    let needless = proxy.requests().since(&before).matching(|it| it.is_write() || is_object_read(it));
    assert!(needless.is_empty(), "a restart took more than lists and watches: {needless}");
    Ok(creating)
}

/// A value for each path that the work asks for.
fn full_report(work: &Value) -> Value {
    let paths = work["spec"]["manifestConfigs"][0]["feedbackRules"][0]["jsonPaths"].as_array().into_iter().flatten();
    paths.map(|path| string_value(text(&path["name"]), "a value of a usual length")).collect()
}

async fn wait_until_idle(host: &Host, owners: usize) {
    within(PATIENCE, "every owner and the sweep have run", async || {
        let ended = runs(host, "cluster").await? + runs(host, "nodepool").await?;
        ensure!(ended >= owners as f64 && runs(host, "sweep").await? > 0.0, "{ended} runs have ended");
        let metrics = host.metrics().await?;
        let pending = metrics.sum("workqueue_depth", &[])? + metrics.sum("controller_runtime_active_workers", &[])?;
        ensure!(pending == 0.0, "{pending} are pending");
        Ok(())
    })
    .await;
}

/// Since the host's start. The process's figures exist only on Linux.
async fn print_cost(owners: usize, phase: &str, started: Instant, host: &Host) -> Result<Cost> {
    let wall = started.elapsed().as_secs_f64();
    let metrics = host.metrics().await?;
    let Ok(cpu) = metrics.sum("process_cpu_seconds_total", &[]) else { return Ok(Cost::default()) };
    let requests = metrics.sum("bulkhead_plugin_requests_total", &[])?;
    let [resident, peak] = [host.resident_memory(), host.peak_memory()].map(|bytes| bytes >> 20);
    println!(
        "{owners} owners, {phase}: {wall:.1} s, {cpu:.1} s of CPU, {requests} requests, {resident} MiB resident, peak {peak} MiB"
    );
    Ok(Cost { wall: wall / owners as f64, cpu: cpu / owners as f64 })
}
