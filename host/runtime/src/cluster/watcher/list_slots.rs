//! How many lists of one resource a plugin has under way.
//!
//! A plugin with a hundred watches would otherwise ask for a hundred lists at once, and keep the API server too busy to
//! serve its neighbours' writes. Each resource has its own slots, so one whose server hangs holds up no other.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::cluster::Resource;

const SLOTS: usize = 4;

type Holder = (String, Arc<Resource>);

#[derive(Default)]
pub struct ListSlots(Mutex<HashMap<Holder, Weak<Semaphore>>>);

impl ListSlots {
    pub fn of(&self, plugin: &str, resource: &Arc<Resource>) -> Arc<Semaphore> {
        let mut all = self.0.lock();
        all.retain(|_, slots| slots.strong_count() > 0);
        let held = all.entry((plugin.into(), resource.clone())).or_default();
        let slots = held.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(SLOTS)));
        *held = Arc::downgrade(&slots);
        slots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_waits_only_for_its_own_lists_of_the_same_resource() {
        let all = ListSlots::default();
        let [events, crds] = [Resource::events(), Resource::crds()].map(Arc::new);
        let _taken = all.of("greedy", &events).try_acquire_many_owned(SLOTS as u32).unwrap();
        assert_eq!(all.of("greedy", &events).available_permits(), 0);
        assert_eq!(all.of("greedy", &crds).available_permits(), SLOTS);
        assert_eq!(all.of("other", &events).available_permits(), SLOTS);
    }
}
