//! Many controllers, each with a custom resource of its own, that have done a little work and are idle.

use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::json;

use crate::Bench;
use crate::contender::{Contender, Running};
use crate::samples::Metric;
use crate::stage::{Stage, widget_path};

/// Long enough for Bulkhead to drop its instances and give the pages back.
pub const SETTLE: Duration = Duration::from_secs(12);

pub async fn run(bench: &Bench) -> Result<()> {
    let counts @ [_, fewer, most] = bench.sizes.density;
    let all: Vec<_> = (0..most).map(|number| format!("greeting-{number}")).collect();
    let stage = Stage::start(&all).await?;
    for controller in &all {
        stage.create_widgets(controller, 1).await?;
    }
    // Only one contender is awake at a time, so each has its own edits to carry out. They all settle together.
    let mut idle = Vec::new();
    for contender in bench.lineup(&Contender::IN_ONE_PROCESS) {
        for count in counts {
            let (controllers, patch) = (&all[..count], json!({"spec": {"text": format!("{contender:?} {count}")}}));
            for controller in controllers {
                stage.admin.request(Method::PATCH, &widget_path(controller, 0), Some(&patch)).await?.success()?;
            }
            let mut running = Running::start(contender, controllers, &bench.programs, &stage).await?;
            running.finish(async || stage.check(controllers, 1).await).await?;
            running.signal(rustix::process::Signal::STOP)?;
            idle.push(running);
        }
    }
    idle.iter_mut().try_for_each(|running| running.signal(rustix::process::Signal::CONT))?;
    tokio::time::sleep(SETTLE).await;

    for runs in idle.chunks(counts.len()) {
        let megabytes = runs.iter().map(|running| Ok(running.usage()?.resident / 1e6)).collect::<Result<Vec<_>>>()?;
        let record = |metric, value| bench.samples.add(metric, runs[0].contender, value);
        for (metric, value) in
            [Metric::OnePluginMb, Metric::TenPluginsMb, Metric::MostPluginsMb].into_iter().zip(&megabytes)
        {
            record(metric, *value);
        }
        record(Metric::FurtherPluginMb, (megabytes[2] - megabytes[1]) / (most - fewer) as f64);
    }
    Ok(())
}
