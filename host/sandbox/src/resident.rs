//! The one instance of a plugin that keeps state in memory. Replacing it is a restart, as of a process.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bulkhead_runtime::cluster::Backoff;
use bulkhead_telemetry::metrics::METRICS;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// An instance that has lived this long was not in a crash loop.
const STABLE: Duration = Duration::from_secs(60);

/// When a call may be the first of an instance that replaces a lost one.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Any,
    /// It takes the events, from which the plugin builds its state.
    Events,
    AfterEvents,
}

/// The events have to come first.
pub(crate) struct TooEarly;

pub(crate) struct Resident {
    /// Tells the plugin's controllers that all it knew is gone.
    start_over: Box<dyn Fn() + Send + Sync>,
    is_retired: AtomicBool,
    /// The controllers have started over, and no call has made the new instance yet.
    is_restarting: watch::Sender<bool>,
    restarts: Mutex<Restarts>,
}

#[derive(Default)]
struct Restarts {
    last_start: Option<Instant>,
    backoff: Backoff,
}

impl Resident {
    pub fn new(start_over: Box<dyn Fn() + Send + Sync>) -> Self {
        Self {
            start_over,
            is_retired: AtomicBool::new(false),
            is_restarting: watch::Sender::new(false),
            restarts: Mutex::default(),
        }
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
        order: Order,
        plugin: &str,
        cancelled: &CancellationToken,
    ) -> Result<Option<I>, TooEarly> {
        let is_retired = self.is_retired.swap(false, Relaxed);
        if let Some(instance) = instance.filter(|_| !is_retired) {
            return Ok(Some(instance));
        }
        let was_restarting = *self.is_restarting.borrow();
        if !was_restarting && let Some(delay) = self.delay_of_restart() {
            tracing::warn!(plugin, ?delay, "the resident instance is gone, and the plugin restarts");
            METRICS.restarts.with_label_values(&[plugin]).inc();
            cancelled.run_until_cancelled(tokio::time::sleep(delay)).await;
            self.is_restarting.send_replace(true);
            (self.start_over)();
        }
        if order == Order::AfterEvents && *self.is_restarting.borrow() {
            return Err(TooEarly);
        }
        self.is_restarting.send_replace(false);
        Ok(None)
    }

    pub async fn restarted(&self) {
        _ = self.is_restarting.subscribe().wait_for(|is_restarting| !is_restarting).await;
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[tokio::test]
    async fn after_a_loss_the_events_come_first_and_the_plugin_restarts_once() {
        let restarts = Arc::new(AtomicUsize::new(0));
        let counted = restarts.clone();
        let resident = Resident::new(Box::new(move || _ = counted.fetch_add(1, Relaxed)));
        // This skips the delay.
        let cancelled = CancellationToken::new();
        cancelled.cancel();
        let call = |instance: Option<()>, order| resident.keep_or_restart(instance, order, "lost", &cancelled);

        assert!(matches!(call(None, Order::AfterEvents).await, Ok(None)));
        assert!(call(None, Order::AfterEvents).await.is_err());
        assert!(call(None, Order::AfterEvents).await.is_err());
        assert!(matches!(call(None, Order::Events).await, Ok(None)));
        resident.restarted().await;
        assert!(matches!(call(Some(()), Order::AfterEvents).await, Ok(Some(()))));
        assert_eq!(restarts.load(Relaxed), 1);
    }
}
