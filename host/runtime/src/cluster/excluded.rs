//! Objects that are left out by name, which no selector can do across namespaces.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use super::Key;

/// A key with an empty name stands for its whole namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Excluded(BTreeSet<Key>);

impl Excluded {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, key: &Key) -> bool {
        !self.is_empty() && (self.0.contains(key) || self.0.contains(&Key::new(key.namespace(), "")))
    }

    /// Those in this namespace, or in any. So a cache that could hold none of them is shared as usual.
    #[must_use]
    pub fn within(&self, namespace: Option<&str>) -> Self {
        self.0.iter().filter(|key| namespace.is_none() || key.namespace() == namespace).cloned().collect()
    }
}

impl FromIterator<Key> for Excluded {
    fn from_iter<Keys: IntoIterator<Item = Key>>(keys: Keys) -> Self {
        Self(keys.into_iter().collect())
    }
}

impl Display for Excluded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |key: &Key| match key.namespace() {
            Some(namespace) if key.name().is_empty() => format!("{namespace}/*"),
            _ => key.to_string(),
        };
        f.write_str(&self.0.iter().map(show).collect::<Vec<_>>().join(", "))
    }
}
