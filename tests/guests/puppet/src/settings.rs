//! The controllers and watches that the settings ask for.

use std::collections::BTreeMap;

use bulkhead_sdk::prelude::*;
use serde_json::Value;

use crate::object::Object;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Confines all watches and permissions.
    pub namespace: Option<String>,
    pub controllers: Vec<Script>,
    /// Requests HTTP.
    #[serde(default)]
    pub http: bool,
    /// What it requests in other clusters, if it opens any.
    pub remote: Option<Remote>,
    /// Means nothing, so changing it only reloads the plugin.
    #[serde(default, rename = "revision")]
    _revision: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remote {
    /// Confines its watches and permissions there.
    pub namespace: String,
    /// It requests every verb on these, in any group.
    pub resources: Vec<String>,
}

/// One controller.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Script {
    pub name: String,
    pub concurrency: u32,
    pub every_replica: bool,
    /// Fixed keys, in the plugin's namespace.
    pub keys: Vec<String>,
    pub watches: Vec<Watched>,
    pub remote_watches: Vec<Watched>,
    /// What each run does first.
    pub steps: Vec<Value>,
    /// What a run does instead if its key is not in the primary watch.
    pub when_gone: Vec<Value>,
    /// Runs are not logged.
    pub quiet: bool,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            name: "main".into(),
            concurrency: 4,
            every_replica: false,
            keys: Vec::new(),
            watches: Vec::new(),
            remote_watches: Vec::new(),
            steps: Default::default(),
            when_gone: Default::default(),
            quiet: Default::default(),
        }
    }
}

impl Script {
    pub fn primary(&self) -> Option<&Watched> {
        self.watches.iter().find(|watch| watch.key_by == Some(KeyBy::Object))
    }
}

/// A watch.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Watched {
    /// The default is its kind.
    name: Option<String>,
    /// The default is `v1`.
    api_version: Option<String>,
    pub kind: String,
    key_by: Option<KeyBy>,
    labels: BTreeMap<String, String>,
    optional: bool,
    metadata_only: bool,
    /// The only fields that it holds.
    keep: Vec<String>,
    /// The field path of its one index, which is named `index`.
    index: Option<String>,
    /// It only shows the clusters of this namespace.
    clusters_in: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum KeyBy {
    /// This is the primary watch.
    Object,
    /// The Puppet that controls the object.
    Owner,
    /// The owner at home of an object in another cluster.
    HomeOwner,
}

impl Watched {
    pub fn kind(&self) -> Kind {
        Kind::new(self.api_version.clone().unwrap_or("v1".into()), self.kind.clone())
    }

    pub fn declare(&self) -> Watch {
        let labels = self.labels.iter().fold(Selector::new(), |all, (label, value)| all.is(label, value));
        let of_kind = || Watch::dynamic(self.name.as_ref().unwrap_or(&self.kind), self.kind());
        let watch = self.clusters_in.as_deref().map_or_else(of_kind, Watch::clusters).labels(labels);
        let watch = self.index.iter().fold(watch, |watch, path| watch.index("index", path));
        let watch = if self.optional { watch.optional() } else { watch };
        let watch = if self.metadata_only { watch.metadata_only() } else { watch };
        let watch = if self.keep.is_empty() { watch } else { watch.keep(self.keep.iter().map(String::as_str)) };
        match self.key_by {
            Some(KeyBy::Object) => watch.key_by_object(),
            Some(KeyBy::Owner) => watch.key_by_controller::<Object>(),
            Some(KeyBy::HomeOwner) => watch.key_by_annotation("bulkhead.dev/owner"),
            None => watch,
        }
    }
}
