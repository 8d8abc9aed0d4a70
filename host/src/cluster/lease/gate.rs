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

    /// It reads the clock, so it also holds in a process that was stopped and has yet to notice what it missed.
    pub(in crate::cluster) fn check(&self) -> Result<(), Error> {
        if self.deadline.lock().is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(Error::new(ErrorKind::NotLeader, "this replica does not hold the plugin's Lease"));
        }
        Ok(())
    }
}
