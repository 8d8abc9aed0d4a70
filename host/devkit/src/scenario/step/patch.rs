//! `patch`: a JSON merge patch.

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Patch {
    patches: Vec<Value>,
    name: Option<String>,
    manager: Option<String>,
}

impl Action for Patch {
    const ACTS: bool = true;
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let patches = arguments.objects()?;
        Ok(Self { name: arguments.name_for(&patches)?, manager: arguments.option("manager")?, patches })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        for patch in stage.expand(&self.patches)? {
            let stored = stage.admin.managing_as(self.manager.as_deref()).patch_with_status(&patch).await?;
            stage.remember(self.name.as_deref(), stored);
        }
        Ok(())
    }
}
