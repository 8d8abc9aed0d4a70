//! Many controllers, each with a custom resource of its own, that have done a little work and are idle.

use anyhow::Result;
use rustix::process::Signal;

use crate::Bench;
use crate::contender::{Contender, Running, Usage};
use crate::samples::Metric;
use crate::stage::Stage;

/// For each contender, one process with each number of controllers.
pub struct Crowd {
    idle: Vec<Running>,
    stage: Stage,
}

pub async fn start(bench: &Bench) -> Result<Crowd> {
    let counts @ [.., most] = bench.sizes.density;
    let all: Vec<_> = (0..most).map(|number| format!("greeting-{number}")).collect();
    let stage = Stage::start(&all).await?;
    for controller in &all {
        stage.create_widgets(controller, 1).await?;
    }
    // Only one contender is awake at a time, so each has its own edits to carry out. They all settle together.
    let mut idle = Vec::new();
    for contender in bench.lineup(&Contender::IN_ONE_PROCESS) {
        for count in counts {
            let controllers = &all[..count];
            let text = format!("{contender:?} {count}");
            for controller in controllers {
                stage.set_text(controller, 0, &text).await?;
            }
            let mut running = Running::start(contender, controllers, &bench.programs, &stage).await?;
            running.finish(async || stage.check(controllers, 1).await).await?;
            running.signal(Signal::STOP)?;
            idle.push(running);
        }
    }
    idle.iter_mut().try_for_each(|running| running.signal(Signal::CONT))?;
    Ok(Crowd { idle, stage })
}

impl Crowd {
    pub async fn finish(self, bench: &Bench) -> Result<()> {
        self.stage.check_is_at_rest().await?;
        let [_, fewer, most] = bench.sizes.density;
        for [one, ten, all] in self.idle.as_chunks().0 {
            let record = |metric, bytes: f64| bench.samples.add(metric, one.contender, bytes / 1e6);
            let one = one.usage()?;
            let ten = ten.usage()?;
            let all = all.usage()?;
            record(Metric::OnePluginMb, one.resident);
            record(Metric::TenPluginsMb, ten.resident);
            record(Metric::MostPluginsMb, all.resident);
            let each = |of: fn(Usage) -> f64| (of(all) - of(ten)) / (most - fewer) as f64;
            record(Metric::FurtherPluginMb, each(|usage| usage.resident));
            record(Metric::FurtherPluginAnonymousMb, each(|usage| usage.anonymous));
        }
        Ok(())
    }
}
