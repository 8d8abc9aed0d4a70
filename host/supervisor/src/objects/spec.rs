//! What a replica takes from one `Plugin` object.

use anyhow::{Context as _, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::policy::Policy;
use crate::Settings;
use crate::folder::check_name;
use bulkhead_runtime::cluster::Key;
use bulkhead_runtime::cluster::json::Members;

/// Each replica keeps a few copies of every spec, outside the memory budget.
const LARGEST_SPEC: usize = 64 << 10;

pub(crate) struct Spec {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    /// In RFC 3339, so that it orders as text.
    pub created: String,
    /// With the digest in their `source`, once that is known. Or else why they are refused.
    pub settings: Result<Settings, String>,
    /// Those of its bounds that are right, whatever else is wrong.
    pub bounds: Value,
    /// As the object spells it, if the settings are accepted.
    pub source: Option<String>,
    pub tag: Tag,
    /// The version that ran last, under the present bounds.
    pub last_good: Option<Settings>,
}

/// How far the writer of the status has come with resolving the source's tag.
#[derive(Clone, PartialEq)]
pub(crate) enum Tag {
    Pending,
    Failed(String),
    /// It is resolved, or there is none, or no replica writes a status.
    Settled,
}

/// The part of the status by which replicas agree on what to run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Agreed {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<Wanted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<LastGood>,
}

/// What the spec's `source` stands for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Wanted {
    pub source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Why there is no digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The settings that belong to a version. Its bounds are always those of the spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LastGood {
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pull_secret: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    config: Map<String, Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    paused: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
}

impl Spec {
    /// `agreed` is none if no replica writes a status, so that each resolves a tag for itself.
    pub(super) fn read(key: &Key, object: &Members<'_>, agreed: Option<&Agreed>, policy: &Policy) -> Self {
        let metadata = Members::of(object.get("metadata").unwrap_or_default());
        let document = parse(object.get("spec").unwrap_or("{}"));
        let spec = document.as_ref().unwrap_or(&Value::Null);
        let mut settings = match (check_name(key.name()), &document) {
            (Err(error), _) => Err(error.to_string()),
            (_, Err(error)) => Err(format!("spec: {error}")),
            (_, Ok(spec)) => policy.settings(spec).map_err(|error| format!("spec: {error:#}")),
        };
        let source = spec["source"].as_str().filter(|_| settings.is_ok()).map(str::to_owned);
        let tag = match (&mut settings, &source, agreed) {
            (Ok(settings), Some(source), Some(agreed)) => pin(settings, source, agreed.wanted.as_ref()),
            _ => Tag::Settled,
        };
        Self {
            name: key.name().into(),
            namespace: policy.namespace.clone(),
            uid: metadata.text("uid").unwrap_or_default().into(),
            generation: metadata.get("generation").and_then(|it| it.parse().ok()).unwrap_or_default(),
            created: metadata.text("creationTimestamp").unwrap_or_default().into(),
            settings,
            bounds: policy.bounds(spec),
            source,
            tag,
            last_good: agreed.and_then(|agreed| agreed.last_good.as_ref()?.under(spec, policy)),
        }
    }

    /// That of the version which it asks for, once that is known.
    pub fn digest(&self) -> Option<&str> {
        digest_of(self.settings.as_ref().ok()?)
    }
}

/// A write of the status is no change, and so causes no reload, unless it resolves the tag.
impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        self.uid == other.uid
            && self.generation == other.generation
            && self.tag == other.tag
            && self.digest() == other.digest()
    }
}

pub(super) fn digest_of(settings: &Settings) -> Option<&str> {
    settings.source.as_ref()?.reference()?.pinned_digest()
}

fn parse(spec: &str) -> Result<Value> {
    ensure!(spec.len() <= LARGEST_SPEC, "it is larger than {} KiB", LARGEST_SPEC >> 10);
    serde_json::from_str(spec).context("it is nested too deeply")
}

/// Gives the settings the digest that the status has for their source.
fn pin(settings: &mut Settings, source: &str, wanted: Option<&Wanted>) -> Tag {
    if digest_of(settings).is_some() {
        return Tag::Settled;
    }
    let Some(wanted) = wanted.filter(|wanted| wanted.source == source) else { return Tag::Pending };
    match wanted.digest.as_ref().and_then(|digest| format!("{}@{digest}", source.trim()).parse().ok()) {
        Some(pinned) => {
            settings.source = Some(pinned);
            Tag::Settled
        }
        None => wanted.error.clone().map_or(Tag::Pending, Tag::Failed),
    }
}

impl LastGood {
    pub(super) fn of(settings: &Settings) -> Self {
        Self {
            source: settings.source.as_ref().map(ToString::to_string).unwrap_or_default(),
            pull_secret: settings.pull_secret.clone(),
            config: settings.config.clone(),
            paused: settings.paused,
            dry_run: settings.dry_run,
        }
    }

    /// None if anything else in the spec is wrong, since its bounds are then in doubt.
    fn under(&self, spec: &Value, policy: &Policy) -> Option<Settings> {
        let mut spec = spec.as_object()?.clone();
        spec.insert("source".into(), json!(self.source));
        spec.insert("pullSecret".into(), json!(self.pull_secret));
        spec.insert("config".into(), json!(self.config));
        let settings = policy.settings(&spec.into()).ok()?;
        Some(Settings { paused: settings.paused || self.paused, dry_run: settings.dry_run || self.dry_run, ..settings })
    }
}
