//! `count`: waits until so many objects fit a pattern.

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::action::Action;
use super::amount::Amount;
use super::arguments::Arguments;
use crate::scenario::pattern;
use crate::scenario::stage::Stage;
use bulkhead_control_plane::describe;

pub struct Count {
    patterns: Vec<Value>,
    wanted: Amount,
}

impl Action for Count {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let patterns = arguments.patterns()?;
        Ok(Self { patterns, wanted: arguments.option("is")?.context("`count` needs `is` beside it, with a number")? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let wanted = self.wanted;
        for pattern in stage.expand(&self.patterns)? {
            let counted = async |stage: &Stage<'_>| {
                let count = pattern::fitting(&pattern, &stage.candidates(&pattern).await?).count();
                ensure!(wanted.admits(count as f64), "the count of {} is {count}, not {wanted}", describe(&pattern));
                Ok(())
            };
            stage.wait(counted).await?;
        }
        Ok(())
    }
}
