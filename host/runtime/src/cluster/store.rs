//! One cache: the objects of one kind, scope, selector and shape, shared by all who watch them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::Arc;

use bulkhead_budget::{Account, Charge, Reading};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::own_writes::OwnWrites;
use super::shared::SharedObjects;
use super::snapshot::{Pair, Snapshot};
use super::{
    Cause, Change, Content, Error, Excluded, FieldSelector, Key, LabelSelector, Labels, LastWriters, Object, Parts,
    Resource, Shape, Subscriber, Written,
};

/// Roughly what each object takes besides its text: its key, its place in the maps, and the allocator's headers.
const OBJECT_OVERHEAD: usize = 320;
/// Roughly the buffers of a watch's connection.
const WATCH_OVERHEAD: usize = 64 << 10;

/// What a cache holds. Equal specs share one cache and one watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CacheSpec {
    pub resource: Arc<Resource>,
    pub namespace: Option<String>,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub shape: Shape,
    /// The cache never holds these, so no read, index, event or trigger can tell of them.
    pub excluded: Excluded,
}

impl CacheSpec {
    /// Whether it can hold objects of this namespace, or of some namespace.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || namespace.is_none() || self.namespace.as_deref() == namespace
    }

    /// Whether its selectors match this whole object.
    pub fn selects(&self, object: &str, parts: &Parts<'_>) -> bool {
        (self.labels.is_empty() || self.labels.matches(&Labels::of(&parts.metadata)))
            && self.fields.matches(object)
            && (self.excluded.is_empty() || parts.key().is_ok_and(|key| !self.excluded.contains(&key)))
    }
}

impl Display for CacheSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))?;
        let selectors = [self.labels.to_string(), self.fields.to_string()];
        selectors.iter().filter(|it| !it.is_empty()).try_for_each(|selector| write!(f, " with {selector}"))?;
        if self.excluded.is_empty() { Ok(()) } else { write!(f, " except {}", self.excluded) }
    }
}

/// How a cache is doing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// When the last list that was published began. None until the cache is filled.
    pub listed: Option<Instant>,
    /// Someone waits for a list that begins no earlier than this.
    pub wanted: Option<Instant>,
    /// Why it is not being fed, if it is not.
    pub problem: Option<Error>,
    /// The cache will never change again, commonly because its kind is no longer served.
    pub ended: bool,
}

pub struct Store {
    pub spec: CacheSpec,
    shared: Arc<SharedObjects>,
    contents: Mutex<Contents>,
    health: watch::Sender<Health>,
    advanced: Notify,
    /// After the contents, so that they are dropped first.
    pub(super) memory: Charge,
}

struct Contents {
    snapshot: Snapshot,
    own_writes: OwnWrites,
    subscribers: Vec<Arc<dyn Subscriber>>,
    /// A subscriber's or, if there is none, the last one's.
    account: Arc<Account>,
    /// Of the snapshot's objects.
    bytes: usize,
    /// Of all [`Incoming`].
    incoming: usize,
}

impl Contents {
    fn notify(&self, changes: Arc<[Change]>) {
        if !changes.is_empty() {
            self.subscribers.iter().for_each(|subscriber| subscriber.clone().changed(&changes));
        }
    }

    fn accounts(&self) -> impl Iterator<Item = &Arc<Account>> {
        self.subscribers.iter().map(|subscriber| &subscriber.reader().account)
    }

    fn memory(&self) -> usize {
        WATCH_OVERHEAD + self.snapshot.objects.len() * OBJECT_OVERHEAD + self.bytes + self.incoming
    }
}

/// Reading. Each read calls `depend` at the instant that it looks, so no change can fall between the two.
impl Store {
    /// `account` is that of its first subscriber.
    pub fn new(spec: CacheSpec, shared: Arc<SharedObjects>, account: &Arc<Account>) -> Arc<Self> {
        let contents = Contents {
            snapshot: Snapshot::default(),
            own_writes: OwnWrites::default(),
            subscribers: Vec::new(),
            account: account.clone(),
            bytes: 0,
            incoming: 0,
        };
        Arc::new(Self {
            spec,
            shared,
            contents: Mutex::new(contents),
            health: watch::Sender::default(),
            advanced: Notify::new(),
            memory: Charge::shared(account),
        })
    }

    pub fn get(&self, key: &Key, depend: impl FnOnce()) -> Option<Arc<Object>> {
        let contents = self.contents.lock();
        depend();
        contents.snapshot.objects.get(key).cloned()
    }

    /// The objects of this namespace, or of all, in order.
    pub fn select(&self, namespace: Option<&str>, depend: impl FnOnce()) -> Vec<(Key, Arc<Object>)> {
        let contents = self.contents.lock();
        depend();
        let from = contents.snapshot.objects.range(Key::new(namespace, "")..);
        let within = from.take_while(|(key, _)| namespace.is_none() || key.namespace() == namespace);
        within.map(|(key, object)| (key.clone(), object.clone())).collect()
    }

    /// The objects of those keys that exist, in order. `keys` is called at the instant that it looks.
    pub fn get_all(&self, keys: impl FnOnce() -> BTreeSet<Key>) -> Vec<(Key, Arc<Object>)> {
        let contents = self.contents.lock();
        let objects = &contents.snapshot.objects;
        keys().into_iter().filter_map(|key| objects.get(&key).cloned().map(|object| (key, object))).collect()
    }

    /// The resource version that the watch has reached.
    pub fn version(&self) -> u64 {
        self.contents.lock().snapshot.version
    }

    /// How many objects it holds, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        let contents = self.contents.lock();
        (contents.snapshot.objects.len(), contents.bytes)
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Completes when the cache shows all that the server had at `since`, which may take a new list.
    pub async fn catch_up(&self, since: Instant) {
        self.want_list(since);
        _ = self.health().wait_for(|health| health.ended || health.listed >= Some(since)).await;
    }

    /// Asks for a list, unless one has begun at `since` or later. One list serves all who have asked before it.
    pub fn want_list(&self, since: Instant) {
        self.update_health(|health| health.wanted = health.wanted.max(Some(since)));
    }

    /// Tells `subscriber` of each object there is and of every change, until the result is dropped.
    pub fn subscribe(self: &Arc<Self>, subscriber: Arc<dyn Subscriber>) -> Subscription {
        let reading = self.memory.read_by(subscriber.reader());
        let mut contents = self.contents.lock();
        let arrival = |(key, object): (&Key, &Arc<Object>)| Change {
            key: key.clone(),
            old: None,
            new: Some(object.clone()),
            cause: Cause::Initial,
            author: None,
        };
        if !contents.snapshot.objects.is_empty() {
            subscriber.clone().changed(&contents.snapshot.objects.iter().map(arrival).collect());
        }
        contents.account = subscriber.reader().account.clone();
        contents.subscribers.push(subscriber.clone());
        Subscription { store: self.clone(), subscriber, _reading: reading }
    }

    pub(super) fn has_subscribers(&self) -> bool {
        !self.contents.lock().subscribers.is_empty()
    }
}

/// Who pays for feeding it. That is the reader who can best afford to, so that a busy one slows no other's cache.
impl Store {
    pub(super) fn payer_of_cpu(&self) -> Arc<Account> {
        let contents = self.contents.lock();
        let idle = contents.accounts().find(|account| account.may_work_inline());
        let in_credit = idle.or_else(|| contents.accounts().find(|account| account.has_credit()));
        in_credit.unwrap_or(&contents.account).clone()
    }

    pub(super) fn payer_of_pages(&self) -> Arc<Account> {
        let contents = self.contents.lock();
        contents.accounts().min_by_key(|account| account.reserved()).unwrap_or(&contents.account).clone()
    }
}

/// Reading one's own writes.
impl Store {
    /// Makes `writer`'s later reads wait for this write.
    pub fn expect(&self, writer: &Arc<str>, written: &Written<'_>) {
        let selected = written.object.is_some_and(|(object, parts)| self.spec.selects(object, parts));
        let Contents { snapshot, own_writes, .. } = &mut *self.contents.lock();
        own_writes.expect(writer, written, selected, snapshot);
    }

    /// Completes when the cache shows `writer`'s writes so far to this object.
    pub async fn shows_writes_to(&self, writer: &str, key: &Key) {
        self.shows_writes(writer, key, |written| written == key).await;
    }

    /// Completes when the cache shows `writer`'s writes so far in this namespace, or in all.
    pub async fn shows_writes_in(&self, writer: &str, namespace: Option<&str>) {
        self.shows_writes(writer, &Key::new(namespace, ""), |key| namespace.is_none() || key.namespace() == namespace)
            .await;
    }

    async fn shows_writes(&self, writer: &str, first: &Key, within: impl Fn(&Key) -> bool) {
        let mut unmet = self.contents.lock().own_writes.unmet(writer, first, within);
        while !unmet.is_empty() {
            let advanced = self.advanced.notified();
            {
                let contents = self.contents.lock();
                unmet.retain(|(key, expectation)| !expectation.is_met(key, &contents.snapshot));
            }
            if !unmet.is_empty() {
                advanced.await;
            }
        }
    }
}

/// Writing, which only the watcher does.
impl Store {
    /// An object in the form in which it is kept, and as the same copy if an overlapping cache has it.
    pub fn share(&self, key: Key, object: Object) -> (Key, Arc<Object>) {
        self.shared.share(key, object)
    }

    /// Like `share`, but an object that this cache has already stays the one copy, so that a relist does not double the
    /// memory. Any other adds to `new_bytes`.
    pub(super) fn share_listed(&self, key: Key, object: Object, new_bytes: &mut usize) -> (Key, Arc<Object>) {
        let cloned = |(key, held): (&Key, &Arc<Object>)| (key.clone(), held.clone());
        let held = self.contents.lock().snapshot.objects.get_key_value(&key).map(cloned);
        let (key, object) = match held {
            Some((held_key, held)) if *held == object => return (held_key, held),
            Some((held_key, _)) => self.share(held_key, object),
            None => self.share(key, object),
        };
        *new_bytes += OBJECT_OVERHEAD + object.stored_size();
        (key, object)
    }

    /// For another cache of the same kind and shape.
    pub(super) fn shared_objects(&self) -> Arc<SharedObjects> {
        let contents = self.contents.lock();
        self.shared.start_sharing(contents.snapshot.objects.iter());
        self.shared.clone()
    }

    #[cfg(test)]
    pub fn apply(&self, key: Key, new: Option<Arc<Object>>, version: u64) {
        self.apply_event(key, new, version, LastWriters::default());
    }

    /// Applies a watch event. `new` is none for a deletion.
    pub fn apply_event(&self, key: Key, new: Option<Arc<Object>>, version: u64, writers: LastWriters) {
        let new = new.filter(|_| !self.spec.excluded.contains(&key));
        {
            let contents = &mut *self.contents.lock();
            let snapshot = &mut contents.snapshot;
            let key = snapshot.objects.get_key_value(&key).map_or(key.clone(), |(shared, _)| shared.clone());
            let old = match &new {
                Some(new) => snapshot.objects.insert(key.clone(), new.clone()),
                None => snapshot.objects.remove(&key),
            };
            snapshot.version = version;
            contents.own_writes.observed(&key, snapshot);
            let size = |object: &Option<Arc<Object>>| object.as_deref().map_or(0, Object::stored_size);
            contents.bytes = contents.bytes + size(&new) - size(&old);
            self.memory.set(contents.memory());
            if (old.is_some() || new.is_some()) && self.is_news(old.as_ref(), new.as_ref()) {
                let author = writers.author(old.as_ref().map(|old| old.stamp).unwrap_or_default());
                contents.notify([Change { key, old, new, cause: Cause::Event, author }].into());
            }
        }
        self.advanced.notify_waiters();
    }

    /// The watch has reached this version with nothing to report.
    pub(super) fn advance(&self, version: u64) {
        {
            let Contents { snapshot, own_writes, .. } = &mut *self.contents.lock();
            snapshot.version = version;
            own_writes.tidy(snapshot);
        }
        self.advanced.notify_waiters();
    }

    /// Publishes a whole list, which began at `began`, and tells how it differs from what was here.
    pub fn replace(&self, mut objects: BTreeMap<Key, Arc<Object>>, version: u64, began: Instant) {
        if !self.spec.excluded.is_empty() {
            objects.retain(|key, _| !self.spec.excluded.contains(key));
        }
        {
            let contents = &mut *self.contents.lock();
            contents.bytes = objects.values().map(|object| object.stored_size()).sum();
            let before = std::mem::replace(&mut contents.snapshot, Snapshot { objects, version, listed: Some(began) });
            self.memory.set(contents.memory());
            self.shared.stop_sharing_if_alone();
            let now = &contents.snapshot.objects;
            let cause = if before.listed.is_some() { Cause::Relist } else { Cause::Initial };
            let is_news = |(_, old, new): &Pair<'_>| self.is_news(*old, *new);
            let (vanished, listed): (Vec<_>, Vec<_>) =
                before.paired_with(&contents.snapshot).filter(is_news).partition(|(.., new)| new.is_none());
            // One that was created and deleted while no event came is in neither list, yet its writer counts on it.
            let in_neither = |key: &&Key| !before.objects.contains_key(*key) && !now.contains_key(*key);
            let unseen = contents.own_writes.unseen().filter(in_neither).map(|key| (key, None, None));
            let change = |(key, old, new): Pair<'_>| Change {
                key: key.clone(),
                old: old.cloned(),
                new: new.cloned(),
                cause,
                author: None,
            };
            contents.notify(vanished.into_iter().chain(unseen).chain(listed).map(change).collect());
            if cause == Cause::Relist {
                contents.subscribers.iter().for_each(|subscriber| subscriber.clone().relisted());
            }
            contents.own_writes.tidy(&contents.snapshot);
        }
        self.advanced.notify_waiters();
        self.update_health(|health| {
            health.listed = Some(began);
            health.problem = None;
        });
    }

    fn is_news(&self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) -> bool {
        let (Some(old), Some(new)) = (old, new) else { return true };
        let shape = &self.spec.shape;
        let only_named = matches!(shape.content, Content::Fields(_)) && !shape.keeps(&["metadata", "resourceVersion"]);
        let is_same = Arc::ptr_eq(old, new) || ((only_named || old.version() == new.version()) && old.same_fields(new));
        !is_same
    }

    pub(super) fn update_health(&self, update: impl FnOnce(&mut Health)) {
        self.health.send_if_modified(|health| {
            let before = health.clone();
            update(health);
            *health != before
        });
    }
}

/// What a watcher holds for a cache and has not applied yet. It counts as a part of the cache.
pub(super) struct Incoming<'a> {
    store: &'a Store,
    bytes: usize,
}

impl<'a> Incoming<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, bytes: 0 }
    }

    pub fn add(&mut self, bytes: usize) {
        let mut contents = self.store.contents.lock();
        self.bytes += bytes;
        contents.incoming += bytes;
        self.store.memory.set(contents.memory());
    }
}

impl Drop for Incoming<'_> {
    /// The charge is left as it is until the next change, which is commonly that these bytes are applied.
    fn drop(&mut self) {
        self.store.contents.lock().incoming -= self.bytes;
    }
}

/// A subscriber's hold on a cache.
pub struct Subscription {
    pub store: Arc<Store>,
    subscriber: Arc<dyn Subscriber>,
    _reading: Reading,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut contents = self.store.contents.lock();
        contents.subscribers.retain(|other| !Arc::ptr_eq(other, &self.subscriber));
        if let Some(other) = contents.subscribers.first() {
            contents.account = other.reader().account.clone();
        }
        let departure = |(key, object): (&Key, &Arc<Object>)| Change {
            key: key.clone(),
            old: Some(object.clone()),
            new: None,
            cause: Cause::Initial,
            author: None,
        };
        self.subscriber.clone().unsubscribed(contents.snapshot.objects.iter().map(departure).collect());
    }
}
