//! Values that expire, within a size. It is told the time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

/// Roughly what an entry takes besides its key and value. It bounds their number too.
const OVERHEAD: usize = 256;

pub(super) struct Entries<T> {
    by_key: HashMap<Arc<str>, Entry<T>>,
    by_expiry: BTreeSet<(Instant, Arc<str>)>,
    bytes: usize,
    most_bytes: usize,
}

struct Entry<T> {
    value: T,
    expires: Instant,
    bytes: usize,
}

impl<T> Entries<T> {
    pub fn new(most_bytes: usize) -> Self {
        Self { by_key: HashMap::new(), by_expiry: BTreeSet::new(), bytes: 0, most_bytes }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&mut self, key: &str, now: Instant) -> Option<&T> {
        self.make_room(0, now);
        self.by_key.get(key).map(|entry| &entry.value)
    }

    /// Those that would expire first make room for it. Returns false, with the key's old value gone, if it cannot fit.
    pub fn set(&mut self, key: &str, value: T, size: usize, expires: Instant, now: Instant) -> bool {
        self.remove(key);
        let bytes = OVERHEAD + key.len() + size;
        if bytes > self.most_bytes {
            return false;
        }
        self.make_room(bytes, now);
        let key = Arc::<str>::from(key);
        self.by_expiry.insert((expires, key.clone()));
        self.by_key.insert(key, Entry { value, expires, bytes });
        self.bytes += bytes;
        true
    }

    pub fn remove(&mut self, key: &str) {
        if let Some((key, entry)) = self.by_key.remove_entry(key) {
            self.by_expiry.remove(&(entry.expires, key));
            self.bytes -= entry.bytes;
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.most_bytes);
    }

    fn make_room(&mut self, bytes: usize, now: Instant) {
        while let Some((expires, key)) = self.by_expiry.first().cloned()
            && (expires <= now || self.bytes + bytes > self.most_bytes)
        {
            self.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_value_is_there_until_it_expires() {
        let now = Instant::now();
        let after = |seconds| now + Duration::from_secs(seconds);
        let mut entries = Entries::new(1000);
        entries.set("a", 1, 0, after(5), now);
        entries.set("a", 2, 0, after(10), now);
        assert_eq!(entries.get("a", after(9)), Some(&2));
        assert_eq!(entries.get("a", after(10)), None);
        assert_eq!(entries.bytes(), 0);
    }

    #[test]
    fn a_full_store_drops_what_would_expire_first() {
        let now = Instant::now();
        let mut entries = Entries::new(3 * (OVERHEAD + 1));
        for (key, seconds) in [("a", 30), ("b", 10), ("c", 20), ("d", 5)] {
            assert!(entries.set(key, (), 0, now + Duration::from_secs(seconds), now));
        }
        assert!(!entries.set("a", (), 1000, now + Duration::from_secs(1), now));
        assert_eq!(["a", "b", "c", "d"].map(|key| entries.get(key, now).is_some()), [false, false, true, true]);
    }
}
