//! Runs the same controllers in Bulkhead and in its peers, and compares what they cost. `docs/performance.md` has the
//! method.

mod audit;
mod churn;
mod clusters;
mod contender;
mod content;
mod converge;
mod density;
mod fan_out;
mod figures;
mod fleet;
mod go;
mod growth;
mod plot;
mod report;
mod samples;
mod selectors;
mod stage;
mod turns;
mod webhooks;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use bulkhead_test_support::in_target;
use clap::{Parser, ValueEnum};

use crate::contender::{Contender, Programs};
use crate::samples::Samples;

#[derive(Parser)]
struct Options {
    /// A fraction of the objects, and one round
    #[arg(long)]
    quick: bool,
    /// How often to run each workload [default: 3, or 1 if quick]
    #[arg(long)]
    rounds: Option<usize>,
    /// Run only these workloads
    #[arg(long, value_delimiter = ',')]
    only: Vec<Workload>,
    /// Measure Bulkhead alone
    #[arg(long)]
    no_peers: bool,
    /// Measure another build of the host
    #[arg(long, overrides_with = "host")]
    host: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Workload {
    Fleet,
    Density,
    /// With churn, which needs converged objects
    Converge,
    Growth,
    Selectors,
    FanOut,
    Clusters,
    Webhooks,
    /// The controller-runtime peer as plugins
    Go,
}

/// How large the workloads are.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Sizes {
    quick: bool,
    rounds: usize,
    /// Half Secrets, half ConfigMaps.
    fleet_sources: usize,
    fleet_widgets_each: usize,
    settle_seconds: u64,
    converge_widgets: usize,
    churn_per_second: u32,
    churn_seconds: u32,
    idle_seconds: u64,
    density: [usize; 3],
    growth: [usize; 2],
    selected_objects: usize,
    children: [usize; 2],
    clusters: usize,
    reviews: usize,
    converted_objects: usize,
}

/// What every workload needs.
struct Bench {
    sizes: Sizes,
    programs: Programs,
    samples: Samples,
    peers: bool,
    round: usize,
}

impl Bench {
    /// Each round starts with another, so that none always meets the freshest server.
    fn lineup(&self, contenders: &[Contender]) -> Vec<Contender> {
        let mut lineup = contenders.to_vec();
        lineup.rotate_left(self.round % contenders.len());
        lineup.retain(|contender| self.peers || *contender == Contender::Bulkhead);
        lineup
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let pick = |full, quick| if options.quick { quick } else { full };
    let sizes = Sizes {
        quick: options.quick,
        rounds: options.rounds.unwrap_or(pick(3, 1)),
        fleet_sources: pick(10_000, 2_000),
        fleet_widgets_each: 100,
        // Go collects garbage at least every two minutes, and then needs a moment to give the pages back.
        settle_seconds: pick(150, 15) as u64,
        converge_widgets: pick(10_000, 2_000),
        churn_per_second: 50,
        churn_seconds: pick(20, 6) as u32,
        idle_seconds: pick(60, 10) as u64,
        density: [1, 10, pick(100, 20)],
        growth: [pick(10_000, 1_000), pick(100_000, 10_000)],
        selected_objects: pick(10_000, 2_000),
        children: [pick(100, 20), pick(1_000, 200)],
        // Fewer would measure mostly what the contenders need with none.
        clusters: 200,
        reviews: pick(5_000, 1_000),
        converted_objects: pick(5_000, 1_000),
    };
    let target = in_target("");
    let programs = Programs::in_target(&target, options.host.unwrap_or_else(|| in_target("release/bulkhead")))?;
    let mut bench = Bench { sizes, programs, samples: Samples::default(), peers: !options.no_peers, round: 0 };
    let wanted = |workload| options.only.is_empty() || options.only.contains(&workload);

    for round in 0..bench.sizes.rounds {
        bench.round = round;
        eprintln!("round {} of {}", round + 1, bench.sizes.rounds);
        let fleet = if wanted(Workload::Fleet) { Some(fleet::start(&bench).await?) } else { None };
        let crowd = if wanted(Workload::Density) { Some(density::start(&bench).await?) } else { None };
        let connected = if wanted(Workload::Clusters) { Some(clusters::start(&bench).await?) } else { None };
        let settled = tokio::time::sleep(Duration::from_secs(bench.sizes.settle_seconds));
        // Idle contenders disturb little, so this can fill their wait.
        if wanted(Workload::Growth) {
            growth::run(&bench).await?;
        }
        if wanted(Workload::Selectors) {
            selectors::run(&bench).await?;
        }
        if wanted(Workload::FanOut) {
            fan_out::run(&bench).await?;
        }
        if fleet.is_some() || crowd.is_some() || connected.is_some() {
            settled.await;
        }
        if let Some(connected) = connected {
            connected.finish(&bench).await?;
        }
        if let Some(crowd) = crowd {
            crowd.finish(&bench).await?;
        }
        if let Some(fleet) = fleet {
            fleet.finish(&bench).await?;
        }
        if wanted(Workload::Converge) {
            converge::run(&bench).await?;
        }
        if wanted(Workload::Webhooks) {
            webhooks::run(&bench).await?;
        }
        if wanted(Workload::Go) {
            go::run(&bench).await?;
        }
    }
    report::write(&bench, &target.join("bench"))
}
