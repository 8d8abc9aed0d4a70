//! Which controller is stopped when caches, indexes and queues grow too large.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;

use super::Id;

/// What all readers of one group may read together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limit {
    pub group: Id,
    pub bytes: u64,
}

/// Tells a reader that it is stopped, and why.
#[derive(Default)]
pub struct Stop {
    pub reason: OnceLock<String>,
    pub token: CancellationToken,
}

struct Reader {
    account: Id,
    limit: Option<Limit>,
    stop: Arc<Stop>,
}

struct Charge {
    bytes: u64,
    /// Once for each use. Some may have been stopped or closed since.
    readers: Vec<Id>,
    evicted: CancellationToken,
}

pub struct Charges {
    most: u64,
    total: u64,
    last_id: Id,
    all: HashMap<Id, Charge>,
    /// Those that have not been stopped.
    readers: HashMap<Id, Reader>,
}

impl Charges {
    pub fn new(most: u64) -> Self {
        Self { most, total: 0, last_id: 0, all: HashMap::new(), readers: HashMap::new() }
    }

    /// With those that have been evicted and are not yet gone.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn read_by_account(&self, account: Id) -> u64 {
        self.read_by(|_, reader| reader.account == account)
    }

    pub fn open(&mut self, evicted: CancellationToken) -> Id {
        self.last_id += 1;
        self.all.insert(self.last_id, Charge { bytes: 0, readers: Vec::new(), evicted });
        self.last_id
    }

    pub fn set(&mut self, id: Id, bytes: u64) {
        let Some(charge) = self.all.get_mut(&id) else { return };
        let before = std::mem::replace(&mut charge.bytes, bytes);
        self.total = self.total - before + bytes;
        if bytes > before {
            self.enforce_limits(id);
            self.enforce_budget();
        }
    }

    pub fn close(&mut self, id: Id) {
        self.total -= self.all.remove(&id).map_or(0, |charge| charge.bytes);
    }

    pub fn open_reader(&mut self, account: Id, limit: Option<Limit>, stop: Arc<Stop>) -> Id {
        self.last_id += 1;
        self.readers.insert(self.last_id, Reader { account, limit, stop });
        self.last_id
    }

    pub fn close_reader(&mut self, reader: Id) {
        self.readers.remove(&reader);
    }

    pub fn add_reader(&mut self, id: Id, reader: Id) {
        if let Some(charge) = self.all.get_mut(&id) {
            charge.readers.push(reader);
            self.enforce_limits(id);
        }
    }

    pub fn remove_reader(&mut self, id: Id, reader: Id) {
        if let Some(charge) = self.all.get_mut(&id)
            && let Some(position) = charge.readers.iter().position(|other| *other == reader)
        {
            charge.readers.swap_remove(position);
        }
    }

    /// Evicts what only this reader reads.
    pub fn stop(&mut self, id: Id, reason: String) {
        let Some(reader) = self.readers.remove(&id) else { return };
        reader.stop.reason.get_or_init(|| reason);
        reader.stop.token.cancel();
        let orphans = self.all.values().filter(|charge| charge.readers.contains(&id) && self.is_unread(charge));
        orphans.for_each(|charge| charge.evicted.cancel());
    }

    /// Looks at the limit of each plugin that reads this charge.
    fn enforce_limits(&mut self, id: Id) {
        let readers = self.all[&id].readers.iter().filter_map(|reader| self.readers.get(reader));
        let limits: BTreeSet<_> = readers.filter_map(|it| it.limit).filter(|limit| limit.bytes < self.total).collect();
        for limit in limits {
            let is_bound = |reader: &Reader| reader.limit == Some(limit);
            while self.read_by(|_, reader| is_bound(reader)) > limit.bytes {
                let limit = ByteSize(limit.bytes);
                let reason = format!("the plugin's caches, indexes and queues outgrew {limit} (limits.cacheBytes)");
                self.stop_largest(is_bound, reason);
            }
        }
    }

    /// Evicts what no one reads. If that is not enough, the plugin that reads the most is over its share.
    fn enforce_budget(&mut self) {
        while self.total > self.most && self.staying().map(|charge| charge.bytes).sum::<u64>() > self.most {
            if let Some(unread) = self.staying().find(|charge| self.is_unread(charge)) {
                unread.evicted.cancel();
                continue;
            }
            let accounts: BTreeSet<_> = self.readers.values().map(|reader| reader.account).collect();
            let Some((bytes, account)) = accounts.into_iter().map(|it| (self.read_by_account(it), it)).max() else {
                return;
            };
            let reason = format!(
                "caches, indexes and queues outgrew their {} of the host's memory (--memory-budget), \
                 and this plugin's were the largest, with {}",
                ByteSize(self.most),
                ByteSize(bytes)
            );
            self.stop_largest(|reader| reader.account == account, reason);
        }
    }

    fn stop_largest(&mut self, among: impl Fn(&Reader) -> bool, reason: String) {
        let candidates = self.readers.iter().filter(|(_, reader)| among(reader)).map(|(id, _)| *id);
        if let Some(largest) = candidates.max_by_key(|id| (self.read_by(|reader, _| reader == *id), *id)) {
            self.stop(largest, reason);
        }
    }

    fn staying(&self) -> impl Iterator<Item = &Charge> {
        self.all.values().filter(|charge| charge.bytes > 0 && !charge.evicted.is_cancelled())
    }

    fn is_unread(&self, charge: &Charge) -> bool {
        !charge.readers.iter().any(|reader| self.readers.contains_key(reader))
    }

    /// Each charge counts once, however many of these readers it has.
    fn read_by(&self, among: impl Fn(Id, &Reader) -> bool) -> u64 {
        let counts = |id: &Id| self.readers.get(id).is_some_and(|reader| among(*id, reader));
        self.all.values().filter(|charge| charge.readers.iter().any(counts)).map(|charge| charge.bytes).sum()
    }
}
