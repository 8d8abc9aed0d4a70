//! Turns changes into queued keys. One lock covers the queue and what wakes it, so that no wake-up falls between them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::dependencies::{Dependencies, Dependency, WatchId};
use super::echo::EventId;
use super::enqueued::Enqueued;
use super::keys::KeyMapper;
use super::queue::{Job, Priority, Queue};
use super::{Outcome, Trigger};
use crate::cluster::{Cause, Change, FieldPath, Key, Subscriber};
use bulkhead_telemetry::metrics::ControllerMetrics;

/// More events than this during one write cannot all be its echo.
const MOST_HELD: usize = 32;
/// An echo that has not come in this time may never; if it does, it costs one run.
const ECHO_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Schedule {
    state: Mutex<State>,
    /// There may be a key to run, or a watch's condition has changed.
    pub changed: Notify,
    pub metrics: ControllerMetrics,
}

#[derive(Default)]
struct State {
    /// How often each key is named, by objects or as a fixed key.
    names: HashMap<Key, u32>,
    /// What was enqueued while no one worked.
    early: Enqueued,
    /// Another replica does the work, and enqueues the same keys for itself.
    standby: bool,
    work: Option<Work>,
}

#[derive(Default)]
struct Work {
    queue: Queue,
    dependencies: Dependencies,
    running: HashMap<Key, Running>,
    /// The events still to come that report each key's own writes, oldest first and with the time of the write.
    echoes: HashMap<Key, Vec<(EventId, Instant)>>,
    /// These keep their dependencies though nothing names them.
    enqueued: Enqueued,
    has_forgotten_enqueued: bool,
    added: u64,
}

struct Running {
    since: Instant,
    /// While a write is under way: the events that may turn out to be its echo.
    held: Option<Vec<(EventId, Trigger)>>,
}

impl Work {
    fn wake(&mut self, key: &Key, priority: Priority, trigger: Trigger, event: Option<EventId>) {
        if let Some(event) = event {
            if let Some(echoes) = self.echoes.get_mut(key)
                && let Some(position) = echoes.iter().position(|(echo, _)| *echo == event)
            {
                echoes.remove(position);
                if echoes.is_empty() {
                    self.echoes.remove(key);
                }
                return;
            }
            let held = self.running.get_mut(key).and_then(|running| running.held.as_mut());
            if let Some(held) = held.filter(|held| held.len() < MOST_HELD) {
                return held.push((event, trigger));
            }
        }
        self.added += u64::from(self.queue.add(key, priority, trigger, Instant::now()));
    }

    /// Drops all that is known of a key with no run ahead.
    fn forget(&mut self, key: &Key) {
        self.queue.forget(key);
        self.dependencies.forget(key);
        self.echoes.remove(key);
        self.enqueued.remove(key);
    }

    fn release_held(&mut self, key: &Key) {
        let held = self.running.get_mut(key).and_then(|running| running.held.take());
        held.into_iter().flatten().for_each(|(event, trigger)| self.wake(key, Priority::Change, trigger, Some(event)));
    }
}

impl Schedule {
    pub fn new(label: &str, fixed_keys: &[Key]) -> Self {
        let state = State { names: fixed_keys.iter().map(|key| (key.clone(), 1)).collect(), ..State::default() };
        Self { state: Mutex::new(state), changed: Notify::new(), metrics: ControllerMetrics::new(label) }
    }

    /// Runs `change` if someone is working, and publishes what it did to the queue.
    fn with_work<T>(&self, change: impl FnOnce(&mut Work, &HashMap<Key, u32>) -> T) -> Option<T> {
        let State { names, work, .. } = &mut *self.state.lock();
        let work = work.as_mut()?;
        let result = change(work, names);
        self.publish(work);
        Some(result)
    }

    fn publish(&self, work: &mut Work) {
        self.metrics.depth.set(work.queue.depth() as i64);
        if work.added > 0 {
            self.metrics.adds.inc_by(std::mem::take(&mut work.added));
            self.changed.notify_one();
        }
    }

    /// Starts to queue keys, with every named one. None runs until someone asks for the `next`.
    pub fn begin(&self) {
        let State { names, early, work, .. } = &mut *self.state.lock();
        let work = work.get_or_insert_default();
        for key in std::mem::take(early).iter() {
            work.wake(key, Priority::Change, Trigger::Enqueue, None);
            work.enqueued.insert(key);
        }
        let mut keys: Vec<_> = names.keys().collect();
        keys.sort();
        keys.into_iter().for_each(|key| work.wake(key, Priority::Backlog, Trigger::Start, None));
        self.publish(work);
    }

    pub fn end(&self) {
        self.state.lock().work = None;
        self.metrics.depth.set(0);
    }

    pub fn set_standby(&self, standby: bool) {
        let mut state = self.state.lock();
        state.standby = standby;
        if standby {
            state.early = Enqueued::default();
            self.metrics.depth.set(0);
        }
    }

    /// Returns false if the queue is full. A key for a controller that has not begun waits until it has.
    pub fn enqueue(&self, key: &Key, most: usize) -> bool {
        let State { names, early, standby, work } = &mut *self.state.lock();
        let Some(work) = work else {
            let has_room = early.len() < most || early.contains(key);
            if has_room && !*standby {
                early.insert(key);
                self.metrics.depth.set(early.len() as i64);
            }
            return has_room;
        };
        if work.queue.len() >= most && !work.queue.contains(key) {
            return false;
        }
        work.wake(key, Priority::Change, Trigger::Enqueue, None);
        self.publish(work);
        if !names.contains_key(key) {
            work.enqueued.insert(key);
        }
        if work.enqueued.len() > most
            && let Some(oldest) = work.enqueued.pop_oldest()
            && !work.queue.contains(&oldest)
            && !names.contains_key(&oldest)
        {
            work.forget(&oldest);
            if !std::mem::replace(&mut work.has_forgotten_enqueued, true) {
                let controller = self.metrics.label.as_str();
                tracing::warn!(controller, "past limits.queuedKeys, the oldest enqueued keys are no longer triggered");
            }
        }
        true
    }

    /// The next key to run, which counts as running until `finish`.
    pub fn next(&self, now: Instant) -> Option<Job> {
        self.with_work(|work, _| {
            self.metrics.adds.inc_by(work.queue.fire_timers(now));
            let job = work.queue.next(now)?;
            work.running.insert(job.key.clone(), Running { since: now, held: None });
            // Recent ones stay: were a late echo to wake the key, each run would bring about the next.
            if let Some(echoes) = work.echoes.get_mut(&job.key) {
                echoes.retain(|(_, written)| written.elapsed() < ECHO_PATIENCE);
            }
            Some(job)
        })?
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.state.lock().work.as_ref()?.queue.next_timer()
    }

    /// Ends a run, and returns the delay until the next one if one is due.
    pub fn finish(&self, key: &Key, outcome: &Outcome, now: Instant) -> Option<Duration> {
        self.with_work(|work, names| {
            work.release_held(key);
            work.running.remove(key);
            work.dependencies.finish(key, outcome.error().is_none());
            let delay = work.queue.finish(key, outcome, now);
            let is_wanted = outcome.error().is_some() || work.enqueued.contains(key);
            let awaits_a_change = is_wanted && work.dependencies.has_any(key);
            if delay.is_none() && !awaits_a_change && !names.contains_key(key) {
                work.forget(key);
            }
            delay
        })?
    }

    pub fn queued_and_running(&self) -> (usize, usize) {
        let State { early, work, .. } = &*self.state.lock();
        work.as_ref().map_or((early.len(), 0), |work| (work.queue.depth(), work.running.len()))
    }

    /// How long the runs under way have lasted: in all, and the longest.
    pub fn unfinished(&self) -> (Duration, Duration) {
        let state = self.state.lock();
        let ages = || state.work.iter().flat_map(|work| work.running.values()).map(|running| running.since.elapsed());
        (ages().sum(), ages().max().unwrap_or_default())
    }

    pub fn depend(&self, key: &Key, dependency: Dependency) {
        self.with_work(|work, _| work.dependencies.add(key, dependency));
    }

    pub fn wake(&self, key: &Key, trigger: Trigger) {
        self.with_work(|work, _| work.wake(key, Priority::Change, trigger, None));
    }

    /// The key is about to write. Its event may come before the reply, so events are held until `end_write`.
    pub fn begin_write(&self, key: &Key) {
        if let Some(running) = self.state.lock().work.as_mut().and_then(|work| work.running.get_mut(key)) {
            running.held.get_or_insert_default();
        }
    }

    /// Of all events, these alone are the write's echo.
    pub fn end_write(&self, key: &Key, echoes: Vec<EventId>) {
        self.with_work(|work, _| {
            if !echoes.is_empty() {
                let expected = work.echoes.entry(key.clone()).or_default();
                expected.extend(echoes.into_iter().map(|echo| (echo, Instant::now())));
                expected.drain(..expected.len().saturating_sub(1000));
            }
            work.release_held(key);
        });
    }

    /// The watch was filled, emptied or lost. A running key may have seen its old condition without having said so yet.
    pub fn watch_changed(&self, watch: WatchId, kind: &Arc<str>) {
        self.with_work(|work, _| {
            let keys: Vec<_> = work.dependencies.of_watch(watch).chain(work.running.keys()).cloned().collect();
            let trigger = Trigger::Change { kind: kind.clone(), object: None };
            keys.iter().for_each(|key| work.wake(key, Priority::Timer, trigger.clone(), None));
        });
        self.changed.notify_one();
    }

    /// Whether the key is to run again, or has failed and waits for a trigger.
    pub fn is_pending(&self, key: &Key) -> bool {
        self.state.lock().work.as_ref().is_some_and(|work| work.queue.contains(key))
    }

    pub fn has_dependents(&self, watch: WatchId) -> bool {
        self.state.lock().work.as_ref().is_some_and(|work| work.dependencies.of_watch(watch).next().is_some())
    }

    #[cfg(test)]
    pub fn remembers_nothing(&self) -> bool {
        let State { names, work, .. } = &*self.state.lock();
        let empty = |work: &Work| work.queue.len() == 0 && work.dependencies.is_empty() && work.echoes.is_empty();
        names.is_empty() && work.as_ref().is_none_or(empty)
    }
}

/// Carries one watch's changes to a schedule.
pub(super) struct Listener {
    pub schedule: Arc<Schedule>,
    pub watch: WatchId,
    pub kind: Arc<str>,
    pub mapper: KeyMapper,
    pub indexes: Vec<FieldPath>,
}

impl Subscriber for Listener {
    fn changed(&self, change: &Change<'_>) {
        let named_before = self.mapper.keys(change.key, change.old);
        let mut keys = self.mapper.keys(change.key, change.new);
        let let_go: Vec<_> = named_before.difference(&keys).cloned().collect();
        let State { names, work, .. } = &mut *self.schedule.state.lock();
        for key in keys.difference(&named_before) {
            *names.entry(key.clone()).or_default() += 1;
        }
        for key in &let_go {
            match names.get_mut(key) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(names.remove(key)),
            }
        }

        let Some(work) = work else { return };
        // A key ends with the last object that named it, even if it was once enqueued too.
        let_go.iter().filter(|key| !names.contains_key(*key)).for_each(|key| work.enqueued.remove(key));
        work.dependencies.affected(self.watch, &self.indexes, change, &mut keys);
        if keys.is_empty() && let_go.is_empty() {
            return;
        }
        let priority = if change.cause == Cause::Initial { Priority::Backlog } else { Priority::Change };
        let trigger = Trigger::Change { kind: self.kind.clone(), object: Some(change.key.clone()) };
        let event = change.new.filter(|_| change.cause == Cause::Event);
        let event = event.and_then(|new| EventId::new(self.watch, &new.uid(), new.version()));
        keys.iter().for_each(|key| work.wake(key, priority, trigger.clone(), event));
        // Even for an echo, since a key's state is dropped only at the end of a run.
        let_go.iter().for_each(|key| work.wake(key, priority, trigger.clone(), None));
        self.schedule.publish(work);
    }

    /// An object that a key read live may have come and gone, or changed and changed back, between the two lists.
    fn relisted(&self) {
        self.schedule.with_work(|work, _| {
            let keys: Vec<_> = work.dependencies.live_readers(self.watch).cloned().collect();
            let trigger = Trigger::Change { kind: self.kind.clone(), object: None };
            keys.iter().for_each(|key| work.wake(key, Priority::Backlog, trigger.clone(), None));
        });
    }
}
