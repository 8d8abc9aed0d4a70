//! One watch of one controller: finds its kind, checks that it may be read, and subscribes to the shared caches.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bulkhead_budget::Reader;
use futures::future::{BoxFuture, select_all};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::dependencies::WatchId;
use super::index::Index;
use super::keys::KeyMapper;
use super::listener::{Listener, Route};
use super::schedule::Schedule;
use super::{KeySource, WatchSpec};
use crate::cluster::{
    Backoff, CacheSpec, Caches, Cluster, Error, ErrorKind, Excluded, Health, Kind, Resource, Store, Subscription,
};

/// How often a kind that is not served is looked for, and a refused access is asked for again.
const POLL: Duration = Duration::from_secs(4);
/// How often an access that was allowed is checked again, unless watches are renewed more often.
const REVIEW: Duration = Duration::from_secs(60);

/// How long a cache of another cluster is read while nothing feeds it. A broken connection is replaced sooner.
const STALE_PATIENCE: Duration = Duration::from_secs(5);

/// Says whether a controller may read a cache.
pub trait Access: Send + Sync {
    /// A refusal is `NotGranted` or `Forbidden`; any other error means that the answer is not known.
    fn review<'a>(&'a self, source: &'a CacheSpec) -> BoxFuture<'a, Result<(), Error>>;

    /// The objects that a cache with this spec must not show to it.
    fn excluded_from(&self, _: &CacheSpec) -> Excluded {
        Excluded::default()
    }

    /// The plurals in this API group that it may watch, as far as they are known by name.
    fn watchable_in(&self, _group: &str) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone)]
pub enum Condition {
    /// Its first list is under way.
    Starting,
    /// It cannot be read, for this reason.
    Waiting(Error),
    /// It is optional and its kind is not served, so it is empty.
    Absent,
    /// One cache for each of its namespaces, in order.
    Filled(Arc<[Arc<Store>]>),
}

impl Condition {
    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Filled(one), Self::Filled(other)) => one.iter().map(Arc::as_ptr).eq(other.iter().map(Arc::as_ptr)),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

pub(super) struct Watch {
    pub id: WatchId,
    pub spec: WatchSpec,
    pub kind: Arc<str>,
    /// By `describe`, as opposed to at run time. Only such a watch at home holds up its controller.
    pub declared: bool,
    pub is_remote: bool,
    /// It is filled only by a list that began then or later. A cache that others have filled may be older.
    pub not_before: Option<Instant>,
    condition: Mutex<Condition>,
    last_used: Mutex<Instant>,
    schedule: Arc<Schedule>,
    reader: Arc<Reader>,
    /// One for each of the caches that it is subscribed to.
    listeners: Mutex<Vec<(Weak<Store>, Weak<Listener>)>>,
}

/// A watch as discovery resolves it.
#[derive(PartialEq)]
struct Plan {
    caches: Vec<CacheSpec>,
    mapper: KeyMapper,
}

/// What was last found out about a watch's kind.
enum LastSeen {
    Unknown,
    Served(Arc<Resource>),
    /// At that time it had no objects, in any version.
    Absent(Instant),
}

struct Attachment {
    plan: Plan,
    subscriptions: Vec<Subscription>,
}

impl Watch {
    pub fn new(id: WatchId, spec: WatchSpec, declared: bool, schedule: Arc<Schedule>, reader: Arc<Reader>) -> Self {
        let condition = Mutex::new(Condition::Starting);
        let last_used = Mutex::new(Instant::now());
        Self {
            id,
            kind: spec.kind.kind.as_str().into(),
            spec,
            declared,
            is_remote: false,
            not_before: None,
            condition,
            last_used,
            schedule,
            reader,
            listeners: Mutex::default(),
        }
    }

    pub fn condition(&self) -> Condition {
        self.condition.lock().clone()
    }

    /// None unless it is filled.
    pub fn stores(&self) -> Arc<[Arc<Store>]> {
        if let Condition::Filled(stores) = self.condition() { stores } else { Arc::default() }
    }

    /// The caches that it reads, or will read once it is filled. One that does not exist yet has its list ahead.
    pub fn present_or_future_stores(&self, caches: &Caches) -> Vec<Arc<Store>> {
        if let Condition::Filled(stores) = self.condition() {
            return stores.to_vec();
        }
        let mut stores = caches.all();
        stores.retain(|store| store.spec.resource.kind == self.spec.kind);
        stores.retain(|store| {
            let whole = CacheSpec { excluded: Excluded::default(), ..store.spec.clone() };
            self.spec.cache_specs(&whole.resource).contains(&whole)
        });
        stores
    }

    pub fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    pub fn unused_for(&self) -> Duration {
        if self.schedule.has_dependents(self.id) {
            self.touch();
        }
        self.last_used.lock().elapsed()
    }

    pub fn set(&self, condition: Condition) {
        let before = std::mem::replace(&mut *self.condition.lock(), condition.clone());
        if before.is_like(&condition) {
            return;
        }
        if let Condition::Waiting(reason) = &condition {
            let controller = self.schedule.metrics.label.as_str();
            let kind = self.is_remote.then_some(&*self.kind);
            tracing::warn!(controller, watch = self.spec.name, kind, reason = reason.message, "waiting for a watch");
        }
        self.schedule.watch_changed(self.id, &self.kind);
    }

    /// `subscribe` joins a new listener to a cache.
    pub fn listen(
        &self,
        mapper: KeyMapper,
        runtime: &Handle,
        subscribe: impl FnOnce(Arc<Listener>) -> Subscription,
    ) -> Subscription {
        let route = Route { schedule: Arc::downgrade(&self.schedule), watch: self.id, kind: self.kind.clone(), mapper };
        let paths = self.spec.index_paths().map(Some).chain(self.spec.computed_indexes.iter().map(|_| None));
        let indexes = paths.map(Index::new).collect();
        let listener = Arc::new(Listener::new(route, indexes, self.reader.clone(), runtime.clone()));
        let subscription = subscribe(listener.clone());
        let mut listeners = self.listeners.lock();
        listeners.retain(|(_, listener)| listener.strong_count() > 0);
        listeners.push((Arc::downgrade(&subscription.store), Arc::downgrade(&listener)));
        subscription
    }

    pub fn starting_again(&self) -> Error {
        Error::new(ErrorKind::NotSynced, format_args!("watch {:?} is starting again", self.spec.name))
    }

    /// It has the watch's indexes of that cache.
    pub fn listener_of(&self, store: &Store) -> Option<Arc<Listener>> {
        self.listeners.lock().iter().rfind(|(other, _)| std::ptr::eq(other.as_ptr(), store))?.1.upgrade()
    }

    /// Never returns.
    pub async fn run(self: Arc<Self>, cluster: Arc<Cluster>, access: Arc<dyn Access>) {
        let mut attachment = None::<Attachment>;
        let mut last_seen = LastSeen::Unknown;
        let mut backoff = Backoff::default();
        loop {
            if attachment.is_none() {
                cluster.client.available().await;
            }
            let discovered = cluster.discovery.changed();
            let mut review_after = REVIEW.min(cluster.client.watch_timeout());
            match self.plan(&cluster, &*access, &mut last_seen).await {
                Ok(Some(plan)) => {
                    if attachment.as_ref().is_none_or(|it| it.plan != plan || it.has_ended()) {
                        // The new caches wake keys as they fill, and those must not read the old ones.
                        if attachment.is_some() {
                            self.set(Condition::Starting);
                        }
                        attachment = Some(self.attach(plan, &cluster));
                    }
                }
                Ok(None) => {
                    self.set(Condition::Absent);
                    attachment = None;
                }
                // With the server out of reach, what was allowed a minute ago is the best that is known.
                Err(error) if !is_refusal(&error) && attachment.as_ref().is_some_and(|it| !it.has_ended()) => {
                    review_after = POLL;
                }
                Err(error) => {
                    let delay = if is_refusal(&error) { POLL } else { backoff.next(error.retry_after) };
                    let may_be_discovered = error.kind == ErrorKind::KindNotServed;
                    self.set(Condition::Waiting(error));
                    attachment = None;
                    if !may_be_discovered {
                        sleep(delay).await;
                        continue;
                    }
                }
            }
            let Some(attached) = &attachment else {
                _ = tokio::time::timeout(POLL, discovered).await;
                continue;
            };
            if attached.plan.mapper.sources != self.spec.key_sources {
                review_after = POLL;
            }
            if tokio::time::timeout(review_after, self.follow(attached)).await.is_ok() {
                cluster.discovery.forget(&self.spec.kind);
                // Discovery may go on naming a kind that cannot be listed, and the host's readiness waits for a reason.
                if matches!(self.condition(), Condition::Starting) {
                    let message = format!("the API server knows {}, but does not list it", self.spec.kind);
                    self.set(Condition::Waiting(Error::new(ErrorKind::KindNotServed, message)));
                    attachment = None;
                }
                sleep(backoff.next(None).min(POLL)).await;
            } else {
                backoff.reset();
            }
        }
    }

    /// None for an optional watch whose kind is not served.
    async fn plan(
        &self,
        cluster: &Cluster,
        access: &dyn Access,
        last_seen: &mut LastSeen,
    ) -> Result<Option<Plan>, Error> {
        let Some(resource) = cluster.discovery.resolve(&self.spec.kind, POLL / 4).await? else {
            if let Some(resource) = self.still_stored_as(cluster, access, last_seen).await? {
                let message = format!("{} is no longer served, though {resource} still exist", self.spec.kind);
                return Err(Error::new(ErrorKind::KindNotServed, message));
            }
            return if self.spec.optional { Ok(None) } else { Err(not_served(&self.spec.kind)) };
        };
        *last_seen = LastSeen::Served(resource.clone());
        cluster.discovery.require_watchable(&resource, POLL).await?;

        let mut mapper = KeyMapper::default();
        for source in &self.spec.key_sources {
            if let KeySource::Owner { owner, .. } = source {
                // Until an owner's kind is served its scope is unknown, and there are no such owners to run.
                let Some(served) = cluster.discovery.resolve(owner, POLL / 4).await? else { continue };
                mapper.cluster_scoped.extend((!served.namespaced).then(|| owner.clone()));
            }
            mapper.sources.push(source.clone());
        }
        let mut caches = self.spec.cache_specs(&resource);
        for cache in &mut caches {
            access.review(cache).await?;
            cache.excluded = access.excluded_from(cache);
        }
        Ok(Some(Plan { caches, mapper }))
    }

    /// For a kind that is not served: its resource, if only this version was withdrawn and its objects live on.
    async fn still_stored_as(
        &self,
        cluster: &Cluster,
        access: &dyn Access,
        last_seen: &mut LastSeen,
    ) -> Result<Option<Arc<Resource>>, Error> {
        let kind = &self.spec.kind;
        let stored = match &*last_seen {
            LastSeen::Served(resource) => cluster.discovery.still_stored(resource).await?.then(|| resource.clone()),
            // It waits either way.
            _ if !self.spec.optional => return Ok(None),
            LastSeen::Absent(since) if since.elapsed() < REVIEW => return Ok(None),
            _ => cluster.discovery.stored_as(kind, &access.watchable_in(kind.group())).await?,
        };
        if stored.is_none() {
            *last_seen = LastSeen::Absent(Instant::now());
        }
        Ok(stored)
    }

    fn attach(&self, plan: Plan, cluster: &Cluster) -> Attachment {
        let subscribe = |source| {
            let subscribe = |listener: Arc<Listener>| cluster.caches.subscribe(source, listener);
            self.listen(plan.mapper.clone(), cluster.client.runtime(), subscribe)
        };
        Attachment { subscriptions: plan.caches.iter().cloned().map(subscribe).collect(), plan }
    }

    /// Keeps the condition in step with the caches, until one of them ends.
    async fn follow(&self, attachment: &Attachment) {
        let stores: Arc<[_]> = attachment.subscriptions.iter().map(|it| it.store.clone()).collect();
        if let Some(since) = self.not_before {
            stores.iter().for_each(|store| store.want_list(since));
        }
        let mut receivers: Vec<_> = stores.iter().map(|store| store.health()).collect();
        let mut unfed_since = None;
        loop {
            let healths: Vec<Health> = receivers.iter_mut().map(|it| it.borrow_and_update().clone()).collect();
            if healths.iter().any(|health| health.ended) {
                return;
            }
            let is_unfed = self.is_remote && healths.iter().any(|health| health.problem.is_some());
            unfed_since = is_unfed.then(|| unfed_since.unwrap_or_else(Instant::now));
            let stale_at = unfed_since.map(|since| since + STALE_PATIENCE);
            let is_stale =
                stale_at.is_some_and(|at| at <= Instant::now() || matches!(self.condition(), Condition::Waiting(_)));
            // At home a filled cache serves on through an outage, but not once the host has lost the right to it.
            let blocking = |health: &Health| {
                health.problem.clone().filter(|it| health.listed.is_none() || it.code == 403 || is_stale)
            };
            if let Some(problem) = healths.iter().find_map(blocking) {
                self.set(Condition::Waiting(Error {
                    message: format!("cannot watch {}: {problem}", self.spec.kind),
                    ..problem
                }));
            } else if healths.iter().all(|health| health.listed.is_some() && health.listed >= self.not_before) {
                // The keys that the objects name are known only then.
                for listener in stores.iter().filter_map(|store| self.listener_of(store)) {
                    listener.caught_up().await;
                }
                self.set(Condition::Filled(stores.clone()));
            }
            let changed = select_all(receivers.iter_mut().map(|receiver| Box::pin(receiver.changed())));
            match stale_at.filter(|_| !is_stale) {
                Some(deadline) => _ = tokio::time::timeout_at(deadline, changed).await,
                None => _ = changed.await,
            }
        }
    }
}

impl Attachment {
    fn has_ended(&self) -> bool {
        self.subscriptions.iter().any(|it| it.store.health().borrow().ended)
    }
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::NotGranted | ErrorKind::KindNotServed) || error.code == 403
}

fn not_served(kind: &Kind) -> Error {
    Error::new(ErrorKind::KindNotServed, format_args!("the API server does not serve {kind}: is its CRD installed?"))
}
