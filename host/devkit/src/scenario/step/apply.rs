//! `apply`: a server-side apply, with force.

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Apply {
    objects: Vec<Value>,
    name: Option<String>,
    manager: Option<String>,
}

impl Action for Apply {
    const ACTS: bool = true;
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let objects = arguments.objects()?;
        Ok(Self { name: arguments.name_for(&objects)?, manager: arguments.option("manager")?, objects })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        for object in stage.expand(&self.objects)? {
            let stored = stage.admin.managing_as(self.manager.as_deref()).apply(&object).await?;
            stage.remember(self.name.as_deref(), stored);
        }
        Ok(())
    }
}
