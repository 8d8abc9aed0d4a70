//! `quiet`: once the plugins have settled, no write happens.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::activity::Calm;
use crate::scenario::journal::{Server, Write, listed};
use crate::scenario::pattern;
use crate::scenario::stage::Stage;
use bulkhead_control_plane::describe;

pub struct Quiet {
    /// None for all writes.
    patterns: Option<Vec<Value>>,
    duration: Duration,
}

/// An object that fits a pattern, at one version.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Watched {
    description: String,
    version: String,
    /// How the path of its collection ends.
    plural: String,
    namespace: String,
    name: String,
}

impl Action for Quiet {
    const HAS_OBJECTS: bool = true;

    fn parse(arguments: &mut Arguments) -> Result<Self> {
        let patterns = arguments.has_value().then(|| arguments.patterns()).transpose()?;
        Ok(Self { patterns, duration: arguments.duration()? })
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        if !stage.is_checking() {
            return stage.pause().await;
        }
        stage.settle(Calm::STEADY).await?;
        let position = stage.journal.position();
        let before = self.watched(stage).await?;
        stage.sleep(self.duration).await?;
        let after = self.watched(stage).await?;

        let mut writes = stage.journal.writes_since(position);
        let is_everywhere = self.patterns.is_none() && stage.server == Server::Home;
        writes.retain(|write| is_everywhere || write.server == stage.server);
        writes.retain(|write| self.patterns.is_none() || after.iter().any(|object| object.is_addressed_by(write)));
        ensure!(writes.is_empty(), "within {:?}, there were writes:{}", self.duration, listed(&writes));
        match before.symmetric_difference(&after).next() {
            Some(object) => bail!("within {:?}, {} was written", self.duration, object.description),
            None => Ok(()),
        }
    }
}

impl Quiet {
    async fn watched(&self, stage: &Stage<'_>) -> Result<BTreeSet<Watched>> {
        let mut watched = BTreeSet::new();
        for pattern in stage.expand(self.patterns.as_deref().unwrap_or_default())? {
            let api = stage.admin.api(&pattern).await?;
            let plural = api.resource_url().rsplit('/').next().unwrap_or_default();
            for object in pattern::fitting(&pattern, &stage.candidates(&pattern).await?) {
                let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
                watched.insert(Watched {
                    description: describe(object),
                    version: text("resourceVersion"),
                    plural: format!("/{plural}"),
                    namespace: text("namespace"),
                    name: text("name"),
                });
            }
        }
        Ok(watched)
    }
}

impl Watched {
    /// A write that changes nothing leaves the version as it is.
    fn is_addressed_by(&self, write: &Write) -> bool {
        let is_of_kind = write.collection.as_ref().is_some_and(|collection| collection.path.ends_with(&self.plural));
        is_of_kind && write.namespace == self.namespace && write.name == self.name
    }
}
