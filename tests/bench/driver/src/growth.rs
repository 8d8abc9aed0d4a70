//! What an object costs Bulkhead among few and among ten times as many, beyond what the host costs to get going.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::contender::{Contender, Running, Usage};
use crate::converge::CONTROLLER;
use crate::samples::Metric;
use crate::stage::Stage;

/// Long enough for Bulkhead to drop its instances and give the pages back.
const SETTLE: Duration = Duration::from_secs(10);
/// A host with no object would never run its plugin, and what its first reconciles cost would count for the few.
const BASELINE: usize = 50;

pub async fn run(bench: &Bench) -> Result<()> {
    let [few, many] = bench.sizes.growth;
    let record = |metric, value| bench.samples.add(metric, Contender::Bulkhead, value);
    let (baseline, _) = measure(bench, BASELINE).await?;
    let mut census_bytes = Vec::new();
    for (count, cpu, memory) in
        [(few, Metric::FewCpuMicroseconds, Metric::FewBytes), (many, Metric::ManyCpuMicroseconds, Metric::ManyBytes)]
    {
        let (usage, census) = measure(bench, count).await?;
        let further = (count - BASELINE) as f64;
        record(cpu, (usage.cpu - baseline.cpu).as_secs_f64() * 1e6 / further);
        record(memory, (usage.resident - baseline.resident) / further);
        census_bytes.push(census.resident);
    }
    record(Metric::FurtherMetadataBytes, (census_bytes[1] - census_bytes[0]) / (many - few) as f64);
    Ok(())
}

/// A host that has converged this many Widgets, and one that only watches the metadata of their children.
async fn measure(bench: &Bench, count: usize) -> Result<(Usage, Usage)> {
    let controllers = [CONTROLLER.to_owned()];
    let stage = Stage::start(&controllers).await?;
    stage.create_widgets(CONTROLLER, count).await?;
    let running = Running::start(Contender::Bulkhead, &controllers, &bench.programs, &stage).await?;
    let converged = running.finish(async || stage.check(&controllers, count).await).await?;
    let census = Running::start(Contender::Bulkhead, &["census".into()], &bench.programs, &stage).await?;
    tokio::time::sleep(SETTLE).await;

    let usages = (Usage { cpu: converged.cpu, ..running.usage()? }, census.usage()?);
    ensure!(census.metric("bulkhead_cache_objects").await? >= count as f64, "the metadata watch lacks objects");
    Ok(usages)
}
