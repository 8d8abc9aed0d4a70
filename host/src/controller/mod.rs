//! Decides which key runs when: watches become triggers, triggers fill a queue, and workers drain it.
//!
//! Nothing here knows how a key is reconciled; that is a [`Reconciler`]'s business.

mod dependencies;
mod dispatch;
mod echo;
mod feed;
mod history;
mod keys;
#[cfg(test)]
mod model;
mod queue;
mod run;
mod schedule;
mod spec;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use dispatch::Reconciler;
pub use echo::Intent;
pub use feed::Access;
use parking_lot::{Mutex, RwLock};
pub use queue::{Outcome, Trigger};
pub use run::{PendingWrite, Query, Run};
pub use spec::{ControllerSpec, KeySource, ShapeSpec, WatchSpec};
use tokio_util::task::AbortOnDropHandle;

use self::feed::{Condition, Feed};
use self::history::History;
use self::schedule::Schedule;
use crate::cluster::{Cluster, Error, ErrorKind, Key, Store};
use crate::observe::status::ControllerStatus;

/// How long a watch added at run time outlives the last key that depends on it.
const UNUSED_WATCH_LIFETIME: Duration = Duration::from_secs(600);

/// One controller's watches and queue. Its watches run until it is dropped; its keys only during [`work`](Self::work).
pub struct Controller {
    /// The plugin. All its controllers see each other's writes.
    pub owner: Arc<str>,
    pub spec: ControllerSpec,
    schedule: Arc<Schedule>,
    history: Mutex<History>,
    feeds: RwLock<BTreeMap<String, Supervised>>,
    feeds_started: AtomicU32,
    catching_up: AtomicBool,
    cluster: Arc<Cluster>,
    access: Arc<dyn Access>,
}

struct Supervised {
    feed: Arc<Feed>,
    _task: AbortOnDropHandle<()>,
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
    pub fn start(owner: Arc<str>, spec: ControllerSpec, cluster: Arc<Cluster>, access: Arc<dyn Access>) -> Arc<Self> {
        let schedule = Arc::new(Schedule::new(&format!("{owner}/{}", spec.name), &spec.keys));
        let (history, feeds, feeds_started, catching_up) = Default::default();
        let controller = Self { owner, spec, schedule, history, feeds, feeds_started, catching_up, cluster, access };
        let feeds = controller.spec.watches.iter().map(|watch| (watch.name.clone(), controller.supervise(watch, true)));
        let feeds = feeds.collect();
        *controller.feeds.write() = feeds;
        Arc::new(controller)
    }

    fn supervise(&self, watch: &WatchSpec, declared: bool) -> Supervised {
        let id = self.feeds_started.fetch_add(1, Ordering::Relaxed);
        let feed = Arc::new(Feed::new(id, watch.clone(), declared, self.schedule.clone()));
        let task = self.cluster.client.runtime().spawn(feed.clone().run(self.cluster.clone(), self.access.clone()));
        Supervised { feed, _task: AbortOnDropHandle::new(task) }
    }

    pub fn readiness(&self) -> Readiness {
        let mut readiness = Readiness::Ready;
        for Supervised { feed, .. } in self.feeds.read().values().filter(|it| it.feed.declared) {
            match feed.condition() {
                Condition::Starting => return Readiness::Starting,
                Condition::Waiting(reason) => readiness = Readiness::Waiting(reason),
                Condition::Absent | Condition::Filled(_) => {}
            }
        }
        readiness
    }

    pub fn status(&self) -> ControllerStatus {
        let metrics = &self.schedule.metrics;
        let waiting = match self.readiness() {
            Readiness::Starting => Some("its caches are being filled".into()),
            Readiness::Waiting(reason) => Some(reason.message),
            Readiness::Ready => {
                self.catching_up.load(Ordering::Relaxed).then(|| "its caches are catching up after a handover".into())
            }
        };
        ControllerStatus {
            name: self.spec.name.clone(),
            waiting,
            queued: metrics.depth.get().unsigned_abs(),
            running: metrics.workers.get().unsigned_abs(),
            reconciles: metrics.successes.get() + metrics.requeues.get() + metrics.error_count(),
            errors: metrics.error_count(),
            activity: self.history.lock().activity(),
        }
    }

    pub fn watch_count(&self) -> usize {
        self.feeds.read().values().map(|it| it.feed.spec.count()).sum()
    }

    pub fn has_watch(&self, name: &str) -> bool {
        self.feeds.read().contains_key(name)
    }

    /// The caches that its filled watches read from.
    pub fn stores(&self) -> Vec<Arc<Store>> {
        self.feeds.read().values().flat_map(|it| it.feed.stores().to_vec()).collect()
    }

    /// Completes when its caches show all that the server had at `since`. Call it only while no one is at `work`.
    pub async fn catch_up(&self, since: Instant) {
        self.catching_up.store(true, Ordering::Relaxed);
        self.schedule.metrics.ready.set(0);
        while self.readiness() != Readiness::Ready {
            self.schedule.attention.notified().await;
        }
        futures::future::join_all(self.stores().iter().map(|store| store.catch_up(since))).await;
    }

    /// Queues a key, unless the queue holds `most` keys already.
    pub fn enqueue(&self, key: &Key, most: usize) -> Result<(), Error> {
        self.schedule.enqueue(key, most).then_some(()).ok_or_else(|| {
            Error::new(
                ErrorKind::LimitExceeded,
                format_args!("the queue already holds {most} keys (limits.queuedKeys)"),
            )
        })
    }

    fn feed(&self, name: &str) -> Result<Arc<Feed>, Error> {
        let feeds = self.feeds.read();
        feeds.get(name).map(|it| it.feed.clone()).ok_or_else(|| {
            let known: Vec<_> = feeds.keys().collect();
            Error::bad_request(format_args!("controller {} has no watch {name:?}, only {known:?}", self.spec.name))
        })
    }

    fn add_feed(&self, watch: &WatchSpec) -> Arc<Feed> {
        let mut feeds = self.feeds.write();
        feeds.entry(watch.name.clone()).or_insert_with(|| self.supervise(watch, false)).feed.clone()
    }

    fn end_unused_feeds(&self) {
        self.feeds.write().retain(|_, it| it.feed.declared || it.feed.unused_for() < UNUSED_WATCH_LIFETIME);
    }
}
