//! The controller-runtime peer's own code as plugins, beside the same code in processes.

use std::time::Duration;

use anyhow::Result;
use bench_logic::FLEET;
use bulkhead_control_plane::named;
use rustix::process::Signal;
use serde_json::json;

use crate::contender::Contender::{Bulkhead, ControllerRuntime, ControllerRuntimeApart};
use crate::contender::{Programs, Running};
use crate::converge::{CONTROLLER, take_turns};
use crate::samples::Metric;
use crate::stage::{Stage, namespace, source_name};
use crate::{Bench, fleet};

/// How often each ConfigMap that has readers is edited.
const EDITS: usize = 3;

pub async fn run(bench: &Bench) -> Result<()> {
    let programs = bench.programs.with_go_plugin()?;
    let (bytes, cpu) = programs.compile_afresh()?;
    bench.samples.add(Metric::GoComponentMb, Bulkhead, bytes as f64 / 1e6);
    bench.samples.add(Metric::GoCompileCpuSeconds, Bulkhead, cpu.as_secs_f64());
    converge(bench, &programs).await?;
    watch_fleet(bench, &programs).await
}

async fn converge(bench: &Bench, programs: &Programs) -> Result<()> {
    let controllers = [CONTROLLER.to_owned()];
    let count = bench.sizes.converge_widgets;
    let mut stages = Vec::new();
    let mut stopped = Vec::new();
    for contender in bench.lineup(&[Bulkhead, ControllerRuntime]) {
        let stage = Stage::start(&controllers).await?;
        stage.create_widgets(CONTROLLER, count).await?;
        let mut running = Running::start(contender, &controllers, programs, &stage).await?;
        running.signal(Signal::STOP)?;
        stopped.push(running);
        stages.push(stage);
    }
    take_turns(&mut stopped, |_| 1).await?;
    for (mut running, stage) in stopped.into_iter().zip(stages) {
        running.signal(Signal::CONT)?;
        let usage = running.finish(async || stage.check(&controllers, count).await).await?;
        bench.samples.add(Metric::GoConvergeCpuMicroseconds, running.contender, micros(usage.cpu) / count as f64);
    }
    Ok(())
}

async fn watch_fleet(bench: &Bench, programs: &Programs) -> Result<()> {
    let controllers = FLEET.map(String::from);
    let widgets = bench.sizes.fleet_widgets_each;
    let (stage, _) = fleet::converged_stage(bench, programs, &controllers).await?;
    let mut contenders = Vec::new();
    for contender in bench.lineup(&[Bulkhead, ControllerRuntimeApart]) {
        let mut running = Running::start(contender, &controllers, programs, &stage).await?;
        let before = running.finish(async || running.check_has_run(widgets * controllers.len()).await).await?;

        // Each edit goes through an index in each operator, to one reconcile that finds nothing to write.
        let reconciles = running.reconciles().await? as usize;
        for edit in 0..EDITS * widgets {
            let mut source = named("v1", "ConfigMap", &namespace(edit % widgets), &source_name(edit % widgets));
            source["metadata"]["annotations"] = json!({"edit": format!("{contender:?} {edit}")});
            stage.admin.patch(&source).await?;
        }
        let after =
            running.finish(async || running.check_has_run(reconciles + widgets * controllers.len()).await).await?;
        let events = EDITS * widgets * controllers.len();
        bench.samples.add(Metric::GoMappedCpuMicroseconds, contender, micros(after.cpu - before.cpu) / events as f64);
        running.signal(Signal::STOP)?;
        contenders.push(running);
    }
    contenders.iter_mut().try_for_each(|running| running.signal(Signal::CONT))?;
    tokio::time::sleep(Duration::from_secs(bench.sizes.settle_seconds)).await;
    for running in contenders {
        let usage = running.usage()?;
        bench.samples.add(Metric::GoSettledMb, running.contender, usage.resident / 1e6);
        bench.samples.add(Metric::GoSettledAnonymousMb, running.contender, usage.anonymous / 1e6);
    }
    Ok(())
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
