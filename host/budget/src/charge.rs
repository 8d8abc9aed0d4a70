//! Memory for what stays: caches, indexes and queues.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;

use crate::ledger::{Id, Limit, Stop};
use crate::{Account, Budget};

/// A charge is rounded up by this much or by a 64th, so that few changes need the ledger.
const LEAST_STEP: u64 = 8 << 10;

/// The `limits.cacheBytes` of one version of a plugin. It bounds all readers that are made with it together.
#[derive(Clone, Copy)]
pub struct CacheLimit(Option<Limit>);

impl CacheLimit {
    pub fn new(limit: Option<ByteSize>) -> Self {
        static GROUPS: AtomicU64 = AtomicU64::new(0);
        Self(limit.map(|limit| Limit { group: GROUPS.fetch_add(1, Relaxed), bytes: limit.as_u64() }))
    }
}

/// One controller, until it is stopped for the size of what it reads.
pub struct Reader {
    pub account: Arc<Account>,
    id: Id,
    stop: Arc<Stop>,
}

impl Reader {
    pub fn new(account: &Arc<Account>, limit: CacheLimit) -> Arc<Self> {
        let stop = Arc::new(Stop::default());
        let id = account.budget.update(|ledger| ledger.charges.open_reader(account.id, limit.0, stop.clone()));
        Arc::new(Self { account: account.clone(), id, stop })
    }

    /// Why it must let go of all that it reads, if it must.
    pub fn stop_reason(&self) -> Option<&str> {
        self.stop.reason.get().map(String::as_str)
    }

    pub async fn stopped(&self) {
        self.stop.token.cancelled().await;
    }

    /// Stops it for a reason other than its size.
    pub fn stop(&self, reason: &str) {
        self.account.budget.update(|ledger| ledger.charges.stop(self.id, reason.into()));
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.account.budget.update(|ledger| ledger.charges.close_reader(self.id));
    }
}

/// The size of one cache, index or queue. It counts once against the budget, and in full against each plugin that
/// reads it.
pub struct Charge {
    budget: Arc<Budget>,
    id: Id,
    counted: AtomicU64,
    evicted: CancellationToken,
}

impl Charge {
    /// One that readers come to and leave.
    pub fn shared(account: &Account) -> Self {
        let budget = account.budget.clone();
        let evicted = CancellationToken::new();
        let id = budget.update(|ledger| ledger.charges.open(evicted.clone()));
        Self { budget, id, counted: AtomicU64::new(0), evicted }
    }

    /// One that is this reader's alone.
    pub fn of(reader: &Reader) -> Self {
        let charge = Self::shared(&reader.account);
        charge.budget.update(|ledger| ledger.charges.add_reader(charge.id, reader.id));
        charge
    }

    /// Counts it against this reader too, until the result is dropped.
    pub fn read_by(&self, reader: &Reader) -> Reading {
        self.budget.update(|ledger| ledger.charges.add_reader(self.id, reader.id));
        Reading { budget: self.budget.clone(), charge: self.id, reader: reader.id }
    }

    /// It has this size now, which may stop some reader. Calls for one charge must not overlap.
    pub fn set(&self, bytes: usize) {
        let bytes = bytes as u64;
        let step = LEAST_STEP.max(bytes / 64);
        if !(bytes..=bytes + 2 * step).contains(&self.counted.load(Relaxed)) {
            self.counted.store(bytes + step, Relaxed);
            self.budget.update(|ledger| ledger.set_charge(self.id, bytes + step));
        }
    }

    /// Cancelled when it has no reader left and its memory is needed.
    pub fn evicted(&self) -> &CancellationToken {
        &self.evicted
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.update(|ledger| ledger.close_charge(self.id));
    }
}

/// One reader's use of a shared charge.
pub struct Reading {
    budget: Arc<Budget>,
    charge: Id,
    reader: Id,
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.budget.update(|ledger| ledger.charges.remove_reader(self.charge, self.reader));
    }
}
