//! Limits how often something happens.

use std::num::NonZeroU32;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A token bucket, kept as the time at which it would be full again.
pub struct Rate {
    interval: Duration,
    burst: Duration,
    full_at: Mutex<Instant>,
}

impl Rate {
    /// What `burst` would allow may come at once.
    pub fn new(per_second: NonZeroU32, burst: Duration) -> Self {
        Self { interval: Duration::from_secs(1) / per_second.get(), burst, full_at: Mutex::new(Instant::now()) }
    }

    /// Takes a turn if there is one now.
    pub fn try_take(&self) -> bool {
        self.reserve(Instant::now(), Duration::ZERO).is_some()
    }

    /// Waits for a turn.
    pub async fn take(&self) {
        if let Some(wait) = self.reserve(Instant::now(), Duration::MAX).filter(|wait| !wait.is_zero()) {
            tokio::time::sleep(wait).await;
        }
    }

    fn reserve(&self, now: Instant, patience: Duration) -> Option<Duration> {
        let mut full_at = self.full_at.lock();
        let next = now.max(*full_at) + self.interval;
        let wait = (next - now).saturating_sub(self.burst);
        (wait <= patience).then(|| {
            *full_at = next;
            wait
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_is_spaced_out() {
        let rate = Rate::new(NonZeroU32::new(10).unwrap(), Duration::from_secs(1));
        let now = Instant::now();
        assert_eq!((0..100).filter_map(|_| rate.reserve(now, Duration::ZERO)).count(), 10);
        assert_eq!(rate.reserve(now, Duration::MAX), Some(Duration::from_millis(100)));
        assert_eq!(rate.reserve(now + Duration::from_millis(200), Duration::ZERO), Some(Duration::ZERO));
    }
}
