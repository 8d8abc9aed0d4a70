//! What a migration reads of a CRD, and the note in which it keeps its progress there.

use bulkhead_sdk::prelude::*;
use serde_json::{Map, Value};

pub const NOTE: &str = "installer.bulkhead.dev/migration";

/// Enough of a CRD, or of its manifest, to tell whether a migration is due.
#[derive(Deserialize)]
pub struct Outline {
    #[serde(default)]
    metadata: Annotated,
    spec: OutlineSpec,
}

#[derive(Default, Deserialize)]
struct Annotated {
    annotations: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct OutlineSpec {
    versions: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl Outline {
    pub fn versions(&self) -> Vec<&str> {
        self.spec.versions.iter().map(|version| &*version.name).collect()
    }

    pub fn has_note(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(NOTE))
    }
}

#[derive(Deserialize)]
pub struct Crd {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}
resource!(Crd, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");

#[derive(Deserialize)]
pub struct Spec {
    pub group: String,
    pub names: Names,
    pub versions: Vec<Version>,
}

#[derive(Deserialize)]
pub struct Names {
    pub kind: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    #[serde(default)]
    pub served: bool,
    #[serde(default)]
    pub storage: bool,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub stored_versions: Vec<String>,
}

/// It says nothing of another generation of the CRD.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Note {
    pub generation: Option<i64>,
    /// When the installer first saw this generation.
    pub since: Timestamp,
    /// The objects up to this `namespace/name` have been written again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rewritten_to: String,
}

impl Crd {
    pub fn note(&self) -> Option<Note> {
        let note: Note = serde_json::from_str(self.metadata.annotation(NOTE)?).ok()?;
        (note.generation == self.metadata.generation).then_some(note)
    }

    pub fn storage_version(&self) -> Option<&Version> {
        self.spec.versions.iter().find(|version| version.storage)
    }

    /// The kind in a served version among `kept`. The storage version is best, since it takes no conversion.
    pub fn served_kind(&self, kept: &[&str]) -> Option<Kind> {
        let mut versions = self.storage_version().into_iter().chain(&self.spec.versions);
        let version = versions.find(|version| version.served && kept.contains(&&*version.name))?;
        Some(Kind::new(format!("{}/{}", self.spec.group, version.name), self.spec.names.kind.clone()))
    }
}
