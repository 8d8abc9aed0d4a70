//! The objects of one cache at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::{Key, Object};

#[derive(Default)]
pub(super) struct Snapshot {
    pub objects: BTreeMap<Key, Arc<Object>>,
    /// The resource version that the watch has reached.
    pub version: u64,
    /// When the list that it builds on began.
    pub listed: Option<Instant>,
}

/// A key with its old and its new object.
pub(super) type Pair<'a> = (&'a Key, Option<&'a Arc<Object>>, Option<&'a Arc<Object>>);

impl Snapshot {
    /// The keys of both, in order. It goes through each once, since all watches wait meanwhile.
    pub fn paired_with<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = Pair<'a>> {
        let mut old = self.objects.iter().peekable();
        let mut new = newer.objects.iter().peekable();
        std::iter::from_fn(move || {
            // Of two equal keys this is the newer, whose text the cache goes on sharing.
            let key = new.peek().into_iter().chain(old.peek()).map(|(key, _)| *key).min()?;
            let has_key = |(other, _): &(&Key, _)| *other == key;
            Some((key, old.next_if(has_key).map(|(_, it)| it), new.next_if(has_key).map(|(_, it)| it)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Shape;

    fn snapshot(names: &str) -> Snapshot {
        let parse = |name| Object::parse(&format!(r#"{{"metadata":{{"name":"{name}"}}}}"#), &Shape::default()).unwrap();
        let objects = names.chars().map(parse).map(|(key, object)| (key, Arc::new(object))).collect();
        Snapshot { objects, ..Snapshot::default() }
    }

    #[test]
    fn each_key_of_two_snapshots_comes_once_with_the_objects_that_it_has() {
        let pairs = |old, new| {
            let show =
                |(key, old, new): Pair<'_>| format!("{key}{}{}", old.map_or("", |_| "-"), new.map_or("", |_| "+"));
            snapshot(old).paired_with(&snapshot(new)).map(show).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(pairs("acdf", "bce"), "a- b+ c-+ d- e+ f-");
        assert_eq!(pairs("", "ab"), "a+ b+");
        assert_eq!(pairs("ab", ""), "a- b-");
    }
}
