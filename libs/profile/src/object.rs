use std::fmt;

use serde_json::Value;

/// What makes two manifests the same object. The API version is not part of it.
///
/// It displays as `<Kind> <name>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// The API group; empty for the core group.
    pub group: String,
    /// The kind.
    pub kind: String,
    /// The namespace as written; empty if there is none.
    pub namespace: String,
    /// The name.
    pub name: String,
}

/// Why a document is not a Kubernetes object. The caller says which document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ObjectIdError {
    /// It is a list or a scalar.
    #[error("expected a mapping with `apiVersion`, `kind` and `metadata.name`")]
    NotAMapping,
    /// This field is absent or empty.
    #[error("`{0}` is missing")]
    Missing(&'static str),
    /// This field has another type.
    #[error("`{0}` must be a string")]
    NotAString(&'static str),
}

impl ObjectId {
    /// The identity of an object of `api_version`, such as `apps/v1` or `v1`.
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// The identity of a manifest. Success also means that the manifest and its `metadata` are mappings.
    pub fn of(manifest: &Value) -> Result<Self, ObjectIdError> {
        if !manifest.is_object() {
            return Err(ObjectIdError::NotAMapping);
        }
        let optional = |path: &'static str| match path.split('.').fold(manifest, |value, key| &value[key]) {
            Value::Null => Ok(""),
            value => value.as_str().ok_or(ObjectIdError::NotAString(path)),
        };
        let required = |path| match optional(path)? {
            "" => Err(ObjectIdError::Missing(path)),
            text => Ok(text),
        };
        let namespace = optional("metadata.namespace")?;
        Ok(Self::new(required("apiVersion")?, required("kind")?, namespace, required("metadata.name")?))
    }

    /// Whether the object is of this kind in this API group.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Result<ObjectId, ObjectIdError> {
        ObjectId::of(&bulkhead_yaml::document(text).unwrap())
    }

    #[test]
    fn the_group_counts_and_the_version_does_not() {
        let of = |api_version| id(&format!("{{apiVersion: {api_version}, kind: K, metadata: {{name: a}}}}")).unwrap();
        assert_eq!(of("apps/v1"), of("apps/v2"));
        assert!(of("v1").is("", "K") && !of("apps/v1").is("", "K"));
    }

    #[test]
    fn a_missing_or_mistyped_field_is_named() {
        use ObjectIdError::*;
        assert_eq!(id("[a]"), Err(NotAMapping));
        assert_eq!(id("{kind: K, metadata: {name: a}}"), Err(Missing("apiVersion")));
        assert_eq!(id("{apiVersion: v1, kind: '', metadata: {name: a}}"), Err(Missing("kind")));
        assert_eq!(id("{apiVersion: v1, kind: K, metadata: a}"), Err(Missing("metadata.name")));
        assert_eq!(id("{apiVersion: v1, kind: K, metadata: {name: 1}}"), Err(NotAString("metadata.name")));
    }
}
