//! `no-errors`: no reconcile fails.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::activity::Calm;
use crate::scenario::stage::Stage;
use bulkhead_telemetry::logging::one_line;

pub struct NoErrors {
    /// With one, only this time counts. Without, all of the scenario so far does.
    duration: Option<Duration>,
}

impl Action for NoErrors {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value()?;
        Ok(Self { duration: arguments.seconds("for")? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        if !stage.is_checking() {
            return stage.pause().await;
        }
        stage.settle(Calm::STEADY).await?;
        let mut forgiven = 0;
        if let Some(duration) = self.duration {
            forgiven = stage.host.errors().await?;
            stage.sleep(duration).await?;
        }
        // A key that has given up, or waits long for its retry, adds nothing to the count.
        let failing = failing_keys(stage).await?;
        ensure!(failing.is_empty(), "reconciles are failing:{failing}");
        let errors = stage.host.errors().await? - forgiven;
        ensure!(errors == 0, "reconciles have failed ({errors} in all), though none is failing now");
        Ok(())
    }
}

/// A line for each, with its error.
async fn failing_keys(stage: &Stage<'_>) -> Result<String> {
    let plugins = if stage.host.is_running() { stage.host.status().await?.plugins } else { Vec::new() };
    let mut lines = String::new();
    for plugin in &plugins {
        for controller in &plugin.controllers {
            for failing in &controller.activity.failing {
                lines +=
                    &format!("\n  {}/{} {}: {}", plugin.name, controller.name, failing.key, one_line(&failing.error));
            }
        }
    }
    Ok(lines)
}
