//! One run of one key: reads from the caches, and notes what it reads and writes so that a change runs it again.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_budget::Buffer;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::dependencies::Dependency;
use super::echo::EventId;
use super::listener::Candidates;
use super::remote::{RemoteCluster, id_of};
use super::watch::{Condition, Watch};
use super::{Controller, Intent, KeySource, Notes, Step, Trigger, WatchSpec};
use crate::cluster::{Content, Error, ErrorKind, Key, LabelSelector, Object, Resource, Store, Written};

/// How long a cached read waits to see its plugin's own writes.
const OWN_WRITES_PATIENCE: Duration = Duration::from_secs(10);
/// After so many of a cached list, other plugins get the thread.
const OBJECTS_PER_TURN: usize = 128;

pub struct Run {
    pub controller: Arc<Controller>,
    pub key: Key,
    pub trigger: Trigger,
    /// Follows the run through the log.
    pub id: u64,
    /// The run must end now, and do nothing more.
    pub cancelled: CancellationToken,
    /// What a large reply counts against.
    pub replies: Option<Arc<Buffer>>,
    /// The cluster that the call under way is for, if not the host's own.
    pub remote: Option<Arc<RemoteCluster>>,
    /// How many runs of the key in a row have failed before it.
    pub failures: u32,
    /// Its calls so far.
    pub notes: Arc<Notes>,
    /// The resources that it has read live, and so may know more of than a cache shows.
    read_live: Vec<Resource>,
}

/// Which of a watch's objects to read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Query {
    pub watch: String,
    pub namespace: Option<String>,
    pub labels: LabelSelector,
    /// An index's name and a value.
    pub index: Option<(String, String)>,
    /// Left out unless set, so that it equals the same query in an older recording.
    #[serde(rename = "metadataOnly", skip_serializing_if = "std::ops::Not::not")]
    pub metadata_only: bool,
}

/// Cached reads.
impl Run {
    pub(super) fn new(controller: Arc<Controller>, key: Key, trigger: Trigger, cancelled: CancellationToken) -> Self {
        Self {
            controller,
            key,
            trigger,
            id: fastrand::u64(..),
            cancelled,
            replies: None,
            remote: None,
            failures: 0,
            notes: Arc::default(),
            read_live: Vec::new(),
        }
    }

    /// For reading the watches of a controller that is never at `work`, so that nothing depends on what is read.
    pub fn reading(controller: Arc<Controller>, key: Key) -> Self {
        Self::new(controller, key, Trigger::Start, CancellationToken::new())
    }

    pub async fn get(&self, name: &str, key: &Key) -> Result<Option<String>, Error> {
        let watch = self.controller.watch(self.remote.as_ref(), name)?;
        let stores = self.stores_of(&watch)?;
        let Some(resource) = stores.first().map(|store| &store.spec.resource) else { return Ok(None) };
        let key = resource.scoped(key);
        if resource.namespaced && key.namespace().is_none() {
            return Err(Error::bad_request(format_args!("{} {:?} needs a namespace", watch.kind, key.name())));
        }
        let Some(store) = stores.iter().find(|store| store.spec.covers(key.namespace())) else { return Ok(None) };
        if store.spec.excluded.contains(&key) {
            let message = format!("{} {key} is kept from the plugin by its allow.http or allow.clusters", watch.kind);
            return Err(Error::new(ErrorKind::NotGranted, message));
        }
        self.patiently(&watch, store.shows_writes_to(&self.controller.owner, &key)).await?;
        let Some(object) = store.get(&key, || self.depend_on_object(&watch, &key)) else { return Ok(None) };
        if resource.is_secrets() {
            self.notes.gave_secret(&object);
        }
        Ok(Some(object.to_json(&watch.spec.kind)))
    }

    /// Whether the watch of this name is for this namespace by name, and not as one of all.
    pub fn watch_names(&self, name: &str, namespace: &str) -> bool {
        let watch = self.controller.watch(self.remote.as_ref(), name);
        watch.is_ok_and(|watch| watch.spec.namespaces.iter().any(|it| it == namespace))
    }

    /// What each of the controller's caches that could hold an object has of it, whatever the watch's name.
    pub async fn find(&self, resource: &Resource, key: &Key) -> Result<Vec<(Arc<Store>, Option<Arc<Object>>)>, Error> {
        let watching = self.watching(resource, key.namespace());
        self.check_not_starting(resource)?;
        let mut found = Vec::new();
        for (watch, store) in watching {
            self.patiently(&watch, store.shows_writes_to(&self.controller.owner, key)).await?;
            let object = store.get(key, || self.depend_on_object(&watch, key));
            found.push((store, object));
        }
        Ok(found)
    }

    /// Fails rather than return more than `most_bytes`.
    pub async fn list(&self, query: &Query, most_bytes: usize) -> Result<Vec<String>, Error> {
        let watch = self.controller.watch(self.remote.as_ref(), &query.watch)?;
        let index = query.index.as_ref();
        let index = index.map(|(name, value)| watch.spec.index_position(name).map(|position| (position, &**value)));
        let index = index.transpose()?;
        let mut found = Vec::new();
        let mut bytes = 0;
        query.labels.check()?;
        for store in self.stores_of(&watch)?.iter() {
            let namespace = query.namespace.as_deref().filter(|_| store.spec.resource.namespaced);
            if let Some(label) =
                query.labels.labels().find(|label| !store.spec.shape.keeps(&["metadata", "labels", label]))
            {
                return Err(Error::bad_request(format_args!(
                    "watch {:?} does not keep the label {label}",
                    query.watch
                )));
            }
            if !store.spec.covers(namespace) {
                continue;
            }
            self.patiently(&watch, store.shows_writes_in(&self.controller.owner, namespace)).await?;
            let Candidates { objects, unchecked } = match index {
                Some((index, value)) => self.by_index(&watch, store, index, value).await?,
                None => {
                    let depend = || self.depend(Dependency::objects(watch.id, namespace, &query.labels));
                    Candidates { objects: store.select(namespace, depend), unchecked: Default::default() }
                }
            };
            // The plugin checks the results of a computed index itself.
            let field = index.and_then(|(index, value)| Some((&watch.spec.indexes.get(index)?.1, value)));
            let has_value =
                |object: &Object| field.is_none_or(|(path, value)| object.values(path).iter().any(|it| it == value));
            for (count, (key, object)) in (1..).zip(objects) {
                if count % OBJECTS_PER_TURN == 0 {
                    tokio::task::yield_now().await;
                }
                if (namespace.is_none() || key.namespace() == namespace)
                    && object.is_selected_by(&query.labels)
                    && (!unchecked.contains(&key) || has_value(&object))
                {
                    let kind = &watch.spec.kind;
                    let json = if query.metadata_only { object.metadata_json(kind) } else { object.to_json(kind) };
                    bytes += json.len();
                    if bytes > most_bytes {
                        let message =
                            format!("the objects are over {most_bytes} bytes (limits.replyBytes): narrow the query");
                        return Err(Error::new(ErrorKind::LimitExceeded, message));
                    }
                    self.reserve_for_reply(bytes).await?;
                    found.push(json);
                    if !query.metadata_only && store.spec.resource.is_secrets() {
                        self.notes.gave_secret(&object);
                    }
                }
            }
        }
        Ok(found)
    }

    async fn by_index(&self, watch: &Watch, store: &Store, index: usize, value: &str) -> Result<Candidates, Error> {
        let listener = watch.listener_of(store).ok_or_else(|| watch.starting_again())?;
        let dependency = match watch.spec.indexes.get(index) {
            Some(_) => Dependency::index(watch.id, index, value),
            // Any change may give an object the value, for all that the host knows.
            None => Dependency::objects(watch.id, None, &LabelSelector::default()),
        };
        listener.find(store, index, value, || self.depend(dependency)).await.ok_or_else(|| watch.starting_again())
    }

    /// Waits until the memory budget has room for a reply of this size.
    pub async fn reserve_for_reply(&self, bytes: usize) -> Result<(), Error> {
        let Some(replies) = &self.replies else { return Ok(()) };
        Ok(replies.reach(bytes).await?)
    }

    /// Starts a watch, or keeps it alive, and says whether it is filled. The key runs again when that changes.
    pub fn add_watch(&self, spec: &WatchSpec) -> Result<bool, Error> {
        let watch = self.controller.add_watch(self.remote.as_ref(), spec)?;
        if watch.spec != *spec {
            return Err(Error::bad_request(format_args!("another watch is already named {:?}", spec.name)));
        }
        watch.touch();
        self.depend(Dependency::condition(watch.id));
        match watch.condition() {
            Condition::Waiting(reason) if matches!(reason.kind, ErrorKind::NotGranted | ErrorKind::Forbidden) => {
                Err(reason)
            }
            condition => Ok(matches!(condition, Condition::Filled(_))),
        }
    }

    pub(super) fn stores_of(&self, watch: &Watch) -> Result<Arc<[Arc<Store>]>, Error> {
        let unfilled = match watch.condition() {
            Condition::Filled(stores) => return Ok(stores),
            Condition::Absent => Ok(Arc::default()),
            Condition::Waiting(reason) if matches!(reason.kind, ErrorKind::NotGranted | ErrorKind::Forbidden) => {
                Err(reason)
            }
            Condition::Waiting(reason) => Err(Error { kind: ErrorKind::NotSynced, ..reason }),
            Condition::Starting if watch.is_remote => Err(being_filled(watch)),
            Condition::Starting => {
                Err(Error::new(ErrorKind::NotSynced, format_args!("watch {:?} is not filled yet", watch.spec.name)))
            }
        };
        self.depend(Dependency::condition(watch.id));
        unfilled
    }

    /// Another cluster's first runs come before its caches are filled, and would each ask the server instead.
    fn check_not_starting(&self, resource: &Resource) -> Result<(), Error> {
        let Some(remote) = &self.remote else { return Ok(()) };
        let watches = self.controller.watches.read();
        let mut watches = watches.of(Some(remote.id)).values().map(|it| &it.watch);
        let starting =
            watches.find(|it| it.spec.kind == resource.kind && matches!(it.condition(), Condition::Starting));
        starting.map_or(Ok(()), |watch| Err(being_filled(watch)))
    }

    /// Has the key run once more after this run.
    pub fn run_again(&self, trigger: Trigger) {
        self.controller.schedule.wake(&self.key, trigger);
    }

    async fn patiently(&self, watch: &Watch, caught_up: impl Future<Output = ()>) -> Result<(), Error> {
        let mut caught_up = std::pin::pin!(caught_up);
        // There is seldom anything to wait for, and then no timer is needed.
        if futures::poll!(&mut caught_up).is_ready() {
            return Ok(());
        }
        Box::pin(tokio::time::timeout(OWN_WRITES_PATIENCE, caught_up)).await.map_err(|_| {
            let message =
                format!("watch {:?} has not shown the plugin's own writes in {OWN_WRITES_PATIENCE:?}", watch.spec.name);
            Error::new(ErrorKind::NotSynced, message)
        })
    }

    fn depend(&self, dependency: Dependency) {
        if !self.controller.spec.explicit_triggers || dependency.is_condition() {
            self.controller.schedule.depend(&self.key, dependency);
        }
    }

    pub(super) fn depend_on_condition(&self, watch: &Watch) {
        self.depend(Dependency::condition(watch.id));
    }

    fn depend_on_object(&self, watch: &Watch, key: &Key) {
        let wakes_anyway = *key == self.key && watch.spec.key_sources.contains(&KeySource::Object);
        if !wakes_anyway {
            self.depend(Dependency::object(watch.id, key));
        }
    }
}

/// What its calls are to those who ask for an explanation.
impl Run {
    /// A call that concerns an object or, if the key has no name, the objects of its namespace.
    pub fn step(&self, verb: &'static str, kind: &str, object: &Key) -> Step {
        let kind = match &self.remote {
            Some(remote) => format!("{kind}@{}", remote.name).into(),
            None => self.controller.kinds.iter().find(|it| ***it == *kind).map_or_else(|| kind.into(), Arc::clone),
        };
        Step::new(verb, kind, Some(object.clone()))
    }

    /// Like `step`, for a read from the watch of this name.
    pub fn cached_step(&self, verb: &'static str, watch: &str, object: &Key) -> Option<Step> {
        let kind = match self.controller.spec.watches.iter().position(|it| it.name == watch) {
            Some(declared) if self.remote.is_none() => self.controller.kinds[declared].clone(),
            _ => self.controller.watch(self.remote.as_ref(), watch).ok()?.kind.clone(),
        };
        Some(Step::new(verb, kind, Some(object.clone())))
    }
}

/// Live requests. Each is noted before it is sent, so that no change after the server's answer is missed.
impl Run {
    pub fn will_get(&mut self, resource: &Resource, key: &Key) {
        self.depend_on(resource, key);
        self.note_live_read(resource);
    }

    /// Runs the key again when this object changes, if a watch of the controller has it.
    pub fn depend_on(&self, resource: &Resource, key: &Key) {
        for (watch, _) in self.watching(resource, key.namespace()) {
            self.depend_on_object(&watch, key);
            self.depend(Dependency::live(watch.id));
        }
    }

    pub fn will_list(&mut self, resource: &Resource, namespace: Option<&str>, labels: &LabelSelector) {
        for (watch, store) in self.watching(resource, namespace) {
            let kept = labels.labels().all(|label| store.spec.shape.keeps(&["metadata", "labels", label]));
            let any = LabelSelector::default();
            self.depend(Dependency::objects(watch.id, namespace, if kept { labels } else { &any }));
            self.depend(Dependency::live(watch.id));
        }
        self.note_live_read(resource);
    }

    /// `key` has an empty name if the server is to make one up. `siblings` are the plugin's controllers, this one too.
    pub fn will_write<'a>(
        &'a self,
        resource: &'a Resource,
        key: &Key,
        siblings: &'a [Arc<Controller>],
    ) -> PendingWrite<'a> {
        self.controller.schedule.begin_write(&self.key);
        let mut caches = Vec::new();
        for controller in siblings {
            for (watch, store) in watching(controller, self.remote.as_ref(), resource, key.namespace()) {
                let has_echo = Arc::ptr_eq(controller, &self.controller) && !controller.spec.explicit_triggers;
                let watch = has_echo.then_some(watch);
                let before = store.get(key, || watch.iter().for_each(|watch| self.depend_on_object(watch, key)));
                caches.push(Affected { watch, store, before });
            }
        }
        PendingWrite { run: self, resource, siblings, named: !key.name().is_empty(), caches, echoes: Vec::new() }
    }

    pub(super) fn watching(&self, resource: &Resource, namespace: Option<&str>) -> Vec<(Arc<Watch>, Arc<Store>)> {
        for watch in self.controller.watches.read().of(id_of(self.remote.as_ref())).values().map(|it| &it.watch) {
            let is_kind =
                watch.spec.kind.kind == resource.kind.kind && watch.spec.kind.group() == resource.kind.group();
            if is_kind && watch.stores().is_empty() {
                self.depend(Dependency::condition(watch.id));
            }
        }
        watching(&self.controller, self.remote.as_ref(), resource, namespace)
    }

    fn note_live_read(&mut self, resource: &Resource) {
        if !self.read_live.contains(resource) {
            self.read_live.push(resource.clone());
        }
    }
}

fn being_filled(watch: &Watch) -> Error {
    Error::pending(format_args!("watch {:?} is not filled yet", watch.spec.name))
}

fn watching(
    controller: &Controller,
    remote: Option<&Arc<RemoteCluster>>,
    resource: &Resource,
    namespace: Option<&str>,
) -> Vec<(Arc<Watch>, Arc<Store>)> {
    let mut found = Vec::new();
    for watch in controller
        .watches
        .read()
        .of(id_of(remote))
        .values()
        .map(|it| &it.watch)
        .filter(|watch| watch.spec.kind.kind == resource.kind.kind)
    {
        let stores = watch.stores();
        let covering = stores.iter().filter(|it| it.spec.resource.same_objects(resource) && it.spec.covers(namespace));
        found.extend(covering.map(|store| (watch.clone(), store.clone())));
    }
    found
}

/// A cache that a write may show up in.
struct Affected {
    /// If the write's event there could be an echo, which wakes nothing.
    watch: Option<Arc<Watch>>,
    store: Arc<Store>,
    before: Option<Arc<Object>>,
}

/// A write under way. If it is dropped unanswered, every event wakes the key.
pub struct PendingWrite<'a> {
    run: &'a Run,
    resource: &'a Resource,
    siblings: &'a [Arc<Controller>],
    named: bool,
    caches: Vec<Affected>,
    echoes: Vec<EventId>,
}

impl PendingWrite<'_> {
    /// The write went through.
    pub fn answered(mut self, written: &Written<'_>, intent: Intent<'_>) {
        let run = self.run;
        let note = |it: &Arc<Controller>| it.note_write(run.remote.as_ref(), self.resource, written.key.namespace());
        for store in self.siblings.iter().flat_map(note) {
            store.expect(&run.controller.owner, written);
        }
        for Affected { watch, store, before } in &self.caches {
            let Some(watch) = watch else { continue };
            let selected = written.object.filter(|(object, parts)| store.spec.selects(object, parts));
            let after = || selected.map(|(_, parts)| Object::cut(parts, &store.spec.shape));
            if !self.named || before.is_none() {
                // The name may be known only now, and a relist shows no trace of a new object that is gone again.
                let held = store.get(&written.key, || run.depend_on_object(watch, &written.key));
                if store.version() > written.version && held.as_deref() != after().as_ref() {
                    let trigger = Trigger::change(watch.kind.clone(), Some(written.key.clone()));
                    run.controller.schedule.wake(&run.key, trigger);
                }
            }
            let is_echo = match (intent, before) {
                (_, Some(before)) if before.version() >= written.version => false,
                (Intent::Changed, _) => true,
                (_, Some(before)) => {
                    // What a smaller shape leaves out cannot be compared, but the key may have read it live.
                    let resource = &store.spec.resource;
                    let sees_all = store.spec.shape.content == Content::Whole
                        || !run.read_live.iter().any(|read| read.same_objects(resource));
                    let json = |object: &Object| object.to_json(&resource.kind);
                    sees_all && after().is_some_and(|after| intent.explains(&json(before), &json(&after)))
                }
                (_, None) => false,
            };
            if is_echo && selected.is_some() {
                self.echoes.extend(EventId::new(watch.id, &written.uid, written.version));
            }
        }
    }
}

impl Drop for PendingWrite<'_> {
    fn drop(&mut self) {
        self.run.controller.schedule.end_write(&self.run.key, std::mem::take(&mut self.echoes));
    }
}
