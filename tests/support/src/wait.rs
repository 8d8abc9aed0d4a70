//! Waiting for a condition rather than for a time.

use std::panic::Location;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Only a failing test waits this long, so it allows for a machine that is badly overloaded.
const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats a check until it passes, and returns its value. Panics in the end with the check's last error.
///
/// ```ignore
/// eventually("the Secret is copied", async || cluster.get(&copy).await?.context("it is absent")).await;
/// ```
#[track_caller]
pub fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> impl Future<Output = T> {
    within(PATIENCE, what, check)
}

/// Like [`eventually`], for what takes longer.
#[track_caller]
pub fn within<T>(patience: Duration, what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> impl Future<Output = T> {
    let caller = Location::caller();
    let what = what.to_owned();
    async move {
        let deadline = Instant::now() + patience;
        let mut pause = Duration::from_millis(10);
        let mut reason = anyhow!("the check never returned");
        loop {
            match timeout_at(deadline, check()).await {
                Ok(Ok(value)) => return value,
                Ok(Err(error)) => reason = error,
                Err(_) => {}
            }
            assert!(Instant::now() < deadline, "{caller}: waited {patience:?} until {what}, but {reason:#}");
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }
}
