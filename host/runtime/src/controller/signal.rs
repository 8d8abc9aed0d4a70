//! Something outside a controller's watches that keys can depend on.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::dependencies::{Dependency, WatchId};
use super::schedule::Schedule;
use super::{Run, Trigger};

/// Keys depend on it as on an object that they have read, and for as long. They may be those of any controllers.
pub struct Signal {
    id: WatchId,
    schedules: Mutex<Vec<Weak<Schedule>>>,
}

impl Default for Signal {
    fn default() -> Self {
        // A controller counts its watches up from 0.
        static NEXT_ID: AtomicU32 = AtomicU32::new(WatchId::MAX);
        Self { id: NEXT_ID.fetch_sub(1, Relaxed), schedules: Mutex::default() }
    }
}

impl Signal {
    /// Call it before looking at what the signal stands for, so that no change falls in between.
    pub fn depend(&self, run: &Run) {
        let schedule = &run.controller.schedule;
        let mut schedules = self.schedules.lock();
        if !schedules.iter().any(|known| known.as_ptr() == Arc::as_ptr(schedule)) {
            schedules.retain(|known| known.strong_count() > 0);
            schedules.push(Arc::downgrade(schedule));
        }
        schedule.depend(&run.key, Dependency::condition(self.id));
    }

    pub fn has_dependents(&self) -> bool {
        self.schedules.lock().iter().filter_map(Weak::upgrade).any(|schedule| schedule.has_dependents(self.id))
    }

    /// Runs the keys that depend on it, whatever their backoff.
    pub fn wake(&self, trigger: &Trigger) {
        let schedules: Vec<_> = self.schedules.lock().iter().filter_map(Weak::upgrade).collect();
        schedules.iter().for_each(|schedule| schedule.wake_dependents(self.id, trigger));
    }
}
