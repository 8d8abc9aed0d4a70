//! Many clusters on one release.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};

use super::fleet::{Fleet, PLUGIN};
use crate::support::*;

#[tokio::test]
async fn clusters_share_one_download_and_a_restart_writes_nothing() -> Result<()> {
    converge_and_restart(8).await
}

#[tokio::test]
#[ignore = "a measurement, for plugins/user-data/README.md"]
async fn two_hundred_clusters() -> Result<()> {
    converge_and_restart(200).await
}

async fn converge_and_restart(clusters: usize) -> Result<()> {
    let fleet = Fleet::start().await?;
    let names: Vec<_> = (0..clusters).map(|n| format!("c{n}")).collect();
    stream::iter(&names).map(|name| fleet.add(name)).buffer_unordered(8).try_collect::<()>().await?;
    let mut host = Host::new(&fleet);
    host.own_cache();
    host.install(PLUGIN);

    let first = run(&fleet, &mut host, clusters, "first start").await?;
    assert_eq!((first.count("create", "secrets"), first.writes().len()), (2 * clusters, 2 * clusters), "{first}");
    let second = run(&fleet, &mut host, clusters, "restart").await?;
    assert!(second.count("get", "secrets") >= 2 * clusters && second.writes().is_empty(), "{second}");

    let downloads = fleet.pulls.requests().matching(|request| request.uri.contains("/blobs/"));
    let blobs: BTreeSet<_> = downloads.iter().map(|request| &request.uri).collect();
    println!("{} downloads of {} blobs", downloads.len(), blobs.len());
    assert!(!blobs.is_empty() && downloads.len() == blobs.len(), "{downloads}");
    Ok(())
}

/// Runs the host until every cluster has had a good pass, and returns its requests but for those about its Lease.
async fn run(fleet: &Fleet, host: &mut Host, clusters: usize, what: &str) -> Result<Requests> {
    let before = fleet.requests();
    let start = Instant::now();
    host.start().await;
    let ready = start.elapsed();
    let metrics = within(Duration::from_secs(600), "every cluster has had a good pass", async || {
        let metrics = host.metrics().await?;
        let passes = metrics.sum("controller_runtime_reconcile_total", &[("result", "requeue_after")])?;
        let pending = metrics.sum("workqueue_depth", &[])? + metrics.sum("controller_runtime_active_workers", &[])?;
        ensure!(passes >= clusters as f64 && pending == 0.0, "{passes} passes are done and {pending} are pending");
        Ok(metrics)
    })
    .await;
    let elapsed = start.elapsed();
    let cpu = metrics.sum("process_cpu_seconds_total", &[]).unwrap_or(f64::NAN);
    let memory = cfg!(target_os = "linux").then(|| (host.resident_memory() >> 20, host.peak_memory() >> 20));
    host.stop().await;
    let requests = fleet.requests().since(&before).matching(|request| request.resource != "leases");
    println!(
        "{what}: ready after {ready:.1?}, converged after {elapsed:.1?}, {cpu} whole seconds of CPU, \
         (resident, peak) MiB: {memory:?}, {} requests, {} writes",
        requests.len(),
        requests.writes().len(),
    );
    Ok(requests)
}
