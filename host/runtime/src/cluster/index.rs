//! Finds a cache's objects by the value of a field.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{FieldPath, Key, Object};

pub(super) struct Index {
    pub path: FieldPath,
    /// How many subscriptions use it.
    pub users: usize,
    entries: BTreeSet<(Box<str>, Key)>,
}

impl Index {
    pub fn new(path: FieldPath, objects: &BTreeMap<Key, Arc<Object>>) -> Self {
        let mut index = Self { path, users: 1, entries: BTreeSet::new() };
        objects.iter().for_each(|(key, object)| index.update(key, None, Some(object)));
        index
    }

    pub fn update(&mut self, key: &Key, old: Option<&Object>, new: Option<&Object>) {
        for value in old.iter().flat_map(|old| old.values(&self.path)) {
            self.entries.remove(&(value.into(), key.clone()));
        }
        let values = new.iter().flat_map(|new| new.values(&self.path));
        self.entries.extend(values.map(|value| (value.into(), key.clone())));
    }

    /// In order.
    pub fn keys<'a>(&'a self, value: &'a str) -> impl Iterator<Item = &'a Key> {
        let from = self.entries.range((Box::from(value), Key::new(None, ""))..);
        from.take_while(move |(found, _)| **found == *value).map(|(_, key)| key)
    }
}
