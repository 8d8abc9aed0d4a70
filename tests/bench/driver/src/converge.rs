//! Many custom resources that each get a child and a status, then a restart, then churn.
//!
//! Each contender has a control plane of its own, and they take turns.

use anyhow::{Result, ensure};
use bulkhead_control_plane::Options;
use futures::future::try_join_all;
use rustix::process::Signal;

use crate::contender::{Contender, Running};
use crate::samples::Metric;
use crate::stage::Stage;
use crate::turns::{TURN, take_turns};
use crate::{Bench, churn};

pub const CONTROLLER: &str = "greeting";

pub async fn run(bench: &Bench) -> Result<()> {
    let controllers = [CONTROLLER.to_owned()];
    let count = bench.sizes.converge_widgets;
    let mut stages = Vec::new();
    for contender in bench.lineup(&Contender::IN_ONE_PROCESS) {
        let stage = Stage::start_with(Options { audit_log: true, ..Options::default() }, &controllers).await?;
        stage.create_widgets(CONTROLLER, count).await?;
        stages.push((contender, stage.writes().await?, stage));
    }
    let server_cpu = async || try_join_all(stages.iter().map(|(.., stage)| stage.server_cpu())).await;
    let server_cpu_before = server_cpu().await?;
    let mut stopped = Vec::new();
    for (contender, _, stage) in &stages {
        let mut running = Running::start(*contender, &controllers, &bench.programs, stage).await?;
        running.signal(Signal::STOP)?;
        stopped.push(running);
    }
    let times = take_turns(&mut stopped, TURN, |_| 1).await?;
    for (running, (before, after)) in stopped.iter().zip(server_cpu_before.into_iter().zip(server_cpu().await?)) {
        bench.samples.add(Metric::ServerCpuMicroseconds, running.contender, (after - before) * 1e6 / count as f64);
    }

    let mut restarted = Vec::new();
    for (((contender, writes_before, stage), mut running), time) in stages.into_iter().zip(stopped).zip(times) {
        let record = |metric, value| bench.samples.add(metric, contender, value);
        running.signal(Signal::CONT)?;
        let usage = running.finish(async || stage.check(&controllers, count).await).await?;
        let writes = stage.writes().await?;
        ensure!(writes - writes_before >= 2.0 * count as f64, "the API server's count lacks writes");
        record(Metric::ConvergeCpuMicroseconds, usage.cpu.as_secs_f64() * 1e6 / count as f64);
        record(Metric::ConvergeSeconds, (running.ready_after + time).as_secs_f64());
        record(Metric::ConvergeMb, usage.peak / 1e6);
        record(Metric::Writes, (writes - writes_before) / count as f64);
        record(Metric::Reconciles, running.reconciles().await? / count as f64);
        drop(running);

        let running = Running::start(contender, &controllers, &bench.programs, &stage).await?;
        running.finish(async || running.check_has_run(count).await).await?;
        record(Metric::RestartWrites, stage.writes().await? - writes);
        restarted.push((running, stage));
    }
    churn::run(bench, &restarted).await?;
    churn::after_idleness(bench, &restarted).await
}
