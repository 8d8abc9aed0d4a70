//! `absent`: waits until no object fits a pattern.

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Absent {
    patterns: Vec<Value>,
}

impl Action for Absent {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { patterns: arguments.patterns()? })
    }

    async fn take(&self, stage: &mut Stage) -> Result<()> {
        for pattern in stage.expand(&self.patterns)? {
            stage.wait(async |stage| stage.find_none(&pattern).await).await?;
        }
        Ok(())
    }
}
