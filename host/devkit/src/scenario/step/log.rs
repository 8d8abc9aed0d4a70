//! `log`: waits until the log, from its start, holds a text.

use anyhow::{Result, ensure};

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Log {
    text: String,
}

impl Action for Log {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let text: String = arguments.value()?;
        ensure!(!text.is_empty(), "`log` needs the text to wait for");
        Ok(Self { text })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let text = stage.variables.expand_text(&self.text)?;
        let logged = async |stage: &Stage<'_>| {
            ensure!(stage.host.log().contains(&text), "the log does not have {text:?}");
            Ok(())
        };
        stage.wait_unless_lost(logged).await
    }
}
