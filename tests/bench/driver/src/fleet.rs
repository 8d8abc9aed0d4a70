//! Five controllers that all watch every Secret and ConfigMap: their start, their settled memory, and a relist.

use anyhow::{Result, ensure};
use bench_logic::FLEET;
use rustix::process::Signal;

use crate::Bench;
use crate::contender::{Contender, Programs, Running};
use crate::content::Content;
use crate::samples::Metric;
use crate::stage::{Stage, sum_of_series};

/// How many Secrets, and how many ConfigMaps, change at a time.
const CHANGED: usize = 10;

/// All contenders, idle on one converged cluster.
pub struct Fleet {
    contenders: Vec<Running>,
    controllers: Vec<String>,
    content: Content,
    stage: Stage,
}

pub async fn start(bench: &Bench) -> Result<Fleet> {
    let controllers = FLEET.map(String::from).to_vec();
    let widgets = bench.sizes.fleet_widgets_each;
    let (stage, mut content) = converged_stage(bench, &bench.programs, &controllers).await?;
    let converged = async || stage.check(&controllers, widgets).await;

    let mut contenders = Vec::new();
    for contender in bench.lineup(&Contender::ALL) {
        let mut running = Running::start(contender, &controllers, &bench.programs, &stage).await?;
        let all_ran = async || {
            running.check_has_run(widgets * controllers.len()).await?;
            converged().await
        };
        let usage = running.finish(all_ran).await?;
        bench.samples.add(Metric::ReadySeconds, contender, running.ready_after.as_secs_f64());
        bench.samples.add(Metric::StartCpuSeconds, contender, usage.cpu.as_secs_f64());
        bench.samples.add(Metric::StartPeakMb, contender, usage.peak / 1e6);
        bench.samples.add(Metric::StartPeakAnonymousMb, contender, running.anonymous_peak.get() / 1e6);

        // It is to settle after real work, which the others must not take from it.
        change_sources(&stage, &mut content, contenders.len()).await?;
        running.finish(converged).await?;
        running.signal(Signal::STOP)?;
        contenders.push(running);
    }
    contenders.iter_mut().try_for_each(|running| running.signal(Signal::CONT))?;
    Ok(Fleet { contenders, controllers, content, stage })
}

/// A cluster with the sources, and with each controller's Widgets and their children.
pub async fn converged_stage(bench: &Bench, programs: &Programs, controllers: &[String]) -> Result<(Stage, Content)> {
    let widgets = bench.sizes.fleet_widgets_each;
    let stage = Stage::start(controllers).await?;
    let mut content = Content::new(bench.round as u64);
    stage
        .create((0..bench.sizes.fleet_sources / 2).flat_map(|it| [content.config_map(it), content.secret(it)]))
        .await?;
    for controller in controllers {
        stage.create_widgets(controller, widgets).await?;
    }
    let converged = async || stage.check(controllers, widgets).await;
    Running::start(Contender::Bulkhead, controllers, programs, &stage).await?.finish(converged).await?;
    Ok((stage, content))
}

impl Fleet {
    pub async fn finish(self, bench: &Bench) -> Result<()> {
        let Self { mut contenders, controllers, mut content, mut stage } = self;
        stage.check_is_at_rest().await?;
        for running in &mut contenders {
            let usage = running.usage()?;
            bench.samples.add(Metric::SettledMb, running.contender, usage.resident / 1e6);
            bench.samples.add(Metric::SettledAnonymousMb, running.contender, usage.anonymous / 1e6);
            running.signal(Signal::STOP)?;
        }
        // Stopped clients meet no outage to back off from.
        stage.expire_watches(&controllers).await?;

        for mut running in contenders {
            change_sources(&stage, &mut content, 0).await?;
            let listed_before = secrets_listed(&stage).await?;
            let before = running.usage()?;
            running.signal(Signal::CONT)?;
            let caught_up = async || {
                let listed = secrets_listed(&stage).await? - listed_before;
                ensure!(listed >= (bench.sizes.fleet_sources / 2) as f64, "it has not listed the Secrets again");
                stage.check(&controllers, bench.sizes.fleet_widgets_each).await
            };
            let usage = running.finish(caught_up).await?;
            bench.samples.add(Metric::RelistCpuSeconds, running.contender, (usage.cpu - before.cpu).as_secs_f64());
            bench.samples.add(Metric::RelistPeakMb, running.contender, usage.peak / 1e6);
        }
        Ok(())
    }
}

/// Each batch is other objects, all of which have readers.
async fn change_sources(stage: &Stage, content: &mut Content, batch: usize) -> Result<()> {
    for number in (2 * CHANGED * batch..).take(CHANGED) {
        stage.admin.patch(&content.config_map(number)).await?;
        stage.admin.patch(&content.secret(number + CHANGED)).await?;
    }
    Ok(())
}

/// How many the API server has sent: from its cache, from etcd, or at the start of a watch.
async fn secrets_listed(stage: &Stage) -> Result<f64> {
    let metrics = stage.get("/metrics").await?;
    let counters = [
        "apiserver_cache_list_returned_objects_total",
        "apiserver_storage_list_returned_objects_total",
        "apiserver_init_events_total",
    ];
    // Each appears only once it has counted something.
    Ok(counters.iter().flat_map(|name| sum_of_series(&metrics, name, |series| series.contains("secrets\""))).sum())
}
