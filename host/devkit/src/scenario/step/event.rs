//! `event`: waits until a Kubernetes Event has been emitted.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Event {
    pattern: Value,
}

impl Action for Event {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let mut pattern = match arguments.value()? {
            Value::String(reason) if !reason.is_empty() => json!({"reason": reason}),
            Value::Object(fields) if !fields.is_empty() => Value::Object(fields),
            _ => bail!("`event` needs a reason, or fields such as `reason`, `type`, `message` and `involvedObject`"),
        };
        if pattern.get("kind").is_some_and(|kind| kind != "Event") {
            bail!("`event` takes the fields of an Event: name its object under `involvedObject`");
        }
        pattern["apiVersion"] = "v1".into();
        pattern["kind"] = "Event".into();
        Ok(Self { pattern })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        let pattern = stage.variables.expand(&self.pattern)?;
        stage.wait_unless_lost(async |stage| stage.find(&pattern).await.map(drop)).await
    }
}
