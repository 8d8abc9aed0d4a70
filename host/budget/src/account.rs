//! One plugin's part in the budget, and the CPU time that the host spends on its watches.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bulkhead_telemetry::status::PluginMemory;
use bulkhead_telemetry::usage::Usage;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Semaphore, watch};

use crate::ledger::Id;
use crate::{Budget, Throttle, cpu};

/// How far a plugin may run ahead of its share of the CPU on the thread that serves all watches.
const INLINE_BURST: Duration = Duration::from_millis(10);
/// With less in its bucket than this, a plugin's work gets a low priority.
const LEAST_CREDIT: Duration = Duration::from_millis(5);

/// Only its blocking threads are used, and there are none while no plugin needs one.
static LOW_PRIORITY: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_current_thread();
    builder.thread_name("slow-watches").thread_keep_alive(Duration::from_secs(1)).on_thread_start(cpu::give_way);
    builder.build().expect("a runtime with no driver needs nothing from the system")
});

/// Each account that exists has an even share of the budget.
pub struct Account {
    pub usage: Arc<Usage>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) id: Id,
    idle_revoked: watch::Receiver<()>,
    throttle: Throttle,
    /// However many watches the plugin has, they keep one thread busy at most.
    turn: Arc<Semaphore>,
}

impl Account {
    pub fn new(budget: &Arc<Budget>, plugin: &str) -> Arc<Self> {
        let (sender, idle_revoked) = watch::channel(());
        Arc::new(Self {
            usage: Usage::new(plugin),
            budget: budget.clone(),
            id: budget.update(|ledger| ledger.reservations.open_account(sender)),
            idle_revoked,
            throttle: Throttle::new(Instant::now()),
            turn: Arc::new(Semaphore::new(1)),
        })
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The bytes of all its reservations.
    pub fn reserved(&self) -> u64 {
        self.budget.read(|ledger| ledger.reservations.held_by(self.id))
    }

    pub fn status(&self) -> PluginMemory {
        self.budget.read(|ledger| PluginMemory {
            work_bytes: ledger.reservations.held_by(self.id),
            cache_bytes: ledger.charges.read_by_account(self.id),
            waiting_for_memory: ledger.reservations.waiting_of(self.id),
        })
    }

    /// Changes when an idle reservation has been revoked, which its owner must then drop.
    pub fn idle_revoked(&self) -> watch::Receiver<()> {
        self.idle_revoked.clone()
    }

    /// Whether brief work for the plugin may be done on the spot, which costs less than waking another thread.
    pub fn may_work_inline(&self) -> bool {
        self.throttle.spent(Instant::now()) < INLINE_BURST
    }

    /// Whether its watches have lately kept within their share of the CPU.
    pub fn has_credit(&self) -> bool {
        self.throttle.available(Instant::now()) >= LEAST_CREDIT
    }

    /// Does `work` on this thread, at the plugin's cost.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = cpu::thread_time();
        let result = work();
        let used = cpu::thread_time().saturating_sub(before);
        self.usage.add_cpu(used);
        self.throttle.spend(used, Instant::now());
        result
    }

    /// Does `work` on another thread, at the plugin's cost and after its earlier work. Once begun, it is finished.
    pub async fn offload<T: Send + 'static>(self: &Arc<Self>, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.turn.clone().acquire_owned().await;
        let threads = if self.has_credit() { Handle::current() } else { LOW_PRIORITY.handle().clone() };
        let account = self.clone();
        let task = threads.spawn_blocking(move || {
            let _turn = turn;
            account.timed(work)
        });
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.budget.update(|ledger| ledger.reservations.close_account(self.id));
    }
}
