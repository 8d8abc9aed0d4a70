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
    converge_and_restart(&mut direct).await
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
