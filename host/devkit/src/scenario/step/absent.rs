//! `absent`: waits until no object fits a pattern.

use anyhow::{Result, bail};
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::pattern;
use crate::scenario::stage::Stage;
use bulkhead_control_plane::describe;

pub struct Absent {
    patterns: Vec<Value>,
}

impl Action for Absent {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { patterns: arguments.patterns()? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        for pattern in stage.expand(&self.patterns)? {
            stage.wait(async |stage| check(&pattern, &stage.candidates(&pattern).await?)).await?;
        }
        Ok(())
    }
}

fn check(pattern: &Value, objects: &[Value]) -> Result<()> {
    let Some(found) = pattern::fitting(pattern, objects).next() else { return Ok(()) };
    match &found["metadata"]["finalizers"] {
        Value::Null => bail!("{} is still there", describe(found)),
        finalizers => bail!("{} is still there, with the finalizers {finalizers}", describe(found)),
    }
}
