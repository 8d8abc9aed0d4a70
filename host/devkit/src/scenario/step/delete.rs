//! `delete`: asks for a deletion, and does not wait for finalizers.

use anyhow::Result;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Delete {
    objects: Vec<Value>,
}

impl Action for Delete {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { objects: arguments.objects()? })
    }

    async fn take(&self, stage: &mut Stage) -> Result<()> {
        for object in stage.expand(&self.objects)? {
            stage.admin.delete(&object).await?;
        }
        Ok(())
    }
}
