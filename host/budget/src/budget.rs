//! The host's one memory budget.

use std::path::Path;
use std::sync::{Arc, Weak, mpsc};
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
    trimmer: mpsc::Sender<Weak<Self>>,
}

impl Budget {
    /// Less would leave no room for a plugin.
    pub const SMALLEST: ByteSize = ByteSize::mib(64);

    pub fn new(size: ByteSize) -> Arc<Self> {
        let bytes = size.max(Self::SMALLEST).as_u64();
        let pool = bytes - bytes / 8 - HOST_BYTES;
        let (trimmer, requests) = mpsc::channel::<Weak<Self>>();
        // A trim holds the allocator's locks, and a thread that was made on demand could inherit a low priority.
        let trim = move || requests.iter().filter_map(|budget| budget.upgrade()).for_each(|budget| budget.trim());
        // If no thread can be had, the regular trims do the work.
        _ = std::thread::Builder::new().name("trim".into()).spawn(trim);
        Arc::new(Self { bytes, pool, ledger: Mutex::new(Ledger::new(pool)), trimmer })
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
    pub(crate) fn update<T>(self: &Arc<Self>, update: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let result = update(&mut ledger);
        if ledger.reservations.begin_trim() {
            _ = self.trimmer.send(Arc::downgrade(self));
        }
        result
    }

    fn trim(self: &Arc<Self>) {
        let freed = self.read(|ledger| ledger.reservations.untrimmed());
        heap::trim();
        self.update(|ledger| ledger.reservations.trimmed(freed));
    }
}
