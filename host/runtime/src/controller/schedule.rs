//! Turns changes into queued keys. One lock covers the queue and what wakes it, so that no wake-up falls between them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bulkhead_budget::{Charge, Reader};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::dependencies::{Dependencies, Dependency, IndexValues, WatchId};
use super::echo::EventId;
use super::enqueued::Enqueued;
use super::fights::Fights;
use super::queue::{Job, Priority, Queue};
use super::view::View;
use super::{Outcome, Trigger};
use crate::cluster::{Cause, Change, Key};
use bulkhead_telemetry::metrics::ControllerMetrics;

/// More events than this during one write cannot all be its echo.
const MOST_HELD: usize = 32;
/// An echo that has not come in this time may never; if it does, it costs one run.
const ECHO_PATIENCE: Duration = Duration::from_secs(60);
/// A brief effort waits this long for the lock, and looks at so many dependencies.
const BRIEF_WAIT: Duration = Duration::from_millis(1);
const BRIEF_KEYS: usize = 256;
/// After waking so many, others get the lock.
const KEYS_PER_TURN: usize = 1024;
/// Roughly what a named key takes besides its text, and what a key's echoes take.
const NAME_BYTES: usize = 96;
const ECHOES_BYTES: usize = 256;

/// How long the thread that routes a change may be kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    Brief,
    Any,
}

/// A change, with all that has to be looked up in its objects.
pub(super) struct Routed<'a> {
    pub watch: WatchId,
    pub kind: &'a Arc<str>,
    pub change: &'a Change,
    pub values: IndexValues,
    /// The keys that the old object names, and those of the new one.
    pub named_before: BTreeSet<Key>,
    pub named: BTreeSet<Key>,
    /// The keys that fight over the object, and when each may answer.
    pub pauses: Vec<(Key, Instant)>,
}

pub(super) struct Schedule {
    state: Mutex<State>,
    /// There may be a key to run, or a watch's condition has changed.
    pub changed: Notify,
    pub metrics: ControllerMetrics,
    pub fights: Fights,
}

struct State {
    /// How often each key is named, by objects or as a fixed key.
    names: HashMap<Key, u32>,
    name_bytes: usize,
    /// What was enqueued while no one worked.
    early: Enqueued,
    /// Another replica does the work, and enqueues the same keys for itself.
    standby: bool,
    work: Option<Work>,
    memory: Charge,
}

impl State {
    fn publish_size(&self) {
        self.memory.set(self.name_bytes + self.early.bytes() + self.work.as_ref().map_or(0, Work::bytes));
    }

    fn name(&mut self, key: &Key) {
        let count = self.names.entry(key.clone()).or_default();
        self.name_bytes += if *count == 0 { NAME_BYTES + key.size() } else { 0 };
        *count += 1;
    }

    fn let_go(&mut self, key: &Key) {
        let Some(count) = self.names.get_mut(key) else { return };
        *count -= 1;
        if *count == 0 {
            self.names.remove(key);
            self.name_bytes -= NAME_BYTES + key.size();
            // A key ends with the last object that named it, even if it was once enqueued too.
            self.work.iter_mut().for_each(|work| work.enqueued.remove(key));
        }
    }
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
    has_new_timer: bool,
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
        let now = Instant::now();
        match trigger.pause_for(key).filter(|until| *until > now) {
            Some(until) => {
                self.queue.add_at(key, until, Some(trigger));
                self.has_new_timer = true;
            }
            None => self.added += u64::from(self.queue.add(key, priority, trigger, now)),
        }
    }

    /// Drops all that is known of a key with no run ahead.
    fn forget(&mut self, key: &Key) {
        self.queue.forget(key);
        self.dependencies.forget(key);
        self.echoes.remove(key);
        self.enqueued.remove(key);
    }

    fn bytes(&self) -> usize {
        self.queue.bytes() + self.dependencies.bytes() + self.enqueued.bytes() + self.echoes.len() * ECHOES_BYTES
    }

    fn release_held(&mut self, key: &Key) {
        let held = self.running.get_mut(key).and_then(|running| running.held.take());
        held.into_iter().flatten().for_each(|(event, trigger)| self.wake(key, Priority::Change, trigger, Some(event)));
    }
}

impl Schedule {
    pub fn new(label: &str, fixed_keys: &[Key], memory: Charge) -> Self {
        let mut state = State {
            names: HashMap::new(),
            name_bytes: 0,
            early: Enqueued::default(),
            standby: false,
            work: None,
            memory,
        };
        fixed_keys.iter().for_each(|key| state.name(key));
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            metrics: ControllerMetrics::new(label),
            fights: Fights::default(),
        }
    }

    /// Runs `change` if someone is working, and publishes what it did to the queue.
    fn with_work<T>(&self, change: impl FnOnce(&mut Work, &HashMap<Key, u32>) -> T) -> Option<T> {
        let state = &mut *self.state.lock();
        let work = state.work.as_mut()?;
        let result = change(work, &state.names);
        self.publish(work);
        state.publish_size();
        Some(result)
    }

    fn publish(&self, work: &mut Work) {
        self.metrics.depth.set(work.queue.depth() as i64);
        if std::mem::take(&mut work.has_new_timer) || work.added > 0 {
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
        let mut state = self.state.lock();
        state.work = None;
        state.publish_size();
        self.metrics.depth.set(0);
    }

    /// Queues every named key again, if someone is working.
    pub fn rerun(&self) {
        self.with_work(|work, names| {
            names.keys().for_each(|key| work.wake(key, Priority::Backlog, Trigger::Start, None));
        });
        self.changed.notify_one();
    }

    /// Forgets all but the fixed keys and those that are running. Returns whether no object would bring one back.
    pub fn clear(&self, fixed_keys: &[Key]) -> bool {
        let mut state = self.state.lock();
        let names = std::mem::take(&mut state.names);
        let early = std::mem::take(&mut state.early);
        state.name_bytes = 0;
        fixed_keys.iter().for_each(|key| state.name(key));
        let forgotten = state.work.as_mut().map(|work| {
            let mut old = std::mem::take(work);
            work.running = std::mem::take(&mut old.running);
            work.queue = old.queue.split_off(work.running.keys());
            old
        });
        drop(state);
        self.metrics.depth.set(0);
        let lost_work = |work: Work| work.queue.keys().chain(work.enqueued.iter()).any(|key| !names.contains_key(key));
        let is_lost = early.len() > 0 || forgotten.is_some_and(lost_work);
        drop(names);
        self.state.lock().publish_size();
        is_lost
    }

    pub fn count_in(&self, memory: Charge) {
        self.state.lock().memory = memory;
    }

    pub fn set_standby(&self, standby: bool) {
        let mut state = self.state.lock();
        state.standby = standby;
        if standby {
            state.early = Enqueued::default();
            self.metrics.depth.set(0);
        }
    }

    /// Returns false if the queue is full. A key for a controller that has not begun waits until it has, and no
    /// longer.
    pub fn enqueue(&self, key: &Key, delay: Duration, most: usize) -> bool {
        let mut state = self.state.lock();
        state.publish_size();
        let State { names, early, standby, work, .. } = &mut *state;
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
        if delay.is_zero() {
            work.wake(key, Priority::Change, Trigger::Enqueue, None);
        } else {
            work.queue.add_after(key, delay, Instant::now());
            self.changed.notify_one();
        }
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
            let trigger = Trigger::change(kind.clone(), None);
            keys.iter().for_each(|key| work.wake(key, Priority::Timer, trigger.clone(), None));
        });
        self.changed.notify_one();
    }

    /// Lets `look` see the keys at one instant.
    pub fn view<T>(&self, look: impl FnOnce(View<'_>) -> T) -> T {
        let State { names, work, .. } = &*self.state.lock();
        let queue = work.as_ref().map(|work| &work.queue);
        let dependencies = work.as_ref().map(|work| &work.dependencies);
        look(View { names, queue, dependencies, enqueued: work.as_ref().map_or(0, |work| work.enqueued.len()) })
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

/// What the caches report.
impl Schedule {
    /// Wakes the keys that a change concerns. Returns false, having done nothing, if that takes too much effort.
    pub fn route(&self, routed: Routed<'_>, reader: &Reader, effort: Effort) -> bool {
        let Routed { watch, kind, change, values, named_before, named, pauses } = routed;
        let (state, most) = match effort {
            Effort::Brief => (self.state.try_lock_for(BRIEF_WAIT), BRIEF_KEYS),
            Effort::Any => (Some(self.state.lock()), usize::MAX),
        };
        let Some(mut state) = state else { return false };
        if reader.stop_reason().is_some() {
            return true;
        }
        let affected = match &state.work {
            Some(work) => work.dependencies.affected(watch, change, values, most),
            None => Some(Vec::new()),
        };
        let Some(affected) = affected else { return false };
        named.difference(&named_before).for_each(|key| state.name(key));
        named_before.difference(&named).for_each(|key| state.let_go(key));
        state.publish_size();
        if state.work.is_none() || (affected.is_empty() && named.is_empty() && named_before.is_empty()) {
            return true;
        }

        let priority = if change.cause == Cause::Initial { Priority::Backlog } else { Priority::Change };
        let trigger = Trigger::of(kind, change, pauses);
        let event = change.new.as_ref().filter(|_| change.cause == Cause::Event);
        let event = event.and_then(|new| EventId::new(watch, &new.uid(), new.version()));
        let keys: BTreeSet<_> = named.iter().chain(&affected).collect();
        // Even an echo wakes a key that it lets go, since a key's state is dropped only at the end of a run.
        let let_go = named_before.difference(&named).map(|key| (key, None));
        self.wake_all(state, keys.into_iter().map(|key| (key, event)).chain(let_go), priority, &trigger);
        true
    }

    /// An object that a key read live may have come and gone, or changed and changed back, between two lists.
    pub fn wake_live_readers(&self, watch: WatchId, kind: &Arc<str>) {
        let state = self.state.lock();
        let keys: Vec<_> = state.work.iter().flat_map(|work| work.dependencies.live_readers(watch)).cloned().collect();
        let trigger = Trigger::change(kind.clone(), None);
        self.wake_all(state, keys.iter().map(|key| (key, None)), Priority::Backlog, &trigger);
    }

    /// Wakes the keys that depend on anything under this id.
    pub fn wake_dependents(&self, id: WatchId, trigger: &Trigger) {
        let state = self.state.lock();
        let keys: Vec<_> = state.work.iter().flat_map(|work| work.dependencies.of_watch(id)).cloned().collect();
        self.wake_all(state, keys.iter().map(|key| (key, None)), Priority::Change, trigger);
    }

    fn wake_all<'a>(
        &self,
        mut state: MutexGuard<'_, State>,
        keys: impl Iterator<Item = (&'a Key, Option<EventId>)>,
        priority: Priority,
        trigger: &Trigger,
    ) {
        for (count, (key, event)) in (1..).zip(keys) {
            let Some(work) = &mut state.work else { return };
            work.wake(key, priority, trigger.clone(), event);
            // The plugin's thread needs the lock too, and has other plugins to serve.
            if count % KEYS_PER_TURN == 0 {
                MutexGuard::bump(&mut state);
            }
        }
        state.work.iter_mut().for_each(|work| self.publish(work));
        state.publish_size();
    }
}
