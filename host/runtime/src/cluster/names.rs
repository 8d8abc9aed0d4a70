//! How kinds and objects are named.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use serde::{Serialize, Serializer};

/// A type of object, as manifests spell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
}

impl Kind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        Self::group_of(&self.api_version)
    }

    pub fn group_of(api_version: &str) -> &str {
        api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// A kind as the API server serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub kind: Kind,
    pub plural: String,
    pub namespaced: bool,
}

impl Resource {
    pub fn new(api_version: &str, kind: &str, plural: &str, namespaced: bool) -> Self {
        Self { kind: Kind::new(api_version, kind), plural: plural.into(), namespaced }
    }

    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false)
    }

    pub fn events() -> Self {
        Self::new("v1", "Event", "events", true)
    }

    /// Whether both are the same objects, in whatever version.
    pub fn same_objects(&self, other: &Self) -> bool {
        self.plural == other.plural && self.kind.group() == other.kind.group()
    }

    pub fn is_secrets(&self) -> bool {
        self.plural == "secrets" && self.kind.group().is_empty()
    }

    /// The key that the object has in a cache: a cluster-scoped one has no namespace, whatever was given.
    pub fn scoped(&self, key: &Key) -> Key {
        if self.namespaced || key.namespace().is_none() { key.clone() } else { Key::new(None, key.name()) }
    }
}

/// As `kubectl` spells it: `secrets`, `deployments.apps`.
impl Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind.group() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// The name of an object or of a unit of work. Keys order by namespace and then by name, and clones share their text.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// Sorts before any character of a namespace.
    const SEPARATOR: &str = "\0";

    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or_default(), Self::SEPARATOR, name].concat().into())
    }

    /// Reads `namespace/name` or `name`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [name] if !name.is_empty() => Some(Self::new(None, name)),
            [namespace, name] if !namespace.is_empty() && !name.is_empty() => Some(Self::new(Some(namespace), name)),
            _ => None,
        }
        .filter(Self::is_reasonable)
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// The bytes of its text.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Whether it is short enough to queue. No object's name comes near.
    pub fn is_reasonable(&self) -> bool {
        self.0.len() <= 1024
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('\0').unwrap_or(("", &self.0))
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            ("", name) => f.write_str(name),
            (namespace, name) => write!(f, "{namespace}/{name}"),
        }
    }
}

impl Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Debug::fmt(&self.to_string(), f)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_order_by_namespace_first() {
        assert!(Key::new(Some("a"), "z") < Key::new(Some("a-b"), "a"));
    }

    #[test]
    fn only_one_or_two_whole_parts_are_a_key() {
        assert_eq!(Key::parse("a/b"), Some(Key::new(Some("a"), "b")));
        assert_eq!(Key::parse("b"), Some(Key::new(None, "b")));
        for text in ["", "/b", "a/", "a/b/c"] {
            assert_eq!(Key::parse(text), None, "{text}");
        }
    }
}
