//! A plugin's share of the CPU at full priority, as a token bucket of CPU time.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The bucket fills at one part in this many of a core.
const SHARE: u32 = 10;
/// What a full bucket holds.
const BURST: Duration = Duration::from_millis(400);

/// It is kept as the time at which it was empty. It never holds less than nothing, so a burst leaves no debt.
pub struct Throttle {
    empty_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(now: Instant) -> Self {
        Self { empty_at: Mutex::new(now.checked_sub(BURST * SHARE).unwrap_or(now)) }
    }

    pub fn available(&self, now: Instant) -> Duration {
        tokens(*self.empty_at.lock(), now)
    }

    /// How much is missing from a full bucket.
    pub fn spent(&self, now: Instant) -> Duration {
        BURST - self.available(now)
    }

    pub fn spend(&self, cpu: Duration, now: Instant) {
        let mut empty_at = self.empty_at.lock();
        *empty_at = now - tokens(*empty_at, now).saturating_sub(cpu) * SHARE;
    }
}

fn tokens(empty_at: Instant, now: Instant) -> Duration {
    BURST.min(now.saturating_duration_since(empty_at) / SHARE)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left after a minute in which the plugin used this much CPU in every 10 ms.
    fn left_after_a_minute(cpu: Duration) -> (Throttle, Instant) {
        let mut now = Instant::now() + Duration::from_secs(60);
        let throttle = Throttle::new(now);
        for _ in 0..6000 {
            now += Duration::from_millis(10);
            throttle.spend(cpu, now);
        }
        (throttle, now)
    }

    #[test]
    fn a_plugin_within_its_share_is_never_held_back() {
        let cpu = Duration::from_millis(1);
        let (throttle, now) = left_after_a_minute(cpu);
        assert_eq!(throttle.available(now), BURST - cpu);
    }

    #[test]
    fn a_plugin_past_its_share_runs_dry_and_recovers_once_it_rests() {
        let (throttle, now) = left_after_a_minute(Duration::from_millis(2));
        assert_eq!(throttle.available(now), Duration::ZERO);
        assert_eq!(throttle.available(now + Duration::from_secs(1)), Duration::from_millis(100));
        assert_eq!(throttle.available(now + Duration::from_secs(3600)), BURST);
    }
}
