//! What `ensure` needs to know of an object that exists.

use bulkhead_runtime::cluster::json::{self, Members};
use bulkhead_runtime::cluster::{Mark, Object};

use super::intent::OwnerReference;

pub(super) struct Existing {
    pub uid: String,
    pub version: String,
    pub is_deleting: bool,
    pub owners: Vec<OwnerReference>,
    /// That of the call's own field manager.
    pub mark: Option<Mark>,
    /// The names of all annotations of `ensure`, in any form.
    pub annotations: Vec<String>,
    /// Empty if it is known from a cache.
    pub managed_fields: Vec<Entry>,
}

/// An item of `managedFields`.
pub(super) struct Entry {
    pub manager: String,
    pub is_apply: bool,
    pub is_of_status: bool,
    pub json: String,
}

impl Existing {
    pub fn read(metadata: &Members<'_>, id: u32) -> Self {
        let annotations = Members::of(metadata.get("annotations").unwrap_or_default());
        let annotations = annotations.iter().map(|(name, _)| name).filter(|name| name.starts_with(Mark::PREFIX));
        let entries = metadata.get("managedFields").and_then(json::items).into_iter().flatten();
        Self {
            uid: metadata.text("uid").unwrap_or_default().into(),
            version: metadata.text("resourceVersion").unwrap_or_default().into(),
            is_deleting: metadata.text("deletionTimestamp").is_some(),
            owners: owners(metadata),
            mark: Mark::find(metadata, id),
            annotations: annotations.map(Into::into).collect(),
            managed_fields: entries.map(Entry::read).collect(),
        }
    }

    pub fn cached(object: &Object, mark: Mark) -> Self {
        let metadata = object.metadata();
        let metadata = Members::of(&metadata);
        Self {
            uid: metadata.text("uid").unwrap_or_default().into(),
            version: object.resource_version(),
            is_deleting: object.is_deleting(),
            owners: owners(&metadata),
            mark: Some(mark),
            annotations: Vec::new(),
            managed_fields: Vec::new(),
        }
    }

    /// Whether there may be fields to take over, which another `ensure` never gives up.
    ///
    /// With no entries at all, the server gives the fields to a manager of its own at the first apply.
    pub fn has_other_managers(&self, manager: &str) -> bool {
        let is_other = |entry: &Entry| {
            !(entry.is_of_status || entry.applied(Mark::PREFIX) || (entry.is_apply && entry.manager == manager))
        };
        self.managed_fields.is_empty() || self.managed_fields.iter().any(is_other)
    }
}

fn owners(metadata: &Members<'_>) -> Vec<OwnerReference> {
    metadata.get("ownerReferences").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl Entry {
    fn read(json: &str) -> Self {
        let entry = Members::of(json);
        Self {
            manager: entry.text("manager").unwrap_or_default().into(),
            is_apply: entry.text("operation").is_some_and(|operation| operation == "Apply"),
            is_of_status: entry.text("subresource").is_some_and(|subresource| subresource == "status"),
            json: json.into(),
        }
    }

    /// Whether it is an apply that owns an annotation whose name begins so.
    pub fn applied(&self, annotation: &str) -> bool {
        self.is_apply && self.json.contains(&format!("\"f:{annotation}"))
    }
}
