//! What an object costs Bulkhead among few and among ten times as many: to converge it, to start with it, and to list it
//! again. What the host costs to get going is subtracted.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_logic::{child_name, group};
use bulkhead_control_plane::named;
use rustix::process::Signal;
use serde_json::json;

use crate::Bench;
use crate::contender::Contender::Bulkhead;
use crate::contender::Running;
use crate::converge::CONTROLLER;
use crate::samples::Metric;
use crate::stage::{Stage, namespace, widget_name};
use crate::turns::{take_turns, take_turns_in_teams};

/// Long enough for Bulkhead to drop its instances and give the pages back.
const SETTLE: Duration = Duration::from_secs(10);
/// A host with no object would never run its plugin, and what its first reconciles cost would count for the few.
const BASELINE_OBJECTS: usize = 50;
/// So brief that no host's connections and instances expire while it waits for its next.
const TURN: Duration = Duration::from_millis(200);

/// The positions of the sizes.
const BASELINE: usize = 0;
const FEW: usize = 1;
const MANY: usize = 2;
type BySize<T> = [T; 3];

pub async fn run(bench: &Bench) -> Result<()> {
    let [few, many] = bench.sizes.growth;
    let counts = [BASELINE_OBJECTS, few, many];
    let mut growth = Growth { bench, controllers: [CONTROLLER.into()], counts, stages: Vec::new() };
    growth.converge().await?;
    let restarted = growth.restart().await?;
    growth.relist(restarted).await
}

struct Growth<'a> {
    bench: &'a Bench,
    controllers: [String; 1],
    counts: BySize<usize>,
    stages: Vec<Stage>,
}

impl Growth<'_> {
    async fn converge(&mut self) -> Result<()> {
        let programs = &self.bench.programs;
        let mut hosts = Vec::new();
        for count in self.counts {
            let stage = Stage::start(&self.controllers).await?;
            stage.create_widgets(CONTROLLER, count).await?;
            let mut host = Running::start(Bulkhead, &self.controllers, programs, &stage).await?;
            host.signal(Signal::STOP)?;
            hosts.push(host);
            self.stages.push(stage);
        }
        // So the few are converged over the same minutes as the many.
        take_turns(&mut hosts, TURN, |size| self.counts[size].div_ceil(self.counts[FEW])).await?;

        let [mut micros, mut bytes, mut census_bytes] = [[0.0; 3]; 3];
        for (size, mut host) in hosts.into_iter().enumerate() {
            let (stage, count) = (&self.stages[size], self.counts[size]);
            host.signal(Signal::CONT)?;
            let usage = host.finish(async || stage.check(&self.controllers, count).await).await?;
            micros[size] = usage.cpu.as_secs_f64() * 1e6;
            let census = Running::start(Bulkhead, &["census".into()], programs, stage).await?;
            tokio::time::sleep(SETTLE).await;
            bytes[size] = host.usage()?.anonymous;
            census_bytes[size] = census.usage()?.anonymous;
            ensure!(census.metric("bulkhead_cache_objects").await? >= count as f64, "the metadata watch lacks objects");
        }
        let further = (census_bytes[MANY] - census_bytes[FEW]) / (self.counts[MANY] - self.counts[FEW]) as f64;
        self.bench.samples.add(Metric::FurtherMetadataBytes, Bulkhead, further);
        self.record([Metric::FewCpuMicroseconds, Metric::ManyCpuMicroseconds], micros)?;
        self.record([Metric::FewBytes, Metric::ManyBytes], bytes)
    }

    /// With few objects that is brief. So it takes as many such hosts, one after another, as do the work of the one with
    /// many. Returns them all, stopped.
    async fn restart(&self) -> Result<BySize<Vec<Running>>> {
        let mut hosts = BySize::<Vec<Running>>::default();
        for (size, hosts) in hosts.iter_mut().enumerate() {
            for _ in 0..self.counts[MANY] / self.counts[size.max(FEW)] {
                let mut host = Running::spawn(Bulkhead, &self.controllers, &self.bench.programs, &self.stages[size])?;
                host.signal(Signal::STOP)?;
                hosts.push(host);
            }
        }
        take_turns_in_teams(&mut hosts, TURN, async |host, size| host.check_has_run(self.counts[size]).await).await?;
        self.record([Metric::FewStartMicroseconds, Metric::ManyStartMicroseconds], mean_micros(&hosts)?)?;
        Ok(hosts)
    }

    async fn relist(&mut self, mut hosts: BySize<Vec<Running>>) -> Result<()> {
        // Only the list of Widgets can tell of the first change, and only that of ConfigMaps of the second.
        let widget = named(&format!("{}/v1", group(CONTROLLER)), "Widget", &namespace(0), &widget_name(0));
        let child = named("v1", "ConfigMap", &namespace(1), &child_name(CONTROLLER, &widget_name(1)));
        for stage in &mut self.stages {
            for mut object in [widget.clone(), child.clone()] {
                object["metadata"]["annotations"] = json!({"changed": "while the hosts were stopped"});
                stage.admin.patch(&object).await?;
            }
            stage.expire_watches(&self.controllers).await?;
        }
        let has_listed = async |host: &Running, size: usize| {
            ensure!(host.metric("bulkhead_watch_lists_total").await? == 4.0, "it has not listed each kind twice");
            ensure!(host.reconciles().await? == (self.counts[size] + 2) as f64, "it has not run just those two keys");
            Ok(())
        };
        let before = mean_micros(&hosts)?;
        take_turns_in_teams(&mut hosts, TURN, has_listed).await?;
        let after = mean_micros(&hosts)?;
        let used = [BASELINE, FEW, MANY].map(|size| after[size] - before[size]);
        self.record([Metric::FewRelistMicroseconds, Metric::ManyRelistMicroseconds], used)
    }

    /// Records what an object costs among few and among many, given what a host costs.
    fn record(&self, metrics: [Metric; 2], costs: BySize<f64>) -> Result<()> {
        for (metric, size) in metrics.into_iter().zip([FEW, MANY]) {
            ensure!(costs[size] > costs[BASELINE], "{metric:?} is lost in the noise");
            let objects = self.counts[size] - self.counts[BASELINE];
            self.bench.samples.add(metric, Bulkhead, (costs[size] - costs[BASELINE]) / objects as f64);
        }
        Ok(())
    }
}

/// The CPU time that a host has used so far.
fn mean_micros(hosts: &BySize<Vec<Running>>) -> Result<BySize<f64>> {
    let mut means = [0.0; 3];
    for (mean, hosts) in means.iter_mut().zip(hosts) {
        let used: Result<Duration> = hosts.iter().map(|host| Ok(host.usage()?.cpu)).sum();
        *mean = used?.as_secs_f64() * 1e6 / hosts.len() as f64;
    }
    Ok(means)
}
