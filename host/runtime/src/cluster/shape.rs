//! How much of each object a cache keeps.

use std::collections::BTreeMap;

use super::json::{self, Members, ObjectWriter};

/// kubectl keeps a copy of the whole object here, a Secret's data included.
pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The keys that lead to a field.
pub type FieldPath = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub content: Content,
    pub managed_fields: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Content {
    #[default]
    Whole,
    Metadata,
    Fields(FieldTree),
}

impl Shape {
    /// Whether the server need only send metadata.
    pub fn is_metadata_only(&self) -> bool {
        match &self.content {
            Content::Whole => false,
            Content::Metadata => true,
            Content::Fields(tree) => tree.children.keys().all(|field| field == "metadata"),
        }
    }

    /// Whether it keeps nothing but an object's identity and these fields of its metadata.
    pub fn keeps_only_metadata(&self, fields: &[&str]) -> bool {
        let Content::Fields(tree) = &self.content else { return false };
        let allowed = FieldTree::new(fields.iter().map(|field| vec!["metadata".into(), (*field).into()]));
        tree.is_within(&allowed) && !tree.names_last_applied
    }

    pub(super) fn keeps_last_applied(&self) -> bool {
        match &self.content {
            Content::Whole => true,
            Content::Metadata => false,
            Content::Fields(tree) => tree.names_last_applied,
        }
    }

    /// Whether objects of this shape have the field, if the server's have.
    pub fn keeps(&self, path: &[impl AsRef<str>]) -> bool {
        match &self.content {
            Content::Whole => true,
            Content::Metadata => path.first().is_some_and(|field| field.as_ref() == "metadata"),
            Content::Fields(tree) => tree.keeps(path),
        }
    }
}

/// A set of fields. One with no children stands for all that is below it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldTree {
    children: BTreeMap<String, FieldTree>,
    /// At the root: a path has named [`LAST_APPLIED`] itself, and not only what it is in.
    names_last_applied: bool,
}

impl FieldTree {
    /// These fields and an object's identity.
    pub fn new(paths: impl IntoIterator<Item = FieldPath>) -> Self {
        let mut tree = Self::leaf();
        let identity = ["name", "namespace", "uid"].map(|field| vec!["metadata".to_owned(), field.to_owned()]);
        for path in identity.into_iter().chain(paths) {
            tree.names_last_applied |= path == ["metadata", "annotations", LAST_APPLIED];
            tree.insert(&path);
        }
        tree
    }

    fn leaf() -> Self {
        Self { children: BTreeMap::new(), names_last_applied: false }
    }

    fn insert(&mut self, path: &[String]) {
        let Some((field, rest)) = path.split_first() else { return self.children.clear() };
        if !self.children.get(field).is_some_and(Self::is_leaf) {
            self.children.entry(field.clone()).or_insert_with(Self::leaf).insert(rest);
        }
    }

    fn is_leaf(&self) -> bool {
        self.children.is_empty()
    }

    fn is_within(&self, other: &Self) -> bool {
        let has =
            |(field, below): (&String, &Self)| other.children.get(field).is_some_and(|other| below.is_within(other));
        other.is_leaf() || (!self.is_leaf() && self.children.iter().all(has))
    }

    pub(super) fn child(&self, field: &str) -> Option<&Self> {
        if self.is_leaf() { Some(self) } else { self.children.get(field) }
    }

    fn keeps(&self, path: &[impl AsRef<str>]) -> bool {
        path.iter().try_fold(self, |tree, field| tree.child(field.as_ref())).is_some_and(Self::is_leaf)
    }

    /// The part of `json` that the tree names, if there is any. A list keeps its length.
    pub(super) fn project(&self, json: &str) -> Option<String> {
        if self.is_leaf() {
            return Some(json.into());
        }
        let Some(items) = json::items(json) else { return self.project_object(json) };
        let items: Vec<_> = items.map(|item| self.project_object(item).unwrap_or_else(|| "{}".into())).collect();
        Some(format!("[{}]", items.join(",")))
    }

    fn project_object(&self, json: &str) -> Option<String> {
        let members = Members::of(json);
        let mut kept = ObjectWriter::with_capacity(64);
        for (field, below) in &self.children {
            if let Some(value) = members.get(field).and_then(|value| below.project(value)) {
                kept.member(field, &value);
            }
        }
        (!kept.is_empty()).then(|| kept.finish())
    }
}
