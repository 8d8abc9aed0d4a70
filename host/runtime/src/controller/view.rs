//! A look at a controller's keys, for those who report on them.

use std::collections::HashMap;

use super::dependencies::Dependencies;
use super::queue::{Queue, Standing};
use crate::cluster::Key;

/// It holds the schedule's lock. There is no queue, and there are no dependencies, while no one works.
pub(super) struct View<'a> {
    pub names: &'a HashMap<Key, u32>,
    pub queue: Option<&'a Queue>,
    pub dependencies: Option<&'a Dependencies>,
    /// How many keys only the plugin has named.
    pub enqueued: usize,
}

impl<'a> View<'a> {
    pub fn key_count(&self) -> usize {
        self.names.len() + self.enqueued
    }

    /// Whether anything can still run the key.
    pub fn knows(&self, key: &Key) -> bool {
        self.names.contains_key(key)
            || self.standing(key).is_some()
            || self.dependencies.is_some_and(|it| it.has_any(key))
    }

    /// None for a key with no run ahead of it and no failure behind it.
    pub fn standing(&self, key: &Key) -> Option<Standing> {
        self.queue?.standing(key)
    }

    pub fn standings(&self) -> impl Iterator<Item = (&'a Key, Standing)> + use<'a> {
        self.queue.into_iter().flat_map(Queue::standings)
    }
}
