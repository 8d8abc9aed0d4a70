//! Keeps the events of a controller's watches until its plugin takes them.
//!
//! A plugin that counts on events must get all of them or know that it has not. So whatever could lose one interrupts
//! the inbox, and it gives nothing more until it has been told to start over.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bulkhead_budget::{Charge, Reader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::schedule::Schedule;
use super::watch::Watch;
use super::{Controller, Notes, Run, Trigger};
use crate::cluster::{Cause, Change, Error, ErrorKind, Key, Kind, Object, Subscriber, Subscription};

/// An instance's memory never shrinks, so it keeps the room for its largest batch.
const BATCH_BYTES: usize = 128 << 10;

/// The contract's `event`.
#[derive(Serialize, Deserialize)]
pub struct Event {
    pub watch: String,
    pub old: Option<String>,
    pub new: Option<String>,
    pub initial: bool,
    pub relisted: bool,
}

#[derive(Default)]
pub(super) enum Inbox {
    /// Nothing is kept until the plugin first asks, so a standby keeps nothing.
    #[default]
    Unopened,
    Open {
        queue: Arc<EventQueue>,
        /// By the name of the watch.
        subscriptions: HashMap<String, Vec<Subscription>>,
    },
    Interrupted,
}

pub(super) struct EventQueue {
    schedule: Arc<Schedule>,
    /// The controller's one key.
    key: Key,
    reader: Arc<Reader>,
    waiting: Mutex<Waiting>,
}

struct Waiting {
    batches: VecDeque<Batch>,
    bytes: usize,
    memory: Charge,
}

/// What a cache has reported at one time.
struct Batch {
    source: Arc<Source>,
    changes: Arc<[Change]>,
    taken: usize,
    /// What it keeps alive. An object that the cache lets go of later is the old one of a later batch.
    bytes: usize,
}

struct Source {
    watch: String,
    kind: Kind,
}

struct Forwarder {
    source: Arc<Source>,
    queue: Arc<EventQueue>,
}

impl Run {
    /// The oldest events. The key runs again if more are left.
    pub async fn take_events(&self) -> Result<Vec<Event>, Error> {
        let controller = &self.controller;
        if !controller.spec.receives_events {
            return Err(Error::bad_request(format_args!("controller {} receives no events", controller.spec.name)));
        }
        self.reserve_for_reply(BATCH_BYTES).await?;
        let inbox = &mut *controller.inbox.lock();
        if matches!(inbox, Inbox::Unopened) {
            *inbox = Inbox::Open { queue: EventQueue::new(self), subscriptions: HashMap::new() };
        }
        let interrupted = || Error::new(ErrorKind::Expired, "a watch has started again, so the events start over");
        let Inbox::Open { queue, subscriptions } = inbox else { return Err(interrupted()) };
        for spec in &controller.spec.watches {
            let watch = controller.watch(None, &spec.name)?;
            let stores = self.stores_of(&watch)?;
            self.depend_on_condition(&watch);
            let subscriptions = subscriptions.entry(spec.name.clone()).or_default();
            if subscriptions.is_empty() {
                subscriptions.extend(stores.iter().map(|store| store.subscribe(queue.forwarder(&watch))));
            } else if !subscriptions.iter().map(|it| Arc::as_ptr(&it.store)).eq(stores.iter().map(Arc::as_ptr)) {
                *inbox = Inbox::Interrupted;
                return Err(interrupted());
            }
        }
        Ok(queue.take(&self.notes))
    }
}

impl Controller {
    /// Events may have been lost, or taken and not dealt with.
    pub(super) fn interrupt_events(&self) {
        let mut inbox = self.inbox.lock();
        if matches!(*inbox, Inbox::Open { .. }) {
            *inbox = Inbox::Interrupted;
        }
    }

    pub fn are_events_interrupted(&self) -> bool {
        matches!(*self.inbox.lock(), Inbox::Interrupted)
    }

    /// The next events that are taken begin with a creation for each object.
    pub fn start_events_over(&self) {
        *self.inbox.lock() = Inbox::Unopened;
    }
}

impl EventQueue {
    fn new(run: &Run) -> Arc<Self> {
        let reader = run.controller.reader();
        let waiting = Mutex::new(Waiting { batches: VecDeque::new(), bytes: 0, memory: Charge::of(&reader) });
        Arc::new(Self { schedule: run.controller.schedule.clone(), key: run.key.clone(), reader, waiting })
    }

    fn forwarder(self: &Arc<Self>, watch: &Watch) -> Arc<Forwarder> {
        let source = Arc::new(Source { watch: watch.spec.name.clone(), kind: watch.spec.kind.clone() });
        Arc::new(Forwarder { source, queue: self.clone() })
    }

    fn take(&self, notes: &Notes) -> Vec<Event> {
        let mut taken = Vec::new();
        let mut bytes = 0;
        let mut waiting = self.waiting.lock();
        while bytes < BATCH_BYTES
            && let Some(batch) = waiting.batches.front_mut()
        {
            let Change { old, new, cause, .. } = &batch.changes[batch.taken];
            bytes += old.iter().chain(new).map(|object| object.text_size()).sum::<usize>();
            if batch.source.kind.kind == "Secret" {
                old.iter().chain(new).for_each(|secret| notes.gave_secret(secret));
            }
            taken.push((batch.source.clone(), old.clone(), new.clone(), *cause));
            batch.taken += 1;
            if batch.taken == batch.changes.len() {
                waiting.bytes -= waiting.batches.pop_front().map_or(0, |batch| batch.bytes);
            }
        }
        waiting.memory.set(waiting.bytes);
        let trigger = waiting.batches.front().map(Batch::trigger);
        drop(waiting);
        trigger.into_iter().for_each(|trigger| self.schedule.wake(&self.key, trigger));

        let event = |(source, old, new, cause): (Arc<Source>, _, _, _)| {
            let json = |object: Option<Arc<Object>>| object.map(|object| object.to_json(&source.kind));
            let initial = cause == Cause::Initial;
            let relisted = cause == Cause::Relist;
            Event { watch: source.watch.clone(), old: json(old), new: json(new), initial, relisted }
        };
        taken.into_iter().map(event).collect()
    }
}

impl Batch {
    fn is_initial(&self) -> bool {
        self.changes[0].cause == Cause::Initial
    }

    fn trigger(&self) -> Trigger {
        let object = Some(self.changes[self.taken].key.clone());
        Trigger::change(self.source.kind.kind.as_str().into(), object)
    }
}

impl Subscriber for Forwarder {
    fn reader(&self) -> &Reader {
        &self.queue.reader
    }

    fn changed(self: Arc<Self>, changes: &Arc<[Change]>) {
        let replaced = changes.iter().flat_map(|change| &change.old).map(|object| object.stored_size());
        let bytes = size_of::<Batch>() + size_of_val(&**changes) + replaced.sum::<usize>();
        let batch = Batch { source: self.source.clone(), changes: changes.clone(), taken: 0, bytes };
        let mut waiting = self.queue.waiting.lock();
        // The first objects come during the call that takes them.
        let trigger = (waiting.batches.is_empty() && !batch.is_initial()).then(|| batch.trigger());
        // They go ahead of other watches' changes, so a call that takes none of them shows that all have come.
        let position = waiting.batches.partition_point(|earlier| earlier.is_initial() || !batch.is_initial());
        waiting.batches.insert(position, batch);
        waiting.bytes += bytes;
        waiting.memory.set(waiting.bytes);
        drop(waiting);
        trigger.into_iter().for_each(|trigger| self.queue.schedule.wake(&self.queue.key, trigger));
    }

    fn relisted(self: Arc<Self>) {}

    fn unsubscribed(self: Arc<Self>, _: Arc<[Change]>) {}
}
