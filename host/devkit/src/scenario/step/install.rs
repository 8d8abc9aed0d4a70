//! `install`: adds another plugin to the host.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::plugins::name_of;
use crate::scenario::stage::Stage;

pub struct Install {
    /// None for a copy of the one under test.
    build: Option<PathBuf>,
    name: String,
    settings: Value,
}

impl Action for Install {
    const ACTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let build = arguments.component()?;
        let name = arguments.option("name")?.or(build.as_deref().map(name_of));
        let name = name.context("`install` with no file adds a copy of the plugin under test, which needs a `name`")?;
        Ok(Self { build, name, settings: arguments.settings()?.unwrap_or(json!({})) })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let Self { build, name, settings } = self;
        let is_free = stage.deployed.iter().all(|plugin| plugin.name != *name);
        ensure!(is_free, "there is a plugin {name} already: give this one another `name`");
        let plugin = stage.plugins.load(name, build.as_deref(), stage.variables.expand(settings)?).await?;
        stage.deploy(plugin).await
    }
}
