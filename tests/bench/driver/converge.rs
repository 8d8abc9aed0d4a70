//! Many custom resources that each get a child and a status, then a restart, then churn.

use std::time::Instant;

use anyhow::{Result, ensure};
use bulkhead::dev::Options;

use crate::contender::{Contender, Running};
use crate::samples::Metric;
use crate::stage::Stage;
use crate::{Bench, churn};

pub const CONTROLLER: &str = "greeting";

pub async fn run(bench: &Bench) -> Result<()> {
    let (controllers, count) = ([CONTROLLER.to_owned()], bench.sizes.converge_widgets);
    let mut stage = Stage::start_with(Options { audit_log: true, ..Options::default() }, &controllers).await?;
    stage.create_widgets(CONTROLLER, count).await?;
    stage.plane.back_up_etcd().await?;

    for contender in bench.lineup(&Contender::IN_ONE_PROCESS) {
        let record = |metric, value| bench.samples.add(metric, contender, value);
        stage.plane.restore_etcd().await?;
        stage.warm_up(&controllers).await?;
        let converged = async || stage.check(&controllers, count).await;

        let writes_before = stage.writes().await?;
        let running = Running::start(contender, &controllers, &bench.programs, &stage).await?;
        let began = Instant::now() - running.ready_after;
        let (ended, usage) = running.finish(converged).await?;
        let writes = stage.writes().await?;
        ensure!(writes - writes_before >= 2.0 * count as f64, "the API server's count lacks writes");
        record(Metric::ConvergeCpuMicroseconds, usage.cpu.as_secs_f64() * 1e6 / count as f64);
        record(Metric::ConvergeSeconds, (ended - began).as_secs_f64());
        record(Metric::ConvergeMb, usage.peak / 1e6);
        record(Metric::Writes, (writes - writes_before) / count as f64);
        record(Metric::Reconciles, running.reconciles().await? / count as f64);
        drop(running);

        let running = Running::start(contender, &controllers, &bench.programs, &stage).await?;
        running.finish(async || running.check_has_run(count).await).await?;
        record(Metric::RestartWrites, stage.writes().await? - writes);

        churn::run(bench, &stage, &running).await?;
    }
    Ok(())
}
