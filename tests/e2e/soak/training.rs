//! The work that `scripts/pgo.sh` profiles. The compiler takes all that it does not touch for seldom used.
//!
//! It shares no plugin and no objects with the benchmarks, so that the host is not fitted to them.

use std::time::Duration;

use tokio::time::sleep;

use super::PATIENCE;
use super::outside::Outside;
use crate::faults::stage::Stage;
use crate::faults::workload::Workload;
use crate::support::*;

/// Each host is stopped and not killed, since it writes its profile as it exits.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "it is a part of `make dist PGO=1`"]
async fn the_host_does_its_everyday_work() -> Result<()> {
    let mut proxied = Stage::on(Cluster::own_with(Options::default()).await).await;
    let cache = proxied.host.own_cache();
    compile_review_and_call_out(&mut proxied).await?;

    let mut direct = Stage::on(Cluster::own_with(Options::default()).await).await;
    direct.host = Host::new(&direct.cluster);
    direct.host.env("BULKHEAD_CACHE_DIR", cache).install("puppet");
    converge_and_restart(&mut direct).await?;
    deliver_events().await
}

async fn compile_review_and_call_out(stage: &mut Stage) -> Result<()> {
    let outside = Outside::around(stage).await?;
    let settings = outside.settings(stage, 0);
    stage.host.settings("puppet", settings);
    stage.start().await;
    Workload::new(stage, 1_000, 1).await?.expect_convergence(stage, PATIENCE).await;
    within(PATIENCE, "nothing is lost outside the cluster", async || outside.check(stage).await).await;
    stage.host.stop().await;
    Ok(())
}

async fn converge_and_restart(stage: &mut Stage) -> Result<()> {
    let mut controller = Workload::controller();
    controller["steps"] = json!([controller["steps"][0], {"status": {"value": "$value"}}]);
    let mut settings = stage.settings([controller]);
    settings["limits"]["requestsPerSecond"] = 2000.into();
    stage.host.settings("puppet", settings).start().await;
    let mut workload = Workload::new(stage, 10_000, 1).await?;
    workload.expect_convergence(stage, PATIENCE).await;
    stage.host.stop().await;

    stage.host.start().await;
    workload.churn_during(100, sleep(Duration::from_secs(10))).await;
    workload.expect_convergence(stage, PATIENCE).await;
    stage.host.stop().await;
    Ok(())
}

/// As for an operator in Go, each event goes through a resident instance to a key that reads by a computed index.
async fn deliver_events() -> Result<()> {
    let cluster = Cluster::own_with(Options::default()).await;
    let mut host = Host::new(&cluster);
    let settings = json!({"config": {"namespace": cluster.namespace()}, "limits": {"requestsPerSecond": 2000}});
    host.install("stateful").settings("stateful", settings).start().await;
    for round in 0..1_500 {
        let fields = json!({"metadata": {"labels": {"item": ""}}, "data": {"word": round.to_string(), "run": "0"}});
        cluster.apply(&cluster.object("v1", "ConfigMap", &(round % 100).to_string(), fields)).await?;
    }
    let last = json!({"metadata": {"labels": {"item": ""}}, "data": {"word": "end", "run": "0"}});
    cluster.apply(&cluster.object("v1", "ConfigMap", "last", last)).await?;
    cluster.expect(&cluster.object("v1", "ConfigMap", "report", json!({"data": {"withE": "last"}}))).await;
    host.stop().await;
    Ok(())
}
