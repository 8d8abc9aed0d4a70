//! `make soak`: churn on many objects through reloads, cut connections, relists and restarts of the API server.
//! Each object also passes a webhook, an HTTP server and a second cluster.
//!
//! It runs in rounds. Each ends with the check that everything has converged, and with a look at what the host holds.

mod outside;
mod training;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::outside::Outside;
use crate::faults::stage::Stage;
use crate::faults::workload::Workload;
use crate::support::*;

const ROUNDS: u32 = 5;
const CHANGES_PER_SECOND: u32 = 50;
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Reload,
    CutWatches,
    LoseReplies,
    /// Events are lost first, so only the comparison of two lists can tell what happened.
    Relist,
    RestartApiServer,
}

/// What the host holds when it is at rest.
#[derive(Clone, Copy, Debug)]
struct Usage {
    mebibytes: f64,
    threads: f64,
    descriptors: f64,
}

impl Usage {
    /// The least of several looks, since the host takes some seconds to give memory and idle instances back.
    async fn of(host: &Host) -> Result<Self> {
        let mut least = Self { mebibytes: f64::MAX, threads: f64::MAX, descriptors: f64::MAX };
        for _ in 0..12 {
            let metrics = host.metrics().await?;
            least = Self {
                mebibytes: least.mebibytes.min(host.resident_memory() as f64 / f64::from(1 << 20)),
                threads: least.threads.min(metrics.sum("process_threads", &[])?),
                descriptors: least.descriptors.min(metrics.sum("process_open_fds", &[])?),
            };
            sleep(Duration::from_millis(500)).await;
        }
        Ok(least)
    }

    /// Idle connections come and go, up to one for each worker and server.
    fn is_flat_since(self, first: Self) -> bool {
        self.mebibytes <= first.mebibytes * 1.25
            && self.threads <= first.threads + 2.0
            && self.descriptors <= first.descriptors + 24.0
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes ten minutes: run `make soak`"]
async fn under_churn_and_faults_everything_converges_and_nothing_leaks() -> Result<()> {
    let seconds = setting("SOAK_SECONDS", 600)?;
    let objects = setting("SOAK_OBJECTS", 10_000)?.try_into()?;
    let seed = setting("SOAK_SEED", 1)?;
    println!("{objects} objects for {seconds} s, with seed {seed}");

    let mut stage = Stage::on(Cluster::own_with(Options::default()).await).await;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut revision = 0;
    let outside = Outside::around(&mut stage).await?;
    let settings = outside.settings(&stage, revision);
    stage.host.settings("puppet", settings);
    stage.start().await;
    let mut workload = Workload::new(&stage, objects, random.u64(..)).await?;
    workload.expect_convergence(&stage, PATIENCE).await;

    let began = Instant::now();
    let mut usages = Vec::new();
    for round in 1..=ROUNDS {
        let mishaps = plan(&mut random);
        let end = began + Duration::from_secs(seconds) * round / ROUNDS;
        let suffer = async {
            for (done, mishap) in mishaps.iter().enumerate() {
                let share = end.saturating_duration_since(Instant::now()) / (mishaps.len() - done) as u32;
                let (happened, ()) = tokio::join!(inflict(*mishap, &mut stage, &outside, &mut revision), sleep(share));
                happened?;
            }
            anyhow::Ok(())
        };
        workload.churn_during(CHANGES_PER_SECOND, suffer).await?;
        let converged = workload.expect_convergence(&stage, PATIENCE).await;
        within(PATIENCE, "nothing is lost outside the cluster", async || outside.check(&stage).await).await;
        outside.tamper_with_a_copy().await?;
        within(PATIENCE, "the copy is repaired", async || outside.check(&stage).await).await;
        let usage @ Usage { mebibytes, threads, descriptors } = Usage::of(&stage.host).await?;
        println!(
            "round {round} at {:.0?}: {} changes and {} deletes so far, {converged} objects converged; \
             {mebibytes:.1} MiB, {threads} threads, {descriptors} descriptors; after {mishaps:?}",
            began.elapsed(),
            workload.changes,
            workload.deletes,
        );
        usages.push(usage);
    }

    let metrics = stage.host.metrics().await?;
    for name in ["controller_runtime_reconcile_total", "bulkhead_watch_lists_total", "process_cpu_seconds_total"] {
        println!("{name} {}", metrics.sum(name, &[])?);
    }
    println!("peak memory {} MiB", stage.host.peak_memory() >> 20);
    ensure!(usages.iter().all(|usage| usage.is_flat_since(usages[0])), "the host grows: {usages:#?}");
    stage.host.stop().await;
    Ok(())
}

fn setting(name: &str, default: u64) -> Result<u64> {
    std::env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| format!("{name} is no number")))
}

/// The reloads come early, because each runs every key and so would repair what a later mishap made the host miss.
fn plan(random: &mut fastrand::Rng) -> Vec<Mishap> {
    use Mishap::*;
    let mut early = [Reload, Reload, CutWatches, Relist];
    let mut late = [CutWatches, LoseReplies, Relist, RestartApiServer];
    random.shuffle(&mut early);
    random.shuffle(&mut late);
    [early, late].concat()
}

async fn inflict(mishap: Mishap, stage: &mut Stage, outside: &Outside, revision: &mut usize) -> Result<()> {
    match mishap {
        Mishap::Reload => {
            *revision += 1;
            let settings = outside.settings(stage, *revision);
            stage.host.settings("puppet", settings);
            let loads = async || {
                let is_load = |line: &&str| line.contains("plugin loaded") && line.contains("puppet");
                ensure!(stage.host.log().lines().filter(is_load).count() > *revision, "it has not");
                Ok(())
            };
            eventually("the plugin has reloaded", loads).await;
        }
        Mishap::CutWatches => {
            stage.expect_watches().await;
            stage.proxy.cut_watches(|_| true);
            outside.east.proxy.cut_watches(|_| true);
        }
        Mishap::LoseReplies => stage.proxy.inject_times(10, Request::is_write, Fault::DropReply).expect_hits(10).await,
        Mishap::Relist => {
            stage.expect_watches().await;
            let stall = stage.proxy.inject(|request| request.verb == "watch", Fault::Stall);
            sleep(Duration::from_secs(2)).await;
            stage.proxy.expire_watches(|_| true);
            outside.east.proxy.expire_watches(|_| true);
            stall.clear();
        }
        Mishap::RestartApiServer => stage.cluster.plane_mut().restart_api_server().await?,
    }
    Ok(())
}
