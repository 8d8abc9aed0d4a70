//! One copy of each object, for all caches of one kind and shape whose namespaces or selectors overlap.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Object;

#[derive(Default)]
pub struct SharedObjects(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_version: HashMap<u64, Weak<Object>>,
    /// At this length, the entries of objects that no cache holds any more are removed.
    sweep_at: usize,
}

impl SharedObjects {
    /// The copy that some cache holds already, or else this one, compressed.
    pub fn share(&self, object: Object) -> Arc<Object> {
        let version = object.version();
        let known = self.0.lock().by_version.get(&version).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|known| **known == object) {
            return known;
        }
        let object = Arc::new(object.compress());
        let Table { by_version, sweep_at } = &mut *self.0.lock();
        if by_version.len() >= *sweep_at {
            by_version.retain(|_, object| object.strong_count() > 0);
            *sweep_at = by_version.len() + by_version.len() / 4 + 16;
            by_version.shrink_to(*sweep_at);
        }
        by_version.insert(version, Arc::downgrade(&object));
        object
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Shape;

    fn object(name: &str, version: u64) -> Object {
        let json = format!(r#"{{"metadata":{{"name":"{name}","resourceVersion":"{version}"}}}}"#);
        Object::parse(&json, &Shape::default()).unwrap().1
    }

    #[test]
    fn only_an_equal_object_is_shared() {
        let shared = SharedObjects::default();
        let first = shared.share(object("a", 1));
        assert!(Arc::ptr_eq(&first, &shared.share(object("a", 1))));
        // A server that was restored from a backup gives out the same versions again.
        assert_eq!(*shared.share(object("b", 1)), object("b", 1));
    }

    #[test]
    fn objects_that_are_gone_are_forgotten() {
        let shared = SharedObjects::default();
        (1..1000).for_each(|version| drop(shared.share(object("a", version))));
        assert!(shared.0.lock().by_version.len() <= 16);
    }
}
