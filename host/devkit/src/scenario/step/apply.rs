//! `apply`: a server-side apply, with force.

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Apply {
    objects: Vec<Value>,
    name: Option<String>,
}

impl Action for Apply {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let objects = arguments.objects()?;
        Ok(Self { name: arguments.name_for(&objects)?, objects })
    }

    async fn take(&self, stage: &mut Stage) -> Result<()> {
        for object in stage.expand(&self.objects)? {
            let stored = stage.admin.apply(&object).await?;
            stage.remember(self.name.as_deref(), stored);
        }
        Ok(())
    }
}
