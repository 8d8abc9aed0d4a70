//! An object as the API server sends it, split once into what the host looks at.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::json::{Members, Text};
use super::{Error, Key};

#[derive(Debug, Default)]
pub struct Parts<'a> {
    pub metadata: Members<'a>,
    /// All else but `apiVersion` and `kind`.
    pub content: Members<'a>,
}

impl<'a> Parts<'a> {
    pub fn parse(json: &'a str) -> Result<Self, Error> {
        serde_json::from_str(json).map_err(|_| Error::unreadable("an object"))
    }

    pub fn key(&self) -> Result<Key, Error> {
        let name = self.metadata.text("name").ok_or_else(|| Error::unreadable("an object"))?;
        Ok(Key::new(self.metadata.text("namespace").as_deref(), &name))
    }

    pub fn resource_version(&self) -> Option<Cow<'a, str>> {
        self.metadata.text("resourceVersion")
    }

    /// The resource version, or 0 if it is no number.
    pub fn version(&self) -> u64 {
        self.resource_version().map_or(0, |version| version_number(&version))
    }
}

/// Resource versions can be compared where they are numbers, as they are in any server backed by etcd.
pub fn version_number(version: &str) -> u64 {
    version.parse().ok().filter(|_| !version.starts_with(['0', '+'])).unwrap_or(0)
}

impl<'de: 'a, 'a> Deserialize<'de> for Parts<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Split;
        impl<'de> Visitor<'de> for Split {
            type Value = Parts<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut parts = Parts::default();
                while let Some(Text(name)) = map.next_key()? {
                    match &*name {
                        "metadata" => parts.metadata = map.next_value()?,
                        "apiVersion" | "kind" => drop(map.next_value::<&RawValue>()?),
                        _ => parts.content.push(name, map.next_value::<&RawValue>()?.get()),
                    }
                }
                Ok(parts)
            }
        }
        deserializer.deserialize_map(Split)
    }
}
