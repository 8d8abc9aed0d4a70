//! What every Kubernetes object has: a type and metadata.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::wit;

/// A Rust type that stands for one kind of object. It need only have the fields that the plugin uses.
///
/// Implement it with [`resource!`](crate::resource).
pub trait Resource {
    /// The kind, with its plural.
    fn resource_type() -> ResourceType;

    /// The object's metadata.
    fn meta(&self) -> Cow<'_, ObjectMeta>;

    /// The object's namespace and name.
    fn key(&self) -> Key {
        self.meta().key()
    }

    /// A reference that makes this object the controlling owner of another, which is then deleted with it.
    fn owner_reference(&self) -> OwnerReference {
        let Kind { api_version, kind } = Self::resource_type().kind;
        let meta = self.meta();
        OwnerReference {
            api_version: api_version.into(),
            kind: kind.into(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    /// Metadata for an object of this name, in this object's namespace and controlled by it.
    fn child_meta(&self, name: impl Into<String>) -> ObjectMeta {
        let namespace = self.meta().namespace.clone();
        ObjectMeta {
            name: name.into(),
            namespace,
            owner_references: vec![self.owner_reference()],
            ..Default::default()
        }
    }
}

/// Implements [`Resource`] for a struct with a `metadata: ObjectMeta` field.
///
/// ```
/// # use bulkhead_sdk::prelude::*;
/// #[derive(Deserialize)]
/// struct Deployment {
///     metadata: ObjectMeta,
/// }
/// resource!(Deployment, "apps/v1", "Deployment", "deployments");
/// ```
#[macro_export]
macro_rules! resource {
    ($type:ty, $api_version:expr, $kind:expr, $plural:expr) => {
        impl $crate::Resource for $type {
            fn resource_type() -> $crate::ResourceType {
                $crate::ResourceType { kind: $crate::Kind::new($api_version, $kind), plural: $plural.into() }
            }

            fn meta(&self) -> ::std::borrow::Cow<'_, $crate::ObjectMeta> {
                ::std::borrow::Cow::Borrowed(&self.metadata)
            }
        }

        $crate::__crd_source!($type);
    };
}

#[cfg(feature = "kube")]
#[doc(hidden)]
#[macro_export]
macro_rules! __crd_source {
    ($type:ty) => {
        impl $crate::CrdSource for $type {}
    };
}

#[cfg(not(feature = "kube"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __crd_source {
    ($type:ty) => {};
}

/// A type of object, as manifests spell it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    /// Such as `v1` or `apps/v1`.
    pub api_version: Cow<'static, str>,
    /// Such as `Deployment`.
    pub kind: Cow<'static, str>,
}

impl Kind {
    /// A kind in a version of an API group.
    pub fn new(api_version: impl Into<Cow<'static, str>>, kind: impl Into<Cow<'static, str>>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// With the group, since many have a `Cluster` or an `Ingress`.
    pub(crate) fn watch_name(&self) -> Cow<'static, str> {
        match self.group() {
            "" => self.kind.clone(),
            group => [&self.kind, ".", group].concat().into(),
        }
    }

    pub(crate) fn to_wit(&self) -> wit::types::Kind {
        wit::types::Kind { api_version: self.api_version.to_string(), kind: self.kind.to_string() }
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// A kind and the name that permissions know it by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    /// The kind.
    pub kind: Kind,
    /// Such as `deployments`.
    pub plural: Cow<'static, str>,
}

/// The name of an object, or of a unit of work in a controller's queue. It prints as `namespace/name` or `name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// None for a cluster-scoped object.
    pub namespace: Option<String>,
    /// The name.
    pub name: String,
}

impl Key {
    /// A name in a namespace.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), name: name.into() }
    }

    /// A name in no namespace.
    pub fn named(name: impl Into<String>) -> Self {
        Self { namespace: None, name: name.into() }
    }

    /// Another name in the same namespace.
    #[must_use]
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }

    pub(crate) fn to_wit(&self) -> wit::types::Key {
        wit::types::Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// An object's `metadata`. What is absent reads as empty, and what is empty is not written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are Kubernetes's own")]
pub struct ObjectMeta {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
    /// Empty, unless the watch or the request asks to keep them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed_fields: Vec<serde_json::Value>,
}

impl ObjectMeta {
    /// Metadata with only a namespace and a name.
    pub fn of(key: &Key) -> Self {
        Self { name: key.name.clone(), namespace: key.namespace.clone(), ..Self::default() }
    }

    /// The object's namespace and name.
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// The value of a label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// The value of an annotation.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    /// Whether the object has been deleted and waits only for its finalizers.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether the object has this finalizer.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
    }

    /// The reference to the object's controlling owner.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }
}

/// An item of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs, reason = "the fields are Kubernetes's own")]
pub struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerReference {
    /// The owner's API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }
}
