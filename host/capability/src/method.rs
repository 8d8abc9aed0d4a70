//! The ways to write an object.

use bulkhead_runtime::cluster::Verb;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    Create,
    Update,
    MergePatch,
    JsonPatch,
    StrategicPatch,
    Apply,
    Delete,
}

impl Method {
    pub(crate) fn verb(self) -> Verb {
        match self {
            Self::Create => Verb::Create,
            Self::Update => Verb::Update,
            Self::MergePatch | Self::JsonPatch | Self::StrategicPatch | Self::Apply => Verb::Patch,
            Self::Delete => Verb::Delete,
        }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Create | Self::Update | Self::Delete => "application/json",
            Self::MergePatch => "application/merge-patch+json",
            Self::JsonPatch => "application/json-patch+json",
            Self::StrategicPatch => "application/strategic-merge-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }
}
