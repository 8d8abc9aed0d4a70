//! Whether this replica may write for a plugin.

use std::time::Instant;

use parking_lot::Mutex;

use crate::cluster::{Error, ErrorKind};

/// Open for good, unless an election takes charge of it.
#[derive(Default)]
pub struct WriteGate {
    deadline: Mutex<Option<Instant>>,
}

impl WriteGate {
    pub(super) fn open_until(&self, deadline: Instant) {
        *self.deadline.lock() = Some(deadline);
    }

    pub fn close(&self) {
        self.open_until(Instant::now());
    }

    /// It reads the clock, so it is also right in a process that was stopped and has yet to notice what it missed.
    pub fn is_open(&self) -> bool {
        self.deadline.lock().is_none_or(|deadline| Instant::now() < deadline)
    }

    pub(in crate::cluster) fn check(&self) -> Result<(), Error> {
        let closed = || Error::new(ErrorKind::NotLeader, "this replica does not hold the plugin's Lease");
        self.is_open().then_some(()).ok_or_else(closed)
    }
}
