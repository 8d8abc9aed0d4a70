//! `holds` and `never`: something stays so. They watch, so that they miss no state, however brief.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::time::Instant;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::pattern;
use crate::scenario::stage::Stage;
use bulkhead_control_plane::describe;

pub struct Holds(Throughout);

impl Action for Holds {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Throughout::parse(arguments).map(Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        self.0.check(stage, |pattern, objects| pattern::expect(pattern, objects).map(drop)).await
    }
}

pub struct Never(Throughout);

impl Action for Never {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Throughout::parse(arguments).map(Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        self.0.check(stage, none_fits).await
    }
}

fn none_fits(pattern: &Value, objects: &[Value]) -> Result<()> {
    match pattern::fitting(pattern, objects).next() {
        Some(found) => bail!("{} fits the pattern", describe(found)),
        None => Ok(()),
    }
}

struct Throughout {
    patterns: Vec<Value>,
    duration: Duration,
}

impl Throughout {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { patterns: arguments.patterns()?, duration: arguments.duration()? })
    }

    async fn check(&self, stage: &mut Stage<'_>, check: fn(&Value, &[Value]) -> Result<()>) -> Result<()> {
        let patterns = stage.expand(&self.patterns)?;
        for pattern in &patterns {
            check(pattern, &stage.candidates(pattern).await?).context("from the start")?;
        }
        let began = Instant::now();
        let admin = stage.admin.clone();
        let watches = patterns.iter().map(|pattern| admin.follow(pattern, move |objects| check(pattern, objects)));
        tokio::select! {
            Err(error) = try_join_all(watches) => Err(error.context(format!("after {:.1?}", began.elapsed()))),
            slept = stage.sleep(self.duration) => slept,
        }
    }
}
