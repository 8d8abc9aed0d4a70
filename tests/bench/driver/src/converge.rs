//! Many custom resources that each get a child and a status, then a restart, then churn.
//!
//! A shared machine's speed drifts by more than the contenders differ. So each has a control plane of its own, and they
//! take brief turns.

use std::iter::repeat_n;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_control_plane::Options;
use futures::future::try_join_all;
use rustix::process::Signal;

use crate::contender::{Contender, Running};
use crate::samples::Metric;
use crate::stage::{PATIENCE, Stage};
use crate::{Bench, churn};

pub const CONTROLLER: &str = "greeting";
pub const TURN: Duration = Duration::from_secs(1);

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
    let times = take_turns(&mut stopped, |_| 1).await?;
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

/// Lets each stopped contender run in turn until it has a turn with no work, and says for how long each worked. Each
/// gets as many turns in a row as `turns` gives for its position.
pub async fn take_turns(contenders: &mut [Running], turns: impl Fn(usize) -> usize) -> Result<Vec<Duration>> {
    let mut times = vec![Duration::ZERO; contenders.len()];
    let mut order: Vec<_> = (0..contenders.len()).flat_map(|position| repeat_n(position, turns(position))).collect();
    while !order.is_empty() {
        let position = order[0];
        let running = &mut contenders[position];
        let before = running.usage()?;
        running.signal(Signal::CONT)?;
        tokio::time::sleep(TURN).await;
        running.signal(Signal::STOP)?;
        order.rotate_left(1);
        if running.has_worked(&before, &running.usage()?) {
            times[position] += TURN;
        } else {
            order.retain(|other| *other != position);
        }
        ensure!(times[position] < 2 * PATIENCE, "{} never stops working", running.contender.label());
    }
    Ok(times)
}
