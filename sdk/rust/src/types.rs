//! The few built-in kinds that most plugins meet, and stand-ins for any other.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{ObjectMeta, Resource, ResourceType, resource};

/// A `v1` ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are Kubernetes's own")]
pub struct ConfigMap {
    pub metadata: ObjectMeta,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub binary_data: BTreeMap<String, Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immutable: Option<bool>,
}
resource!(ConfigMap, "v1", "ConfigMap", "configmaps");

/// A `v1` Secret. Printing it with `{:?}` shows no data.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "the fields are Kubernetes's own")]
pub struct Secret {
    pub metadata: ObjectMeta,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<String, Bytes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immutable: Option<bool>,
}
resource!(Secret, "v1", "Secret", "secrets");

impl fmt::Debug for Secret {
    // Annotations are left out too: kubectl keeps a copy of the data in one.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("key", &self.metadata.key()).field("data", &self.data).finish_non_exhaustive()
    }
}

/// Bytes that are base64 in JSON. Printing them with `{:?}` shows only their length.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

impl<T: Into<Vec<u8>>> From<T> for Bytes {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The API server writes an empty value as null if it was stored as one.
        let text = Option::<String>::deserialize(deserializer)?.unwrap_or_default();
        STANDARD.decode(text).map(Self).map_err(|_| de::Error::custom("expected base64"))
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    // The format `byte` would refuse empty text.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"})
    }
}

/// Only the metadata of a `T`: what to read from a watch of [`metadata_only`](crate::Watch::metadata_only) shape.
///
/// A [query](crate::Cache::query) for it passes only metadata into the plugin, whatever the watch keeps.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Metadata<T> {
    /// The object's metadata.
    pub metadata: ObjectMeta,
    #[serde(skip)]
    kind: PhantomData<T>,
}

impl<T> From<ObjectMeta> for Metadata<T> {
    fn from(metadata: ObjectMeta) -> Self {
        Self { metadata, kind: PhantomData }
    }
}

impl<T: Resource> Resource for Metadata<T> {
    fn resource_type() -> ResourceType {
        T::resource_type()
    }

    fn meta(&self) -> Cow<'_, ObjectMeta> {
        Cow::Borrowed(&self.metadata)
    }
}

/// An object of a kind that is known only at run time: see [`Context::dynamic`](crate::Context::dynamic).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Dynamic {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: ObjectMeta,
    /// Everything else, such as `spec` and `status`.
    #[serde(flatten)]
    pub content: serde_json::Map<String, serde_json::Value>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_decodes_its_data_and_never_prints_it() {
        let json = r#"{"metadata":{"name":"a","annotations":{"copy":"hunter2"}},"data":{"k":"aHVudGVyMg=="}}"#;
        let secret: Secret = serde_json::from_str(json).unwrap();
        assert_eq!(secret.data["k"].0, b"hunter2");
        assert!(!format!("{secret:?}").contains("hunter2"));
        assert_eq!(serde_json::to_string(&secret).unwrap(), json);
    }
}
