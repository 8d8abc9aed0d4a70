//! The keys that a plugin has enqueued itself. No object names them, so nothing else says how long they matter.

use std::collections::{BTreeMap, HashMap};

use crate::cluster::Key;

/// A set of keys, in the order in which each was last enqueued.
#[derive(Default)]
pub(super) struct Enqueued {
    positions: HashMap<Key, u64>,
    keys: BTreeMap<u64, Key>,
}

impl Enqueued {
    pub fn insert(&mut self, key: &Key) {
        self.remove(key);
        let position = self.keys.last_key_value().map_or(0, |(last, _)| last + 1);
        self.positions.insert(key.clone(), position);
        self.keys.insert(position, key.clone());
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(position) = self.positions.remove(key) {
            self.keys.remove(&position);
        }
    }

    pub fn pop_oldest(&mut self) -> Option<Key> {
        let (_, key) = self.keys.pop_first()?;
        self.positions.remove(&key);
        Some(key)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.positions.contains_key(key)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.keys.values()
    }
}
