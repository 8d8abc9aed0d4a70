//! `delete`: asks for a deletion, and does not wait for finalizers.

use anyhow::Result;
use kube::api::PropagationPolicy;
use serde::Deserialize;
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Delete {
    objects: Vec<Value>,
    cascade: Option<Cascade>,
}

/// As in `kubectl delete --cascade`.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cascade {
    Background,
    Foreground,
    Orphan,
}

impl From<Cascade> for PropagationPolicy {
    fn from(cascade: Cascade) -> Self {
        match cascade {
            Cascade::Background => Self::Background,
            Cascade::Foreground => Self::Foreground,
            Cascade::Orphan => Self::Orphan,
        }
    }
}

impl Action for Delete {
    const ACTS: bool = true;
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        Ok(Self { objects: arguments.objects()?, cascade: arguments.option("cascade")? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        for object in stage.expand(&self.objects)? {
            stage.admin.delete_with(&object, self.cascade.map(Into::into)).await?;
        }
        Ok(())
    }
}
