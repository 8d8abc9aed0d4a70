//! The host's one memory budget.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bulkhead_telemetry::status::MemoryStatus;
use bytesize::ByteSize;
use parking_lot::Mutex;

use crate::ledger::{HOST, Ledger};
use crate::{heap, machine};

/// With an eighth of the budget, this is kept for what is not counted: code, stacks, and the allocator's slack.
const HOST_BYTES: u64 = 32 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub struct Budget {
    bytes: u64,
    pool: u64,
    ledger: Mutex<Ledger>,
    /// Wakes the thread that rebalances the ledger.
    balancer: mpsc::SyncSender<()>,
}

impl Budget {
    /// Less would leave no room for a plugin.
    pub const SMALLEST: ByteSize = ByteSize::mib(64);

    pub fn new(size: ByteSize) -> Arc<Self> {
        let bytes = size.max(Self::SMALLEST).as_u64();
        let pool = bytes - bytes / 8 - HOST_BYTES;
        let (balancer, wake_ups) = mpsc::sync_channel(1);
        let budget = Arc::new(Self { bytes, pool, ledger: Mutex::new(Ledger::new(pool)), balancer });
        let weak = Arc::downgrade(&budget);
        let balance = move || wake_ups.iter().filter_map(|()| weak.upgrade()).for_each(|budget| budget.rebalance());
        std::thread::Builder::new().name("budget".into()).spawn(balance).expect("a thread for the memory budget");
        budget
    }

    /// Nine tenths of the cgroup's limit or, if there is none, half of the machine's memory.
    pub fn default_size() -> ByteSize {
        ByteSize(machine::default_budget(Path::new("/")))
    }

    /// What the plugins and the compiler may use together.
    pub fn pool(&self) -> u64 {
        self.pool
    }

    pub fn status(&self) -> MemoryStatus {
        let ledger = self.ledger.lock();
        let compiler_bytes = ledger.reservations.held_by(HOST);
        MemoryStatus {
            budget_bytes: self.bytes,
            host_bytes: self.bytes - self.pool,
            cache_bytes: ledger.charges.total(),
            work_bytes: ledger.reservations.total() - compiler_bytes,
            compiler_bytes,
            compilers_waiting: ledger.reservations.waiting_of(HOST),
            share_bytes: ledger.reservations.share(),
        }
    }

    /// Gives free heap back to the system now and then, also while memory is ample. Never returns.
    pub async fn keep_trimming(self: &Arc<Self>) {
        loop {
            let budget = self.clone();
            _ = tokio::task::spawn_blocking(move || budget.trim()).await;
            tokio::time::sleep(TRIM_INTERVAL).await;
        }
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Ledger) -> T) -> T {
        read(&self.ledger.lock())
    }

    /// The ledger calls nothing back, so this may be used under any lock.
    pub(crate) fn update<T>(&self, update: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = update(&mut ledger);
        if ledger.reservations.needs_rebalancing() {
            // If the channel is full, the thread is about to look anyway.
            _ = self.balancer.try_send(());
        }
        result
    }

    /// This holds the ledger's lock for long, and a trim the allocator's. So it has a thread of its own: one with a low
    /// priority that lost its core meanwhile would hold up every plugin.
    fn rebalance(&self) {
        let needs_trim = self.update(|ledger| {
            ledger.reservations.rebalance();
            ledger.reservations.begin_trim()
        });
        if needs_trim {
            self.trim();
        }
    }

    fn trim(&self) {
        let freed = self.read(|ledger| ledger.reservations.untrimmed());
        heap::trim();
        self.update(|ledger| ledger.reservations.trimmed(freed));
    }
}
