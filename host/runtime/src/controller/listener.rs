//! Carries one cache's changes to one watch's indexes and to its controller's schedule, at the plugin's cost.
//!
//! The cache calls it on the thread that serves all watches. A small change is dealt with there and then, while the
//! plugin is within its share of the CPU. All else goes into a backlog, which another thread works off in order.
//!
//! So a listener can be behind its cache. That loses no wake-up, since a read that comes first has registered its
//! dependency by the time that the change is looked at. A read by index allows for the backlog itself.

use std::collections::{BTreeSet, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bulkhead_budget::{Charge, Reader};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Notify;

use super::dependencies::{IndexValues, WatchId};
use super::index::Index;
use super::keys::KeyMapper;
use super::schedule::{Effort, Routed, Schedule};
use crate::cluster::{Cause, Change, Key, Object, Store, Subscriber};

/// The most changes that are dealt with on the spot, and the most bytes that their indexes and key sources go through.
const BRIEF_CHANGES: usize = 16;
const BRIEF_BYTES: usize = 256 << 10;
const PASSES_OF_A_DIFF: usize = 8;
/// After this long, the plugin's other watches get the thread, and its reads get the indexes.
const SLICE: Duration = Duration::from_millis(5);

/// Where a watch's changes go.
pub(super) struct Route {
    /// Once the controller is gone, the backlog is dropped.
    pub schedule: Weak<Schedule>,
    pub watch: WatchId,
    pub kind: Arc<str>,
    pub mapper: KeyMapper,
}

pub(super) struct Listener {
    route: Route,
    reader: Arc<Reader>,
    runtime: Handle,
    /// Locked before the store, or only tried. A thread of low priority may hold it, so no thread blocks on it.
    indexes: Arc<tokio::sync::Mutex<Vec<Index>>>,
    backlog: Mutex<Backlog>,
    progressed: Notify,
}

#[derive(Clone)]
enum Task {
    /// Those before `next` are done.
    Changes {
        changes: Arc<[Change]>,
        next: usize,
    },
    WakeLiveReaders,
    DropIndexes,
}

impl Task {
    /// What it keeps alive. The cache has let go of an event's old object.
    fn bytes(&self) -> usize {
        let Self::Changes { changes, .. } = self else { return 0 };
        let replaced = changes.first().filter(|it| it.cause == Cause::Event).and_then(|it| it.old.as_deref());
        size_of::<Self>() + size_of_val(&**changes) + replaced.map_or(0, Object::stored_size)
    }
}

struct Backlog {
    /// The first may be under way. Someone is working them off unless there is none.
    tasks: VecDeque<Task>,
    /// How many tasks have left it.
    done: usize,
    is_subscribed: bool,
    task_bytes: usize,
    index_bytes: usize,
    memory: Charge,
}

impl Backlog {
    fn publish_size(&self) {
        self.memory.set(self.task_bytes + self.index_bytes);
    }

    /// Moves past one change, or past a task of another kind.
    fn advance(&mut self) {
        if let Some(Task::Changes { changes, next }) = self.tasks.front_mut()
            && *next + 1 < changes.len()
        {
            *next += 1;
        } else if let Some(task) = self.tasks.pop_front() {
            self.done += 1;
            self.task_bytes -= task.bytes();
            self.publish_size();
        }
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        let changes = self.tasks.iter().flat_map(|task| match task {
            Task::Changes { changes, next } => &changes[*next..],
            Task::WakeLiveReaders | Task::DropIndexes => &[],
        });
        changes.map(|change| &change.key)
    }
}

/// What a read by index finds.
pub(super) struct Candidates {
    /// In order.
    pub objects: Vec<(Key, Arc<Object>)>,
    /// The index had yet to hear of changes to these, so they may not have the value.
    pub unchecked: BTreeSet<Key>,
}

impl Listener {
    /// `runtime` is that of the watches.
    pub fn new(route: Route, indexes: Vec<Index>, reader: Arc<Reader>, runtime: Handle) -> Self {
        let memory = Charge::of(&reader);
        let backlog =
            Backlog { tasks: VecDeque::new(), done: 0, is_subscribed: true, task_bytes: 0, index_bytes: 0, memory };
        Self {
            route,
            reader,
            runtime,
            indexes: Arc::new(tokio::sync::Mutex::new(indexes)),
            backlog: Mutex::new(backlog),
            progressed: Notify::new(),
        }
    }

    /// Completes when it has dealt with all that the cache has told it so far.
    pub async fn caught_up(&self) {
        let wanted = {
            let backlog = self.backlog.lock();
            backlog.done + backlog.tasks.len()
        };
        loop {
            let progressed = self.progressed.notified();
            if self.backlog.lock().done >= wanted {
                return;
            }
            progressed.await;
        }
    }

    /// All of the store's objects that may have this value, as of one instant, at which `depend` is called.
    /// None if the index is no longer kept.
    pub async fn find(&self, store: &Store, index: usize, value: &str, depend: impl FnOnce()) -> Option<Candidates> {
        let indexes = self.indexes.lock().await;
        let mut keys: BTreeSet<_> = indexes.get(index)?.keys(value).cloned().collect();
        let mut unchecked = None;
        let objects = store.get_all(|| {
            depend();
            let backlog = self.backlog.lock();
            unchecked = backlog.is_subscribed.then(|| backlog.keys().cloned().collect::<BTreeSet<_>>());
            keys.extend(unchecked.iter().flatten().cloned());
            keys
        });
        Some(Candidates { objects, unchecked: unchecked.filter(|_| self.reader.stop_reason().is_none())? })
    }

    /// Lends out one index. None if it is no longer kept.
    pub async fn with_index<T>(&self, index: usize, work: impl FnOnce(&mut Index) -> T) -> Option<T> {
        Some(self.counting(self.indexes.lock().await.get_mut(index)?, work))
    }

    /// Keeps the charge in step with what `work` does to the index.
    fn counting<T>(&self, index: &mut Index, work: impl FnOnce(&mut Index) -> T) -> T {
        let before = index.bytes;
        let result = work(index);
        let mut backlog = self.backlog.lock();
        backlog.index_bytes = backlog.index_bytes + index.bytes - before;
        backlog.publish_size();
        result
    }

    /// Returns how many of the changes it has dealt with.
    fn try_inline(&self, changes: &[Change]) -> usize {
        let account = &self.reader.account;
        if changes.len() > BRIEF_CHANGES || !self.backlog.lock().tasks.is_empty() || !account.may_work_inline() {
            return 0;
        }
        let Ok(mut indexes) = self.indexes.try_lock() else { return 0 };
        let objects = changes.iter().flat_map(|change| change.old.iter().chain(&change.new));
        let is_fighting = self.route.schedule.upgrade().is_some_and(|schedule| schedule.fights.are_on());
        let passes = indexes.len() + self.route.mapper.sources.len() + if is_fighting { PASSES_OF_A_DIFF } else { 0 };
        if objects.map(|object| object.text_size() * passes).sum::<usize>() > BRIEF_BYTES {
            return 0;
        }
        account.timed(|| changes.iter().take_while(|change| self.apply(change, &mut indexes, Effort::Brief)).count())
    }

    /// Returns false if that would take more than a brief effort.
    fn apply(&self, change: &Change, indexes: &mut [Index], effort: Effort) -> bool {
        let Route { schedule, watch, kind, mapper } = &self.route;
        let Some(schedule) = schedule.upgrade() else { return true };
        let mut values = IndexValues::default();
        let is_unsubscribing = change.cause == Cause::Initial && change.new.is_none();
        for (position, index) in indexes.iter_mut().enumerate().filter(|_| !is_unsubscribing) {
            values.add(position, self.counting(index, |index| index.update(change)));
            if self.reader.stop_reason().is_some() {
                return true;
            }
        }
        let named_before = mapper.keys(&change.key, change.old.as_deref());
        let named = mapper.keys(&change.key, change.new.as_deref());
        let pauses = schedule.fights.pauses(kind, change, named.contains(&change.key));
        let routed = Routed { watch: *watch, kind, change, values, named_before, named, pauses };
        schedule.route(routed, &self.reader, effort)
    }

    /// The keys that this object names.
    pub fn keys_of(&self, key: &Key, object: &Object) -> BTreeSet<Key> {
        self.route.mapper.keys(key, Some(object))
    }

    fn push(self: &Arc<Self>, task: Task) {
        let mut backlog = self.backlog.lock();
        backlog.task_bytes += task.bytes();
        backlog.tasks.push_back(task);
        backlog.publish_size();
        let is_first = backlog.tasks.len() == 1;
        drop(backlog);
        if is_first {
            self.runtime.spawn(self.clone().work_off());
        }
    }

    async fn work_off(self: Arc<Self>) {
        loop {
            let mut indexes = self.indexes.clone().lock_owned().await;
            let listener = self.clone();
            let slice = self.reader.account.offload(move || {
                let began = Instant::now();
                while listener.step(&mut indexes) {
                    if began.elapsed() > SLICE {
                        return true;
                    }
                }
                false
            });
            let is_more = AssertUnwindSafe(slice).catch_unwind().await.unwrap_or_else(|_| {
                self.reader.stop("the host failed while it looked into a change");
                true
            });
            self.progressed.notify_waiters();
            if !is_more {
                return;
            }
        }
    }

    /// Does the next thing in the backlog, and returns whether there is more.
    fn step(&self, indexes: &mut Vec<Index>) -> bool {
        let Some(schedule) = self.route.schedule.upgrade().filter(|_| self.reader.stop_reason().is_none()) else {
            self.abandon(indexes);
            return false;
        };
        let task = self.backlog.lock().tasks.front().cloned();
        match task {
            None => return false,
            Some(Task::Changes { changes, next }) => _ = self.apply(&changes[next], indexes, Effort::Any),
            Some(Task::WakeLiveReaders) => schedule.wake_live_readers(self.route.watch, &self.route.kind),
            Some(Task::DropIndexes) => indexes.clear(),
        }
        let mut backlog = self.backlog.lock();
        backlog.advance();
        !backlog.tasks.is_empty()
    }

    fn abandon(&self, indexes: &mut Vec<Index>) {
        indexes.clear();
        let mut backlog = self.backlog.lock();
        backlog.done += backlog.tasks.len();
        backlog.task_bytes = 0;
        let _dropped_after_the_lock = std::mem::take(&mut backlog.tasks);
        drop(backlog);
    }
}

impl Subscriber for Listener {
    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn changed(self: Arc<Self>, changes: &Arc<[Change]>) {
        let next = self.try_inline(changes);
        if next < changes.len() {
            self.push(Task::Changes { changes: changes.clone(), next });
        }
    }

    fn relisted(self: Arc<Self>) {
        self.push(Task::WakeLiveReaders);
    }

    fn unsubscribed(self: Arc<Self>, changes: Arc<[Change]>) {
        self.backlog.lock().is_subscribed = false;
        if !changes.is_empty() {
            self.push(Task::Changes { changes, next: 0 });
        }
        self.push(Task::DropIndexes);
    }
}

/// For tests that work the backlog off by hand.
#[cfg(test)]
impl Listener {
    /// Changes that come during `change` go into the backlog.
    pub fn while_busy(&self, change: impl FnOnce()) {
        let _indexes = self.indexes.try_lock().unwrap();
        change();
    }

    /// Returns whether there is more.
    pub fn step_once(&self) -> bool {
        self.step(&mut self.indexes.try_lock().unwrap())
    }

    pub fn is_behind(&self) -> bool {
        !self.backlog.lock().tasks.is_empty()
    }
}
