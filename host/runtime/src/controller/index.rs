//! Finds a cache's keys by the value of a field.

use std::collections::BTreeSet;

use crate::cluster::{Change, FieldPath, Key, Object};

/// Roughly what an entry takes besides its value.
const ENTRY_BYTES: usize = 96;

pub(super) struct Index {
    pub path: FieldPath,
    pub bytes: usize,
    entries: BTreeSet<(Box<str>, Key)>,
}

impl Index {
    pub fn new(path: FieldPath) -> Self {
        Self { path, bytes: 0, entries: BTreeSet::new() }
    }

    /// Returns the object's values from before and after the change. Doing it twice does no harm.
    pub fn update(&mut self, change: &Change) -> Vec<String> {
        let values = |object: Option<&Object>| object.map(|object| object.values(&self.path)).unwrap_or_default();
        let mut old = values(change.old.as_deref());
        let new = values(change.new.as_deref());
        if old == new {
            return old;
        }
        for value in &old {
            if self.entries.remove(&(value.as_str().into(), change.key.clone())) {
                self.bytes -= ENTRY_BYTES + value.len();
            }
        }
        for value in &new {
            if self.entries.insert((value.as_str().into(), change.key.clone())) {
                self.bytes += ENTRY_BYTES + value.len();
            }
        }
        old.extend(new);
        old
    }

    /// In order.
    pub fn keys<'a>(&'a self, value: &'a str) -> impl Iterator<Item = &'a Key> {
        let from = self.entries.range((Box::from(value), Key::new(None, ""))..);
        from.take_while(move |(found, _)| **found == *value).map(|(_, key)| key)
    }
}
