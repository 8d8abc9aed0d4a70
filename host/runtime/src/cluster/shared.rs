//! One copy of each object, for all caches of one kind and shape whose namespaces or selectors overlap.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::packed::Sampler;
use super::{Key, Object};

pub struct SharedObjects {
    /// None while there is only one cache, as for most kinds, and its snapshot shows all that it holds.
    table: Mutex<Option<Table>>,
    sampler: Mutex<Sampler>,
}

impl Default for SharedObjects {
    fn default() -> Self {
        Self { table: Mutex::new(Some(Table::default())), sampler: Mutex::default() }
    }
}

#[derive(Default)]
struct Table {
    by_version: HashMap<u64, (Key, Weak<Object>)>,
    /// At this length, the entries of objects that no cache holds any more are removed.
    sweep_at: usize,
}

impl Table {
    fn find(&self, version: u64) -> Option<(Key, Arc<Object>)> {
        let (key, object) = self.by_version.get(&version)?;
        Some((key.clone(), object.upgrade()?))
    }

    fn insert(&mut self, key: &Key, object: &Arc<Object>) {
        let Self { by_version, sweep_at } = self;
        if by_version.len() >= *sweep_at {
            by_version.retain(|_, (_, object)| object.strong_count() > 0);
            *sweep_at = by_version.len() + by_version.len() / 4 + 16;
            by_version.shrink_to(*sweep_at);
        }
        by_version.insert(object.version(), (key.clone(), Arc::downgrade(object)));
    }
}

impl SharedObjects {
    /// Another cache is about to join those that hold these objects.
    pub fn start_sharing<'a>(&self, held: impl Iterator<Item = (&'a Key, &'a Arc<Object>)>) {
        self.table.lock().get_or_insert_with(|| {
            let by_version = held.map(|(key, object)| (object.version(), (key.clone(), Arc::downgrade(object))));
            Table { by_version: by_version.collect(), sweep_at: 0 }
        });
    }

    /// The caller is a cache that has just published a list.
    pub fn stop_sharing_if_alone(self: &Arc<Self>) {
        if Arc::strong_count(self) == 1 {
            *self.table.lock() = None;
        }
    }

    /// The copy that some cache holds already, or else this one, compressed.
    pub fn share(&self, key: Key, object: Object) -> (Key, Arc<Object>) {
        let known = self.table.lock().as_ref().and_then(|table| table.find(object.version()));
        if let Some(known) = known.filter(|known| known.0 == key && *known.1 == object) {
            return known;
        }
        let dictionary = self.sampler.lock().dictionary_for(&object.text);
        let object = Arc::new(object.compress(dictionary));
        self.table.lock().iter_mut().for_each(|table| table.insert(&key, &object));
        (key, object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Shape;

    fn object(uid: &str, version: u64) -> (Key, Object) {
        let json = format!(r#"{{"metadata":{{"name":"a","uid":"{uid}","resourceVersion":"{version}"}}}}"#);
        Object::parse(&json, &Shape::default()).unwrap()
    }

    fn share(shared: &SharedObjects, uid: &str, version: u64) -> (Key, Arc<Object>) {
        let (key, object) = object(uid, version);
        shared.share(key, object)
    }

    #[test]
    fn only_an_equal_object_is_shared_whether_it_came_before_the_second_cache_or_after() {
        let shared = Arc::<SharedObjects>::default();
        let (key, early) = share(&shared, "a", 1);
        assert!(Arc::ptr_eq(&early, &share(&shared, "a", 1).1), "the first list is not through");
        shared.stop_sharing_if_alone();
        assert!(shared.table.lock().is_none());
        shared.start_sharing([(&key, &early)].into_iter());
        let (_, late) = share(&shared, "a", 2);
        assert!(Arc::ptr_eq(&early, &share(&shared, "a", 1).1) && Arc::ptr_eq(&late, &share(&shared, "a", 2).1));
        // A server that was restored from a backup gives out the same versions again.
        assert_eq!(*share(&shared, "b", 1).1, object("b", 1).1);
    }

    #[test]
    fn objects_that_are_gone_are_forgotten() {
        let shared = SharedObjects::default();
        (1..1000).for_each(|version| drop(share(&shared, "a", version)));
        assert!(shared.table.lock().as_ref().unwrap().by_version.len() <= 16);
    }
}
