//! Decides which key runs when: watches become triggers, triggers fill a queue, and workers drain it.
//!
//! Nothing here knows how a key is reconciled; that is a [`Reconciler`]'s business.

mod computed;
mod dependencies;
mod dispatch;
mod echo;
mod enqueued;
mod explain;
mod fights;
mod given;
mod history;
mod inbox;
mod index;
mod keys;
mod listener;
#[cfg(test)]
mod model;
mod notes;
mod owner;
mod queue;
mod remote;
mod restart;
mod run;
mod schedule;
mod secret;
mod signal;
mod spec;
#[cfg(test)]
mod tests;
mod trigger;
mod trouble;
mod view;
mod watch;
mod watches;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bulkhead_budget::{Charge, Reader};
pub use computed::IndexEntry;
pub use dispatch::Reconciler;
pub use echo::Intent;
pub use explain::{Concerned, ObjectName};
pub use fights::Inspection;
use futures::FutureExt;
pub use inbox::Event;
pub use notes::{Answer, Notes, Step};
pub use owner::Owner;
use parking_lot::{Mutex, RwLock};
pub use queue::Outcome;
pub use remote::RemoteCluster;
pub use run::{PendingWrite, Query, Run};
pub use secret::{FollowedSecret, SecretData, SecretState};
pub use signal::Signal;
pub use spec::{ControllerSpec, KeySource, ShapeSpec, WatchSpec};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
pub use trigger::Trigger;
pub use trouble::Warning;
pub use watch::Access;

use self::history::History;
use self::inbox::Inbox;
use self::remote::id_of;
use self::schedule::Schedule;
use self::watch::{Condition, Watch};
use self::watches::{RemoteWatches, Supervised, Watches};
use crate::cluster::{Cluster, Error, ErrorKind, Key, Resource, Store};
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::status::ControllerStatus;

/// How long a watch added at run time outlives the last key that depends on it.
const UNUSED_WATCH_LIFETIME: Duration = Duration::from_secs(600);

/// Roughly what the host keeps for another cluster besides its watches: TLS, discovery and an idle connection.
const CONNECTION_BYTES: usize = 96 << 10;

/// One controller's watches and queue. Its watches run until it is dropped; its keys only during [`work`](Self::work).
pub struct Controller {
    /// The plugin. All its controllers see each other's writes.
    pub owner: Arc<str>,
    pub spec: ControllerSpec,
    /// The kind of each declared watch, for the steps of its runs to share.
    kinds: Box<[Arc<str>]>,
    schedule: Arc<Schedule>,
    history: Mutex<History>,
    inbox: Mutex<Inbox>,
    /// A key has failed, or a fight has begun.
    troubled: Notify,
    watches: RwLock<Watches>,
    watches_started: AtomicU32,
    catching_up: AtomicBool,
    written: Mutex<LastWrites>,
    cluster: Arc<Cluster>,
    access: Arc<dyn Access>,
    /// What its caches, indexes and queue count against.
    reader: Mutex<Arc<Reader>>,
    restarter: OnceLock<AbortOnDropHandle<()>>,
}

/// When the plugin last wrote. A watch that it adds must not show anything older.
#[derive(Default)]
struct LastWrites {
    /// On another replica, until the last handover.
    elsewhere: Option<Instant>,
    /// By the name of the kind.
    here: HashMap<String, Instant>,
}

/// Whether a controller's keys can run.
#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    /// A watch is being filled.
    Starting,
    /// A watch cannot be filled, for this reason.
    Waiting(Error),
    Ready,
}

impl Controller {
    pub fn start(owner: &Owner, spec: ControllerSpec, cluster: Arc<Cluster>, access: Arc<dyn Access>) -> Arc<Self> {
        let reader = owner.new_reader();
        let schedule = Schedule::new(&format!("{}/{}", owner.name(), spec.name), &spec.keys, Charge::of(&reader));
        let controller = Arc::new(Self {
            owner: owner.name().into(),
            kinds: spec.watches.iter().map(|watch| watch.kind.kind.as_str().into()).collect(),
            spec,
            schedule: Arc::new(schedule),
            history: Mutex::new(History::new(Charge::of(&reader))),
            inbox: Mutex::default(),
            troubled: Notify::new(),
            watches: RwLock::default(),
            watches_started: AtomicU32::new(0),
            catching_up: AtomicBool::new(false),
            written: Mutex::default(),
            cluster,
            access,
            reader: Mutex::new(reader.clone()),
            restarter: OnceLock::new(),
        });
        controller.start_watches(&reader);
        let restarter = Self::restart_when_stopped(Arc::downgrade(&controller), owner.clone());
        controller
            .restarter
            .get_or_init(|| AbortOnDropHandle::new(controller.cluster.client.runtime().spawn(restarter)));
        controller
    }

    fn start_watches(&self, reader: &Arc<Reader>) {
        let watches =
            self.spec.watches.iter().map(|spec| (spec.name.clone(), self.supervise(None, spec, true, reader)));
        let watches = watches.collect();
        self.watches.write().home = watches;
    }

    fn supervise(
        &self,
        remote: Option<&Arc<RemoteCluster>>,
        spec: &WatchSpec,
        declared: bool,
        reader: &Arc<Reader>,
    ) -> Supervised {
        let id = self.watches_started.fetch_add(1, Ordering::Relaxed);
        let mut watch = Watch::new(id, spec.clone(), declared, self.schedule.clone(), reader.clone());
        let written = self.written.lock();
        let (cluster, access, written_here) = match remote {
            None => (&self.cluster, &self.access, written.here.get(&spec.kind.kind).copied()),
            Some(remote) => {
                watch.is_remote = true;
                watch.kind = format!("{}@{}", spec.kind.kind, remote.name).into();
                (&remote.cluster, &remote.access, remote.written.lock().get(&spec.kind.kind).copied())
            }
        };
        watch.not_before = written.elsewhere.max(written_here);
        let watch = Arc::new(watch);
        let run = AssertUnwindSafe(watch.clone().run(cluster.clone(), access.clone())).catch_unwind();
        let reader = reader.clone();
        let task = self.cluster.client.runtime().spawn(run.map(move |_| reader.stop("the host failed in a watch")));
        Supervised { watch, _task: AbortOnDropHandle::new(task) }
    }

    /// Starts its watches of another cluster, unless they run.
    pub fn attach(&self, remote: &Arc<RemoteCluster>) -> Result<(), Error> {
        self.check_not_stopped()?;
        if self.watches.read().remote.contains_key(&remote.id) {
            return Ok(());
        }
        let reader = self.reader();
        let mut watches = self.watches.write();
        // It is closed before it is detached, so either this sees that, or `detach` comes later.
        if !remote.is_closed() {
            watches.remote.entry(remote.id).or_insert_with(|| {
                let start = |spec: &WatchSpec| (spec.name.clone(), self.supervise(Some(remote), spec, true, &reader));
                let memory = Charge::of(&reader);
                memory.set(CONNECTION_BYTES);
                RemoteWatches { by_name: self.spec.remote_watches.iter().map(start).collect(), _memory: memory }
            });
        }
        Ok(())
    }

    /// Ends its watches of a cluster that has been closed.
    pub fn detach(&self, remote: &RemoteCluster) {
        self.watches.write().remote.remove(&remote.id);
    }

    fn reader(&self) -> Arc<Reader> {
        self.reader.lock().clone()
    }

    /// Fails from when it is stopped until it starts afresh.
    fn check_not_stopped(&self) -> Result<(), Error> {
        let Some(reason) = self.reader.lock().stop_reason().map(str::to_owned) else { return Ok(()) };
        Err(Error::new(ErrorKind::LimitExceeded, format_args!("controller {} is stopped: {reason}", self.spec.name)))
    }

    pub fn readiness(&self) -> Readiness {
        if let Err(reason) = self.check_not_stopped() {
            return Readiness::Waiting(reason);
        }
        let mut readiness = Readiness::Ready;
        for Supervised { watch, .. } in self.watches.read().home.values().filter(|it| it.watch.declared) {
            match watch.condition() {
                Condition::Starting => return Readiness::Starting,
                Condition::Waiting(reason) => readiness = Readiness::Waiting(reason),
                Condition::Absent | Condition::Filled(_) => {}
            }
        }
        readiness
    }

    /// Why its keys could not run now, whether or not anyone is at `work`.
    fn waiting(&self) -> Option<String> {
        match self.readiness() {
            Readiness::Starting => Some("its caches are being filled".into()),
            Readiness::Waiting(reason) => Some(reason.message),
            Readiness::Ready => {
                self.catching_up.load(Ordering::Relaxed).then(|| "its caches are catching up after a handover".into())
            }
        }
    }

    /// Brings `bulkhead_controller_ready` and the gauges of trouble up to date.
    pub fn publish_readiness(&self) {
        self.publish_trouble();
        METRICS
            .controller_ready
            .with_label_values(&[&self.schedule.metrics.label])
            .set(self.waiting().is_none().into());
    }

    pub fn status(&self) -> ControllerStatus {
        let (queued, running) = self.schedule.queued_and_running();
        let queued = queued + self.held_back();
        let waiting = self.waiting();
        let activity = self.activity();
        let history = self.history.lock();
        ControllerStatus {
            name: self.spec.name.clone(),
            waiting,
            queued: queued as u64,
            running: running as u64,
            reconciles: history.reconciles,
            errors: history.errors,
            activity,
        }
    }

    /// Here and below, `remote` is the cluster that is meant, if not the host's own.
    pub fn watch_count(&self, remote: Option<&Arc<RemoteCluster>>) -> usize {
        self.watches.read().of(id_of(remote)).values().map(|it| it.watch.spec.count()).sum()
    }

    pub fn has_watch(&self, remote: Option<&Arc<RemoteCluster>>, name: &str) -> bool {
        self.watches.read().of(id_of(remote)).contains_key(name)
    }

    /// The caches that its filled watches at home read from.
    pub fn stores(&self) -> Vec<Arc<Store>> {
        self.watches.read().home.values().flat_map(|it| it.watch.stores().to_vec()).collect()
    }

    /// Completes when its caches show all that the server had at `since`. Call it only while no one is at `work`.
    pub async fn catch_up(&self, since: Instant) {
        self.catching_up.store(true, Ordering::Relaxed);
        self.written.lock().elsewhere = Some(since);
        while self.readiness() != Readiness::Ready {
            self.schedule.changed.notified().await;
        }
        futures::future::join_all(self.stores().iter().map(|store| store.catch_up(since))).await;
    }

    /// Says whether its keys run on another replica. Those that are enqueued here are then dropped.
    pub fn set_standby(&self, standby: bool) {
        self.schedule.set_standby(standby);
    }

    /// As for a plugin that has forgotten everything: every named key runs, and events start over.
    pub fn start_over(&self) {
        self.start_events_over();
        self.schedule.rerun();
    }

    /// Queues a key after a delay, unless the queue holds `most` keys already.
    pub fn enqueue(&self, key: &Key, delay: Duration, most: usize) -> Result<(), Error> {
        self.check_not_stopped()?;
        self.schedule.enqueue(key, delay, most).then_some(()).ok_or_else(|| {
            Error::new(
                ErrorKind::LimitExceeded,
                format_args!("the queue already holds {most} keys (limits.queuedKeys)"),
            )
        })
    }

    fn watch(&self, remote: Option<&Arc<RemoteCluster>>, name: &str) -> Result<Arc<Watch>, Error> {
        self.check_not_stopped()?;
        let watches = self.watches.read();
        let watches = watches.of(id_of(remote));
        watches.get(name).map(|it| it.watch.clone()).ok_or_else(|| {
            if remote.is_some_and(|remote| remote.is_closed()) {
                return RemoteCluster::closed();
            }
            let known: Vec<_> = watches.keys().collect();
            Error::bad_request(format_args!("controller {} has no watch {name:?}, only {known:?}", self.spec.name))
        })
    }

    fn add_watch(&self, remote: Option<&Arc<RemoteCluster>>, spec: &WatchSpec) -> Result<Arc<Watch>, Error> {
        self.check_not_stopped()?;
        let mut watches = self.watches.write();
        let entry = watches.of_mut(id_of(remote)).ok_or_else(RemoteCluster::closed)?.entry(spec.name.clone());
        Ok(entry.or_insert_with(|| self.supervise(remote, spec, false, &self.reader())).watch.clone())
    }

    /// Notes a write that was answered, and returns the caches that must show it before the plugin reads them.
    fn note_write(
        &self,
        remote: Option<&Arc<RemoteCluster>>,
        resource: &Resource,
        namespace: Option<&str>,
    ) -> Vec<Arc<Store>> {
        let kind = &resource.kind.kind;
        // In this order, a watch that is added meanwhile either is found below or has the time.
        match remote {
            None => self.written.lock().here.insert(kind.clone(), Instant::now()),
            Some(remote) => remote.written.lock().insert(kind.clone(), Instant::now()),
        };
        let caches = &remote.map_or(&self.cluster, |remote| &remote.cluster).caches;
        let watches = self.watches.read();
        let of_kind = watches.of(id_of(remote)).values().filter(|it| it.watch.spec.kind.kind == *kind);
        let stores = of_kind.flat_map(|it| it.watch.present_or_future_stores(caches));
        stores.filter(|store| store.spec.resource.same_objects(resource) && store.spec.covers(namespace)).collect()
    }

    /// It no longer works on its keys, or has had to let go of them.
    fn forget_keys(&self) {
        self.schedule.fights.clear();
        self.history.lock().forget_keys();
    }

    fn end_unused_watches(&self) {
        self.watches.write().retain(|watch| watch.declared || watch.unused_for() < UNUSED_WATCH_LIFETIME);
    }
}
