//! Finds a cache's keys by the value of a field, or by values that the plugin computes.

use std::collections::{BTreeSet, HashMap};

use crate::cluster::{Change, FieldPath, Key, Object};

/// Roughly what an entry takes besides its value.
const ENTRY_BYTES: usize = 96;

pub(super) struct Index {
    /// None if the plugin computes the values.
    path: Option<FieldPath>,
    pub bytes: usize,
    entries: BTreeSet<(Box<str>, Key)>,
    /// What the plugin has computed, since the host could not work it out again from an old object.
    computed: HashMap<Key, Vec<String>>,
    /// The objects that have changed since the plugin last looked.
    unindexed: BTreeSet<Key>,
}

impl Index {
    pub fn new(path: Option<FieldPath>) -> Self {
        Self { path, bytes: 0, entries: BTreeSet::new(), computed: HashMap::new(), unindexed: BTreeSet::new() }
    }

    /// Returns the object's values from before and after the change, as far as the host can tell them. Doing it twice
    /// does no harm.
    pub fn update(&mut self, change: &Change) -> Vec<String> {
        let Some(path) = &self.path else {
            self.forget(&change.key);
            if change.new.is_some() {
                self.unindexed.insert(change.key.clone());
                self.bytes += ENTRY_BYTES;
            }
            return Vec::new();
        };
        let values = |object: Option<&Object>| object.map(|object| object.values(path)).unwrap_or_default();
        let mut old = values(change.old.as_deref());
        let new = values(change.new.as_deref());
        if old == new {
            return old;
        }
        self.remove(&change.key, &old);
        self.insert(&change.key, &new);
        old.extend(new);
        old
    }

    /// Those that have the value, and those whose values are not known.
    pub fn keys<'a>(&'a self, value: &'a str) -> impl Iterator<Item = &'a Key> {
        let from = self.entries.range((Box::from(value), Key::new(None, ""))..);
        from.take_while(move |(found, _)| **found == *value).map(|(_, key)| key).chain(&self.unindexed)
    }

    pub fn unindexed(&self) -> impl Iterator<Item = &Key> {
        self.unindexed.iter()
    }

    /// Takes the plugin's values for an object, unless it has them already.
    pub fn set_computed(&mut self, key: &Key, values: Vec<String>) {
        let Some(key) = self.unindexed.take(key) else { return };
        self.bytes -= ENTRY_BYTES;
        if !values.is_empty() {
            self.insert(&key, &values);
            self.bytes += weight(&values);
            self.computed.insert(key, values);
        }
    }

    fn forget(&mut self, key: &Key) {
        if self.unindexed.remove(key) {
            self.bytes -= ENTRY_BYTES;
        }
        if let Some(values) = self.computed.remove(key) {
            self.remove(key, &values);
            self.bytes -= weight(&values);
        }
    }

    fn insert(&mut self, key: &Key, values: &[String]) {
        for value in values {
            if self.entries.insert((value.as_str().into(), key.clone())) {
                self.bytes += ENTRY_BYTES + value.len();
            }
        }
    }

    fn remove(&mut self, key: &Key, values: &[String]) {
        for value in values {
            if self.entries.remove(&(value.as_str().into(), key.clone())) {
                self.bytes -= ENTRY_BYTES + value.len();
            }
        }
    }
}

fn weight(values: &[String]) -> usize {
    values.iter().map(|value| ENTRY_BYTES + value.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::Shape;

    #[test]
    fn a_computed_index_offers_an_object_for_any_value_until_it_is_told_its_own() {
        let (key, object) = Object::parse(r#"{"metadata":{"name":"a"}}"#, &Shape::default()).unwrap();
        let object = Arc::new(object);
        let change =
            |new| Change { key: key.clone(), old: None, new, cause: crate::cluster::Cause::Event, author: None };
        let found = |index: &Index| ["red", "blue"].map(|value| index.keys(value).count());
        let mut index = Index::new(None);

        index.update(&change(Some(object.clone())));
        assert_eq!(found(&index), [1, 1]);
        index.set_computed(&key, vec!["red".into(), "red".into()]);
        assert_eq!(found(&index), [1, 0]);
        index.update(&change(Some(object)));
        assert_eq!(found(&index), [1, 1]);
        index.set_computed(&key, vec!["blue".into()]);
        assert_eq!(found(&index), [0, 1]);
        index.update(&change(None));
        index.set_computed(&key, vec!["red".into()]);
        assert_eq!((found(&index), index.bytes), ([0, 0], 0));
    }
}
