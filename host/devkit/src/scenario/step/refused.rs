//! `refused`: a write that the API server must turn down, as for a webhook or a CRD's rule.

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;
use bulkhead_control_plane::{Refusal, describe};

pub struct Refused {
    objects: Vec<Value>,
    verb: Verb,
    /// A part of the server's answer. Without it, a typing mistake in the object would pass for the refusal.
    message: String,
    manager: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Apply,
    Patch,
    Delete,
}

impl Action for Refused {
    const ACTS: bool = true;
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let objects = arguments.objects()?;
        let message = arguments.option::<String>("message")?.filter(|message| !message.is_empty());
        Ok(Self {
            objects,
            message: message.context("`refused` needs `message` beside it, with a part of the expected answer")?,
            verb: arguments.option("verb")?.unwrap_or(Verb::Apply),
            manager: arguments.option("manager")?,
        })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        // A write cannot be tried twice, and a webhook's cache may have yet to see the step before.
        stage.pause().await?;
        let wanted = stage.variables.expand_text(&self.message)?;
        let admin = stage.admin.managing_as(self.manager.as_deref());
        for object in stage.expand(&self.objects)? {
            let written = match self.verb {
                Verb::Apply => admin.apply(&object).await.map(drop),
                Verb::Patch => admin.patch_with_status(&object).await.map(drop),
                Verb::Delete => admin.delete(&object).await,
            };
            let object = describe(&object);
            let Err(error) = written else { bail!("the write of {object} was accepted") };
            let Some(Refusal { message, .. }) = error.downcast_ref() else { return Err(error) };
            ensure!(message.contains(&wanted), "the write of {object} was refused, but not with {wanted:?}: {message}");
        }
        Ok(())
    }
}
