//! One cache: the objects of one kind, scope, selector and shape, shared by all who watch them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::index::Index;
use super::own_writes::OwnWrites;
use super::snapshot::Snapshot;
use super::{
    Content, Error, FieldPath, FieldSelector, Key, LabelSelector, Labels, Object, Parts, Resource, Shape, Written,
};

/// What a cache holds. Equal specs share one cache and one watch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CacheSpec {
    pub resource: Arc<Resource>,
    pub namespace: Option<String>,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub shape: Shape,
}

impl CacheSpec {
    /// Whether it can hold objects of this namespace, or of some namespace.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || namespace.is_none() || self.namespace.as_deref() == namespace
    }

    /// Whether its selectors match this whole object.
    pub fn selects(&self, object: &str, parts: &Parts<'_>) -> bool {
        (self.labels.is_empty() || self.labels.matches(&Labels::of(&parts.metadata))) && self.fields.matches(object)
    }
}

impl Display for CacheSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.resource)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in {namespace}"))?;
        let selectors = [self.labels.to_string(), self.fields.to_string()];
        selectors.iter().filter(|it| !it.is_empty()).try_for_each(|selector| write!(f, " with {selector}"))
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
    /// The kind is no longer served, and the cache will never change again.
    pub ended: bool,
}

/// How a change became known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The first list, or a subscription that starts or ends.
    Initial,
    Event,
    Relist,
}

pub struct Change<'a> {
    pub key: &'a Key,
    pub old: Option<&'a Object>,
    pub new: Option<&'a Object>,
    pub cause: Cause,
}

/// Hears of every change, in order. It is called with the store locked, so it must be quick and not call back.
pub trait Subscriber: Send + Sync {
    fn changed(&self, change: &Change<'_>);

    /// A list has taken the place of events, so states that objects had in between were never reported.
    fn relisted(&self) {}
}

/// Which objects to read, before their labels are looked at.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub namespace: Option<&'a str>,
    pub index: Option<(&'a FieldPath, &'a str)>,
}

pub struct Store {
    pub spec: CacheSpec,
    contents: Mutex<Contents>,
    health: watch::Sender<Health>,
    advanced: Notify,
}

#[derive(Default)]
struct Contents {
    snapshot: Snapshot,
    own_writes: OwnWrites,
    subscribers: Subscribers,
}

/// All that must hear of a change: the indexes, the subscribers and the count of bytes.
#[derive(Default)]
struct Subscribers {
    indexes: Vec<Index>,
    all: Vec<Arc<dyn Subscriber>>,
    bytes: usize,
}

impl Subscribers {
    fn notify(&mut self, change: &Change<'_>, shape: &Shape) {
        self.bytes = self.bytes + change.new.map_or(0, Object::stored_size) - change.old.map_or(0, Object::stored_size);
        if let (Some(old), Some(new)) = (change.old, change.new) {
            let only_named =
                matches!(shape.content, Content::Fields(_)) && !shape.keeps(&["metadata", "resourceVersion"]);
            if (only_named || old.version() == new.version()) && old.same_fields(new) {
                return;
            }
        }
        self.indexes.iter_mut().for_each(|index| index.update(change.key, change.old, change.new));
        self.all.iter().for_each(|subscriber| subscriber.changed(change));
    }
}

/// Reading. Each read calls `depend` at the instant that it looks, so no change can fall between the two.
impl Store {
    pub fn new(spec: CacheSpec) -> Arc<Self> {
        Arc::new(Self { spec, contents: Mutex::default(), health: watch::Sender::default(), advanced: Notify::new() })
    }

    pub fn get(&self, key: &Key, depend: impl FnOnce()) -> Option<Arc<Object>> {
        let contents = self.contents.lock();
        depend();
        contents.snapshot.objects.get(key).cloned()
    }

    /// In order.
    pub fn select(&self, selection: Selection<'_>, depend: impl FnOnce()) -> Vec<(Key, Arc<Object>)> {
        let contents = self.contents.lock();
        depend();
        let objects = &contents.snapshot.objects;
        let within = |key: &Key| selection.namespace.is_none_or(|namespace| key.namespace() == Some(namespace));
        let owned = |(key, object): (&Key, &Arc<Object>)| (key.clone(), object.clone());
        match selection.index {
            None => objects
                .range(Key::new(selection.namespace, "")..)
                .take_while(|(key, _)| within(key))
                .map(owned)
                .collect(),
            Some((path, value)) => {
                let index = contents.subscribers.indexes.iter().find(|index| index.path == *path);
                let keys = index.into_iter().flat_map(|index| index.keys(value)).filter(|key| within(key));
                keys.filter_map(|key| objects.get_key_value(key)).map(owned).collect()
            }
        }
    }

    /// The resource version that the watch has reached.
    pub fn version(&self) -> u64 {
        self.contents.lock().snapshot.version
    }

    /// How many objects it holds, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        let contents = self.contents.lock();
        (contents.snapshot.objects.len(), contents.subscribers.bytes)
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

    /// Tells `subscriber` of each object there is and of every change, and keeps these indexes, until dropped.
    pub fn subscribe(self: &Arc<Self>, subscriber: Arc<dyn Subscriber>, indexes: Vec<FieldPath>) -> Subscription {
        let Contents { snapshot, subscribers, .. } = &mut *self.contents.lock();
        for path in &indexes {
            match subscribers.indexes.iter_mut().find(|index| index.path == *path) {
                Some(index) => index.users += 1,
                None => subscribers.indexes.push(Index::new(path.clone(), &snapshot.objects)),
            }
        }
        for (key, object) in &snapshot.objects {
            subscriber.changed(&Change { key, old: None, new: Some(object), cause: Cause::Initial });
        }
        subscribers.all.push(subscriber.clone());
        Subscription { store: self.clone(), subscriber, indexes }
    }

    pub(super) fn has_subscribers(&self) -> bool {
        !self.contents.lock().subscribers.all.is_empty()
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
    /// Applies a watch event. `object` is none for a deletion.
    pub fn apply(&self, key: Key, object: Option<Object>, version: u64) {
        let new = object.map(|object| Arc::new(object.compress()));
        {
            let Contents { snapshot, own_writes, subscribers } = &mut *self.contents.lock();
            let key = snapshot.objects.get_key_value(&key).map_or(key.clone(), |(shared, _)| shared.clone());
            let old = match &new {
                Some(new) => snapshot.objects.insert(key.clone(), new.clone()),
                None => snapshot.objects.remove(&key),
            };
            snapshot.version = version;
            own_writes.observed(&key, snapshot);
            if old.is_some() || new.is_some() {
                let change = Change { key: &key, old: old.as_deref(), new: new.as_deref(), cause: Cause::Event };
                subscribers.notify(&change, &self.spec.shape);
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

    /// A listed object, shared with the cache's own if that is the same, so that a relist does not double the memory.
    pub fn share(&self, key: Key, object: Object) -> (Key, Arc<Object>) {
        let held = self.contents.lock().snapshot.objects.get_key_value(&key).map(|(key, it)| (key.clone(), it.clone()));
        match held {
            Some((key, held)) if *held == object => (key, held),
            Some((key, _)) => (key, Arc::new(object.compress())),
            None => (key, Arc::new(object.compress())),
        }
    }

    /// Publishes a whole list, which began at `began`, and tells how it differs from what was here.
    pub fn replace(&self, objects: BTreeMap<Key, Arc<Object>>, version: u64, began: Instant) {
        {
            let Contents { snapshot, own_writes, subscribers } = &mut *self.contents.lock();
            let before = std::mem::replace(snapshot, Snapshot { objects, version, listed: Some(began) });
            let cause = if before.listed.is_some() { Cause::Relist } else { Cause::Initial };
            let vanished = before.objects.keys().filter(|key| !snapshot.objects.contains_key(*key));
            // One that was created and deleted while no event came is in neither list, yet its writer counts on it.
            let in_neither = |key: &&Key| !before.objects.contains_key(*key) && !snapshot.objects.contains_key(*key);
            for key in vanished.chain(own_writes.unseen().filter(in_neither)).chain(snapshot.objects.keys()) {
                let old = before.objects.get(key).map(|it| &**it);
                let new = snapshot.objects.get(key).map(|it| &**it);
                subscribers.notify(&Change { key, old, new, cause }, &self.spec.shape);
            }
            if cause == Cause::Relist {
                subscribers.all.iter().for_each(|subscriber| subscriber.relisted());
            }
            own_writes.tidy(snapshot);
        }
        self.advanced.notify_waiters();
        self.update_health(|health| (health.listed, health.problem) = (Some(began), None));
    }

    pub(super) fn update_health(&self, update: impl FnOnce(&mut Health)) {
        self.health.send_if_modified(|health| {
            let before = health.clone();
            update(health);
            *health != before
        });
    }
}

/// A subscriber's hold on a cache. When it ends, the subscriber hears of each object's going.
pub struct Subscription {
    pub store: Arc<Store>,
    subscriber: Arc<dyn Subscriber>,
    indexes: Vec<FieldPath>,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let Contents { snapshot, subscribers, .. } = &mut *self.store.contents.lock();
        subscribers.all.retain(|other| !Arc::ptr_eq(other, &self.subscriber));
        subscribers.indexes.retain_mut(|index| {
            index.users -= self.indexes.iter().filter(|path| **path == index.path).count();
            index.users > 0
        });
        for (key, object) in &snapshot.objects {
            self.subscriber.changed(&Change { key, old: Some(object), new: None, cause: Cause::Initial });
        }
    }
}
