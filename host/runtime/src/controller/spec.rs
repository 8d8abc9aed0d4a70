//! A controller as its plugin declares it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use crate::cluster::{
    CacheSpec, Content, Error, FieldPath, FieldSelector, FieldTree, Key, Kind, LabelSelector, Resource, Shape,
};

const MOST_NAMESPACES: usize = 64;
const MOST_INDEXES: usize = 16;
const MOST_KEY_SOURCES: usize = 16;
const MOST_FIELDS: usize = 256;
const LONGEST_PATH: usize = 32;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerSpec {
    pub name: String,
    pub concurrency: u32,
    pub every_replica: bool,
    /// What a key reads or writes has no bearing on when it runs.
    pub explicit_triggers: bool,
    pub receives_events: bool,
    pub keys: Vec<Key>,
    pub watches: Vec<WatchSpec>,
    /// In each other cluster that it opens.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remote_watches: Vec<WatchSpec>,
}

impl ControllerSpec {
    pub fn new(name: String) -> Self {
        Self {
            name,
            concurrency: 4,
            every_replica: false,
            explicit_triggers: false,
            receives_events: false,
            keys: Vec::new(),
            watches: Vec::new(),
            remote_watches: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WatchSpec {
    pub name: String,
    #[serde(flatten)]
    pub kind: Kind,
    /// All, if empty.
    pub namespaces: Vec<String>,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub shape: ShapeSpec,
    pub managed_fields: bool,
    pub optional: bool,
    pub indexes: Vec<(String, FieldPath)>,
    /// Left out unless set, so that it equals the same watch in an older recording.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub computed_indexes: Vec<String>,
    pub key_sources: Vec<KeySource>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ShapeSpec {
    Whole,
    Metadata,
    Fields(Vec<FieldPath>),
}

/// How an object names a key.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum KeySource {
    Object,
    Owner { owner: Kind, controller_only: bool },
    Annotation(String),
    Label { label: String, namespaced: bool },
}

impl KeySource {
    fn path(&self) -> FieldPath {
        let path: &[&str] = match self {
            Self::Object => &["metadata", "name"],
            Self::Owner { .. } => &["metadata", "ownerReferences"],
            Self::Annotation(annotation) => &["metadata", "annotations", annotation],
            Self::Label { label, .. } => &["metadata", "labels", label],
        };
        path.iter().map(|key| (*key).into()).collect()
    }
}

impl WatchSpec {
    pub fn new(name: String, kind: Kind) -> Self {
        Self {
            name,
            kind,
            namespaces: Vec::new(),
            labels: LabelSelector::default(),
            fields: FieldSelector::default(),
            shape: ShapeSpec::Whole,
            managed_fields: false,
            optional: false,
            indexes: Vec::new(),
            computed_indexes: Vec::new(),
            key_sources: Vec::new(),
        }
    }

    /// How many watches it is to the API server, at most.
    pub fn count(&self) -> usize {
        self.namespaces.len().max(1)
    }

    /// The caches that it reads: one for each namespace, in order.
    pub fn cache_specs(&self, resource: &Arc<Resource>) -> Vec<CacheSpec> {
        let named = self.namespaces.iter().filter(|_| resource.namespaced).cloned().map(Some);
        let mut namespaces: BTreeSet<_> = named.collect();
        if namespaces.is_empty() {
            namespaces.insert(None);
        }
        let spec = |namespace| {
            let labels = self.labels.clone();
            let fields = self.fields.clone();
            let shape = self.cache_shape();
            CacheSpec { resource: resource.clone(), namespace, labels, fields, shape, excluded: Default::default() }
        };
        namespaces.into_iter().map(spec).collect()
    }

    /// What the cache must keep for this watch, its indexes and its key sources.
    fn cache_shape(&self) -> Shape {
        let content = match &self.shape {
            ShapeSpec::Whole => Content::Whole,
            ShapeSpec::Metadata => Content::Metadata,
            ShapeSpec::Fields(named) => {
                let needed = self.index_paths().chain(self.key_sources.iter().map(KeySource::path));
                Content::Fields(FieldTree::new(named.iter().cloned().chain(needed)))
            }
        };
        Shape { content, managed_fields: self.managed_fields }
    }

    pub(super) fn index_paths(&self) -> impl Iterator<Item = FieldPath> {
        self.indexes.iter().map(|(_, path)| path.clone())
    }

    /// Those by a field come first.
    pub(super) fn index_names(&self) -> impl Iterator<Item = &String> {
        self.indexes.iter().map(|(name, _)| name).chain(&self.computed_indexes)
    }

    pub(super) fn index_position(&self, name: &str) -> Result<usize, Error> {
        let missing = || Error::bad_request(format_args!("watch {:?} has no index {name:?}", self.name));
        self.index_names().position(|declared| declared == name).ok_or_else(missing)
    }

    pub fn check(&self) -> Result<(), Error> {
        self.check_parts().map_err(|error| Error::bad_request(format_args!("watch {:?}: {error}", self.name)))
    }

    fn check_parts(&self) -> Result<(), Error> {
        self.kind.check().and(self.labels.check()).and(self.fields.check())?;
        let named = if let ShapeSpec::Fields(named) = &self.shape { &named[..] } else { &[] };
        let names = self.index_names().chain(&self.namespaces).chain([&self.name]);
        for (what, count, most) in [
            ("bytes in a name", names.map(String::len).max().unwrap_or(0), 512),
            ("namespaces", self.namespaces.len(), MOST_NAMESPACES),
            ("indexes", self.index_names().count(), MOST_INDEXES),
            ("key sources", self.key_sources.len(), MOST_KEY_SOURCES),
            ("named fields", named.len(), MOST_FIELDS),
        ] {
            if count > most {
                return Err(Error::bad_request(format_args!("it has {count} {what}, and the limit is {most}")));
            }
        }
        let unreasonable = |path: &FieldPath| !(1..=LONGEST_PATH).contains(&path.len()) || path.concat().len() > 1024;
        if named.iter().cloned().chain(self.index_paths()).any(|path| unreasonable(&path)) {
            return Err(Error::bad_request(format_args!(
                "a field path needs 1 to {LONGEST_PATH} keys, of 1024 bytes in all"
            )));
        }
        if self.namespaces.iter().any(String::is_empty) {
            return Err(Error::bad_request("a namespace is empty"));
        }
        let mut seen = BTreeSet::new();
        if let Some(name) = self.index_names().find(|name| !seen.insert(*name)) {
            return Err(Error::bad_request(format_args!("it has two indexes named {name:?}")));
        }
        let shape = self.cache_shape();
        for (name, path) in &self.indexes {
            if !shape.keeps(path) {
                return Err(Error::bad_request(format_args!(
                    "the index {name:?} is outside the metadata that it keeps"
                )));
            }
        }
        self.key_sources.iter().try_for_each(|source| match source {
            KeySource::Owner { owner, .. } => owner.check(),
            _ => Ok(()),
        })
    }
}
