//! `upgrade`: replaces the plugin with another build, other settings, or both.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Upgrade {
    /// None for the one under test.
    build: Option<PathBuf>,
    /// None to keep those in force.
    settings: Option<Value>,
}

impl Action for Upgrade {
    const ACTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { build: arguments.component()?, settings: arguments.settings()? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let old = &stage.deployed[0];
        let settings = match &self.settings {
            Some(settings) => stage.variables.expand(settings)?,
            None => old.settings.clone(),
        };
        let new = stage.plugins.load(&old.name, self.build.as_deref(), settings).await?;
        stage.deploy(new).await
    }
}
