//! What an object costs Bulkhead among few and among ten times as many: to converge it, to start with it, and to list it
//! again. What the host costs to get going is subtracted.

use std::iter::repeat_n;
use std::time::Duration;

use anyhow::{Result, ensure};
use bench_logic::{child_name, greet};
use bulkhead_control_plane::named;
use futures::future::try_join_all;
use rustix::process::Signal;
use serde_json::json;

use crate::Bench;
use crate::contender::Contender::Bulkhead;
use crate::contender::Running;
use crate::converge::CONTROLLER;
use crate::samples::Metric;
use crate::stage::{Stage, namespace, widget_name};
use crate::turns::{TURN, take_turns};

/// Long enough for Bulkhead to drop its instances and give the pages back.
const SETTLE: Duration = Duration::from_secs(10);
/// A host with no object would never run its plugin, and what its first reconciles cost would count for the few.
const BASELINE: usize = 50;
/// A start or a relist with few objects would be over within one usual turn.
const BRIEF_TURN: Duration = Duration::from_millis(200);

pub async fn run(bench: &Bench) -> Result<()> {
    let [few, many] = bench.sizes.growth;
    let mut growth =
        Growth { bench, controllers: [CONTROLLER.into()], counts: [BASELINE, few, many], stages: Vec::new() };
    growth.converge().await?;
    let restarted = growth.restart().await?;
    growth.relist(restarted).await
}

struct Growth<'a> {
    bench: &'a Bench,
    controllers: [String; 1],
    /// A size is a position in these two.
    counts: [usize; 3],
    stages: Vec<Stage>,
}

impl Growth<'_> {
    async fn converge(&mut self) -> Result<()> {
        let [_, few, many] = self.counts;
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
        take_turns(&mut hosts, TURN, |size| self.counts[size].div_ceil(few)).await?;

        let (mut micros, mut bytes, mut census_bytes) = ([0.0; 3], [0.0; 3], [0.0; 3]);
        for (size, mut host) in hosts.into_iter().enumerate() {
            let (stage, count) = (&self.stages[size], self.counts[size]);
            host.signal(Signal::CONT)?;
            micros[size] =
                host.finish(async || stage.check(&self.controllers, count).await).await?.cpu.as_micros() as f64;
            let census = Running::start(Bulkhead, &["census".into()], programs, stage).await?;
            tokio::time::sleep(SETTLE).await;
            bytes[size] = host.usage()?.anonymous;
            census_bytes[size] = census.usage()?.anonymous;
            ensure!(census.metric("bulkhead_cache_objects").await? >= count as f64, "the metadata watch lacks objects");
        }
        self.record([Metric::FewCpuMicroseconds, Metric::ManyCpuMicroseconds], micros);
        self.record([Metric::FewBytes, Metric::ManyBytes], bytes);
        let further = (census_bytes[2] - census_bytes[1]) / (many - few) as f64;
        self.bench.samples.add(Metric::FurtherMetadataBytes, Bulkhead, further);
        Ok(())
    }

    /// Returns the hosts, stopped.
    async fn restart(&self) -> Result<Vec<Running>> {
        let mut hosts = Vec::new();
        for size in self.sizes_of_hosts() {
            let mut host = Running::spawn(Bulkhead, &self.controllers, &self.bench.programs, &self.stages[size])?;
            host.signal(Signal::STOP)?;
            hosts.push(host);
        }
        self.work(&mut hosts, async |host, size| host.check_has_run(self.counts[size]).await).await?;
        self.record([Metric::FewStartMicroseconds, Metric::ManyStartMicroseconds], self.mean_micros(&hosts)?);
        Ok(hosts)
    }

    async fn relist(&mut self, mut hosts: Vec<Running>) -> Result<()> {
        let child =
            |number| named("v1", "ConfigMap", &namespace(number), &child_name(CONTROLLER, &widget_name(number)));
        for stage in &mut self.stages {
            stage.expire_watches(&self.controllers).await?;
            // Only the list of Widgets can tell of the first change, and only that of ConfigMaps of the second.
            stage.set_text(CONTROLLER, 0, "after the restart").await?;
            stage.admin.delete(&child(1)).await?;
        }
        let has_listed = async |host: &Running, size: usize| {
            ensure!(host.metric("bulkhead_watch_lists_total").await? >= 4.0, "it has not listed both kinds twice");
            for (number, text) in [(0, "after the restart"), (1, "1")] {
                let stored = self.stages[size].admin.get(&child(number)).await?;
                ensure!(stored.is_some_and(|it| it["data"] == json!(greet(text))), "it has not caught up");
            }
            Ok(())
        };
        let before = self.mean_micros(&hosts)?;
        self.work(&mut hosts, has_listed).await?;
        let after = self.mean_micros(&hosts)?;
        let used = [0, 1, 2].map(|size| after[size] - before[size]);
        self.record([Metric::FewRelistMicroseconds, Metric::ManyRelistMicroseconds], used);
        Ok(())
    }

    /// There are as many hosts with few objects as it takes to do the work of the one with many.
    fn hosts_of(&self, size: usize) -> usize {
        self.counts[2] / self.counts[size].max(self.counts[1])
    }

    fn sizes_of_hosts(&self) -> Vec<usize> {
        (0..self.counts.len()).flat_map(|size| repeat_n(size, self.hosts_of(size))).collect()
    }

    /// Lets the stopped hosts run until `check` passes for each, and stops them again. Each size gets the same time.
    async fn work(&self, hosts: &mut [Running], check: impl AsyncFn(&Running, usize) -> Result<()>) -> Result<()> {
        let sizes = self.sizes_of_hosts();
        take_turns(hosts, BRIEF_TURN, |position| self.hosts_of(0) / self.hosts_of(sizes[position])).await?;
        hosts.iter_mut().try_for_each(|host| host.signal(Signal::CONT))?;
        let check = &check;
        try_join_all(hosts.iter().zip(sizes).map(|(host, size)| host.finish(move || check(host, size)))).await?;
        hosts.iter_mut().try_for_each(|host| host.signal(Signal::STOP))
    }

    /// The CPU time that a host of each size has used so far.
    fn mean_micros(&self, hosts: &[Running]) -> Result<[f64; 3]> {
        let mut means = [0.0; 3];
        for (host, size) in hosts.iter().zip(self.sizes_of_hosts()) {
            means[size] += host.usage()?.cpu.as_micros() as f64 / self.hosts_of(size) as f64;
        }
        Ok(means)
    }

    /// Records what an object costs among few and among many, given what a host of each size costs.
    fn record(&self, metrics: [Metric; 2], costs: [f64; 3]) {
        for (metric, size) in metrics.into_iter().zip(1..) {
            self.bench.samples.add(metric, Bulkhead, (costs[size] - costs[0]) / (self.counts[size] - BASELINE) as f64);
        }
    }
}
