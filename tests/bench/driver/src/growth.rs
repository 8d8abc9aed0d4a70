//! What an object costs Bulkhead among few and among ten times as many: to converge it, to start with it, and to list it
//! again. What the host costs to get going is subtracted.

use std::time::Duration;

use anyhow::{Result, ensure};
use bench_logic::{child_name, greet};
use bulkhead_control_plane::named;
use rustix::process::Signal;
use serde_json::json;

use crate::Bench;
use crate::contender::Contender::Bulkhead;
use crate::contender::Running;
use crate::converge::{CONTROLLER, take_turns};
use crate::samples::Metric;
use crate::stage::{Stage, namespace, widget_name};

/// Long enough for Bulkhead to drop its instances and give the pages back.
const SETTLE: Duration = Duration::from_secs(10);
/// A host with no object would never run its plugin, and what its first reconciles cost would count for the few.
const BASELINE: usize = 50;

/// Of one host. Memory is that which no file backs.
struct Cost {
    converge: Duration,
    start: Duration,
    relist: Duration,
    bytes: f64,
    /// Of a host that only watches the children's metadata.
    census_bytes: f64,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let [few, many] = bench.sizes.growth;
    let counts = [BASELINE, few, many];
    let controllers = [CONTROLLER.to_owned()];
    let mut stages = Vec::new();
    let mut stopped = Vec::new();
    for count in counts {
        let stage = Stage::start(&controllers).await?;
        stage.create_widgets(CONTROLLER, count).await?;
        let mut running = Running::start(Bulkhead, &controllers, &bench.programs, &stage).await?;
        running.signal(Signal::STOP)?;
        stopped.push(running);
        stages.push(stage);
    }
    // So the few are converged over the same minutes as the many.
    take_turns(&mut stopped, |position| counts[position].div_ceil(few)).await?;
    let mut costs = Vec::new();
    for ((running, stage), count) in stopped.into_iter().zip(stages).zip(counts) {
        costs.push(measure(bench, running, stage, count).await?);
    }

    let record = |metric, value| bench.samples.add(metric, Bulkhead, value);
    let per_object = |metrics: [Metric; 2], of: fn(&Cost) -> f64| {
        for ((metric, cost), count) in metrics.into_iter().zip(&costs[1..]).zip([few, many]) {
            record(metric, (of(cost) - of(&costs[0])) / (count - BASELINE) as f64);
        }
    };
    per_object([Metric::FewCpuMicroseconds, Metric::ManyCpuMicroseconds], |it| it.converge.as_secs_f64() * 1e6);
    per_object([Metric::FewStartMicroseconds, Metric::ManyStartMicroseconds], |it| it.start.as_secs_f64() * 1e6);
    per_object([Metric::FewRelistMicroseconds, Metric::ManyRelistMicroseconds], |it| it.relist.as_secs_f64() * 1e6);
    per_object([Metric::FewBytes, Metric::ManyBytes], |it| it.bytes);
    record(Metric::FurtherMetadataBytes, (costs[2].census_bytes - costs[1].census_bytes) / (many - few) as f64);
    Ok(())
}

/// `stopped` has converged the stage's Widgets.
async fn measure(bench: &Bench, mut stopped: Running, mut stage: Stage, count: usize) -> Result<Cost> {
    let controllers = [CONTROLLER.to_owned()];
    stopped.signal(Signal::CONT)?;
    let converge = stopped.finish(async || stage.check(&controllers, count).await).await?.cpu;
    let census = Running::start(Bulkhead, &["census".into()], &bench.programs, &stage).await?;
    tokio::time::sleep(SETTLE).await;
    let bytes = stopped.usage()?.anonymous;
    let census_bytes = census.usage()?.anonymous;
    ensure!(census.metric("bulkhead_cache_objects").await? >= count as f64, "the metadata watch lacks objects");
    drop((stopped, census));

    let mut running = Running::start(Bulkhead, &controllers, &bench.programs, &stage).await?;
    let start = running.finish(async || running.check_has_run(count).await).await?.cpu;
    let lists = running.metric("bulkhead_watch_lists_total").await?;
    running.signal(Signal::STOP)?;
    stage.expire_watches(&controllers).await?;
    // Only the list of Widgets can tell of the first change, and only that of ConfigMaps of the second.
    let child = |number| named("v1", "ConfigMap", &namespace(number), &child_name(CONTROLLER, &widget_name(number)));
    stage.set_text(CONTROLLER, 0, "after the restart").await?;
    stage.admin.delete(&child(1)).await?;
    let before = running.usage()?.cpu;
    running.signal(Signal::CONT)?;
    let has_listed = async || {
        ensure!(running.metric("bulkhead_watch_lists_total").await? >= 2.0 * lists, "it has not listed again");
        for (number, text) in [(0, "after the restart"), (1, "1")] {
            let stored = stage.admin.get(&child(number)).await?;
            ensure!(stored.is_some_and(|it| it["data"] == json!(greet(text))), "it has not caught up");
        }
        Ok(())
    };
    let relist = running.finish(has_listed).await?.cpu - before;
    Ok(Cost { converge, start, relist, bytes, census_bytes })
}
