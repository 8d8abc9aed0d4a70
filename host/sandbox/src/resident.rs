//! The one instance of a plugin that keeps state in memory. Replacing it is a restart, as of a process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bulkhead_runtime::cluster::Backoff;
use bulkhead_telemetry::metrics::METRICS;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// An instance that has lived this long was not in a crash loop.
const STABLE: Duration = Duration::from_secs(60);

pub(crate) struct Resident {
    /// Tells the plugin's controllers that all it knew is gone.
    start_over: Box<dyn Fn() + Send + Sync>,
    is_retired: AtomicBool,
    restarts: Mutex<Restarts>,
}

#[derive(Default)]
struct Restarts {
    last_start: Option<Instant>,
    backoff: Backoff,
}

impl Resident {
    pub fn new(start_over: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { start_over, is_retired: AtomicBool::new(false), restarts: Mutex::default() }
    }

    pub fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    /// Returns the instance if it may go on, and otherwise prepares for a new one. The caller holds the only slot.
    pub async fn keep_or_restart<I>(
        &self,
        instance: Option<I>,
        plugin: &str,
        cancelled: &CancellationToken,
    ) -> Option<I> {
        let is_retired = self.is_retired.swap(false, Relaxed);
        if let Some(instance) = instance.filter(|_| !is_retired) {
            return Some(instance);
        }
        if let Some(delay) = self.delay_of_restart() {
            tracing::warn!(plugin, ?delay, "the resident instance is gone, and the plugin restarts");
            METRICS.restarts.with_label_values(&[plugin]).inc();
            cancelled.run_until_cancelled(tokio::time::sleep(delay)).await;
            (self.start_over)();
        }
        None
    }

    /// None for the first start.
    fn delay_of_restart(&self) -> Option<Duration> {
        let mut restarts = self.restarts.lock();
        if restarts.last_start.replace(Instant::now())?.elapsed() > STABLE {
            restarts.backoff.reset();
        }
        Some(restarts.backoff.next(None))
    }
}
