//! Whether this replica may write for a plugin.

use parking_lot::Mutex;
use tokio::time::Instant;

/// Open for good, unless an election takes charge of it.
#[derive(Default)]
pub struct WriteGate {
    deadline: Mutex<Option<Instant>>,
}

impl WriteGate {
    pub(crate) fn open_until(&self, deadline: Instant) {
        *self.deadline.lock() = Some(deadline);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    /// It reads the clock, so it is also right in a process that was stopped and has yet to notice what it missed.
    pub fn is_open(&self) -> bool {
        self.deadline.lock().is_none_or(|deadline| Instant::now() < deadline)
    }
}
