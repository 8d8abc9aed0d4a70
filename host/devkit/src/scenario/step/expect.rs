//! `expect`: waits until an object fits a pattern.

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Expect {
    patterns: Vec<Value>,
    name: Option<String>,
}

impl Action for Expect {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let patterns = arguments.patterns()?;
        Ok(Self { name: arguments.name_for(&patterns)?, patterns })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        for pattern in stage.expand(&self.patterns)? {
            if pattern["kind"] == "Event" && self.name.is_none() {
                stage.wait_unless_lost(async |stage| stage.find(&pattern).await.map(drop)).await?;
                continue;
            }
            let found = stage.wait(async |stage| stage.find(&pattern).await).await?;
            stage.remember(self.name.as_deref(), found);
        }
        Ok(())
    }
}
