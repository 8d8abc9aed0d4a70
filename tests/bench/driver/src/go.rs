//! The controller-runtime peer's own code as plugins, beside the same code in processes.

use std::time::Duration;

use anyhow::Result;
use bench_logic::FLEET;
use bulkhead_control_plane::named;
use rustix::process::Signal;
use serde_json::json;

use crate::contender::Contender::{Bulkhead, ControllerRuntime, ControllerRuntimeApart};
use crate::contender::{Programs, Running};
use crate::converge::CONTROLLER;
use crate::samples::Metric;
use crate::stage::{Stage, namespace, source_name};
use crate::turns::{TURN, take_turns};
use crate::{Bench, fleet};

/// How often each ConfigMap that has readers is edited.
const EDITS: usize = 10;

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
    take_turns(&mut stopped, TURN, |_| 1).await?;
    for (mut running, stage) in stopped.into_iter().zip(stages) {
        running.signal(Signal::CONT)?;
        let usage = running.finish(async || stage.check(&controllers, count).await).await?;
        bench.samples.add(Metric::GoConvergeCpuMicroseconds, running.contender, micros(usage.cpu) / count as f64);
    }
    Ok(())
}

/// As in `converge`, each contender has a control plane of its own, and they take brief turns.
async fn watch_fleet(bench: &Bench, programs: &Programs) -> Result<()> {
    let controllers = FLEET.map(String::from);
    let widgets = bench.sizes.fleet_widgets_each;
    let keys = widgets * controllers.len();
    let mut contenders = Vec::new();
    for contender in bench.lineup(&[Bulkhead, ControllerRuntimeApart]) {
        let (stage, _) = fleet::converged_stage(bench, programs, &controllers).await?;
        let running = Running::start(contender, &controllers, programs, &stage).await?;
        running.finish(async || running.check_has_run(keys).await).await?;
        contenders.push((running, stage));
    }
    let mut used = vec![Duration::ZERO; contenders.len()];
    for turn in 0..EDITS {
        for ((running, stage), used) in contenders.iter().zip(&mut used) {
            *used += edit_sources(running, stage, widgets, turn).await?;
        }
    }
    for ((running, _), used) in contenders.iter().zip(used) {
        bench.samples.add(Metric::GoMappedCpuMicroseconds, running.contender, micros(used) / (EDITS * keys) as f64);
    }
    tokio::time::sleep(Duration::from_secs(bench.sizes.settle_seconds)).await;
    for (running, _) in &contenders {
        let usage = running.usage()?;
        bench.samples.add(Metric::GoSettledMb, running.contender, usage.resident / 1e6);
        bench.samples.add(Metric::GoSettledAnonymousMb, running.contender, usage.anonymous / 1e6);
    }
    Ok(())
}

/// Each edit goes through an index in each operator, to one reconcile that finds nothing to write. It waits for them all,
/// or a contender that lags would save reconciles by merging two turns. Returns the CPU time that they took.
async fn edit_sources(running: &Running, stage: &Stage, count: usize, turn: usize) -> Result<Duration> {
    let reconciles = running.reconciles().await? as usize + count * FLEET.len();
    let before = running.usage()?.cpu;
    for number in 0..count {
        let mut source = named("v1", "ConfigMap", &namespace(number), &source_name(number));
        source["metadata"]["annotations"] = json!({"edit": turn.to_string()});
        stage.admin.patch(&source).await?;
    }
    Ok(running.finish(async || running.check_has_run(reconciles).await).await?.cpu - before)
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
