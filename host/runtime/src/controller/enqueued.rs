//! The keys that a plugin has enqueued itself. No object names them, so nothing else says how long they matter.

use std::collections::{BTreeMap, HashMap};

use crate::cluster::Key;

/// A set of keys, in the order in which each was last enqueued.
#[derive(Default)]
pub(super) struct Enqueued {
    positions: HashMap<Key, u64>,
    keys: BTreeMap<u64, Key>,
    key_bytes: usize,
}

impl Enqueued {
    pub fn insert(&mut self, key: &Key) {
        self.remove(key);
        let position = self.keys.last_key_value().map_or(0, |(last, _)| last + 1);
        self.positions.insert(key.clone(), position);
        self.keys.insert(position, key.clone());
        self.key_bytes += key.size();
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(position) = self.positions.remove(key) {
            self.keys.remove(&position);
            self.key_bytes -= key.size();
        }
    }

    pub fn pop_oldest(&mut self) -> Option<Key> {
        let key = self.keys.first_key_value()?.1.clone();
        self.remove(&key);
        Some(key)
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.positions.contains_key(key)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        self.key_bytes + (self.positions.capacity() + 2 * self.keys.len()) * size_of::<(Key, u64)>()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Key> {
        self.keys.values()
    }
}
