//! One Rust type for objects of every kind.

use bulkhead_sdk::prelude::*;
use serde_json::{Map, Value};

/// Any object. Requests name their kind themselves, so the type's own, `Puppet`, counts only for owners.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Object {
    #[serde(skip_serializing_if = "Option::is_none")]
    api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Spec::is_empty")]
    pub spec: Spec,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}
resource!(Object, "test.bulkhead.dev/v1", "Puppet", "puppets");

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Value>,
    /// What `$value` stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Spec {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Object {
    /// A ConfigMap, unless it says otherwise.
    pub fn kind(&self) -> Kind {
        Kind::new(self.api_version.clone().unwrap_or("v1".into()), self.kind.clone().unwrap_or("ConfigMap".into()))
    }

    /// In the namespace of the running key, unless it says otherwise.
    pub fn placed(mut self, cx: &Context) -> Self {
        self.metadata.namespace = self.metadata.namespace.or_else(|| cx.key().namespace.clone());
        self
    }
}
