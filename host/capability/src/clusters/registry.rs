//! The other clusters that one plugin has opened, for as long as its keys depend on them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bulkhead_budget::Account;
use bulkhead_runtime::cluster::{Error, ErrorKind, Remotes};
use bulkhead_runtime::controller::{Controller, Outcome, Run, Signal};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::follower::{Follower, Plugin, Source, State};
use super::opened::Opened;
use crate::{Authorizer, Limits};

/// How long a cluster stays open after the last key that used it, as for a watch that was added at run time.
const UNUSED_LIFETIME: Duration = Duration::from_secs(600);
/// How often that is looked for. It is also the lifetime of an entry with no connection to keep.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// Secrets that are missing or unusable do not count against `limits.clusters`. There may be so many more of those.
const MOST_UNCONNECTED: usize = 4096;
/// How long `open` waits for the host's own cluster to list the Secret.
const SECRET_PATIENCE: Duration = Duration::from_secs(10);
/// A run that met a pending cluster is woken when that ends. This is only in case its plugin has other work too.
const PENDING_DELAY: Duration = Duration::from_secs(10);

type Entries = Mutex<BTreeMap<String, Entry>>;

pub struct Clusters {
    plugin: Arc<Plugin>,
    entries: Arc<Entries>,
    /// The ids of the runs under way that have met a pending cluster.
    pending: Mutex<HashSet<u64>>,
    _sweeper: Option<AbortOnDropHandle<()>>,
}

struct Entry {
    state: watch::Receiver<State>,
    changed: Arc<Signal>,
    last_used: Instant,
    _follower: AbortOnDropHandle<()>,
}

impl Clusters {
    /// `home` is the plugin's authorizer for the host's own cluster.
    pub fn new(
        home: &Arc<Authorizer>,
        account: &Arc<Account>,
        limits: Limits,
        controllers: &[Arc<Controller>],
        remotes: &Arc<Remotes>,
    ) -> Self {
        let plugin = Plugin {
            home: home.clone(),
            account: account.clone(),
            limits,
            controllers: controllers.iter().map(Arc::downgrade).collect(),
            remotes: remotes.clone(),
            slots: Arc::new(Semaphore::new(limits.clusters as usize)),
        };
        let entries = Arc::<Entries>::default();
        let sweep = || AbortOnDropHandle::new(home.cluster.client.runtime().spawn(sweep(entries.clone())));
        let sweeper = (!home.grant.clusters.is_empty()).then(sweep);
        Self { plugin: Arc::new(plugin), entries, pending: Mutex::default(), _sweeper: sweeper }
    }

    /// Each one whose Secret exists, by name.
    pub fn all(&self) -> Vec<(String, Result<Arc<Opened>, Error>)> {
        let known = |(name, entry): (&String, &Entry)| Some((name.clone(), entry.state.borrow().clone()?.transpose()?));
        self.entries.lock().iter().filter_map(known).collect()
    }

    /// A run that failed after it met a pending cluster has only come too early.
    pub fn settle(&self, run_id: u64, outcome: Outcome) -> Outcome {
        let came_early = self.pending.lock().remove(&run_id);
        if came_early && matches!(outcome, Outcome::Retry { .. }) {
            Outcome::RequeueAfter(PENDING_DELAY)
        } else {
            outcome
        }
    }

    pub(super) fn note_pending(&self, run: &Run) {
        self.pending.lock().insert(run.id);
    }

    /// The key runs again when the answer changes.
    pub(super) async fn open(&self, run: &Run, source: Source) -> Result<Option<Arc<Opened>>, Error> {
        let secret = source.secret.clone();
        let (mut state, changed) = self.follow(source)?;
        if state.borrow().is_none() {
            _ = timeout(SECRET_PATIENCE, state.wait_for(Option::is_some)).await;
        }
        let state = state.borrow();
        changed.depend(run);
        let unread = || Error::new(ErrorKind::Unavailable, format_args!("the Secret {secret} is not read yet"));
        state.clone().unwrap_or_else(|| Err(unread()))
    }

    fn follow(&self, source: Source) -> Result<(watch::Receiver<State>, Arc<Signal>), Error> {
        let mut entries = self.entries.lock();
        let most = self.plugin.limits.clusters as usize + MOST_UNCONNECTED;
        if entries.len() >= most && !entries.contains_key(&source.name) {
            let message = format!("the plugin's keys wait for {most} kubeconfigs already (limits.clusters)");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let entry = entries.entry(source.name.clone()).or_insert_with(|| {
            let (sender, state) = watch::channel(None);
            let changed = Arc::<Signal>::default();
            let follower = Follower::new(self.plugin.clone(), source, sender, changed.clone());
            let task = self.plugin.home.cluster.client.runtime().spawn(follower.run());
            Entry { state, changed, last_used: Instant::now(), _follower: AbortOnDropHandle::new(task) }
        });
        entry.last_used = Instant::now();
        Ok((entry.state.clone(), entry.changed.clone()))
    }
}

async fn sweep(entries: Arc<Entries>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        entries.lock().retain(|_, entry| {
            if entry.changed.has_dependents() {
                entry.last_used = Instant::now();
            }
            let is_settled_without_connection = matches!(*entry.state.borrow(), Some(Ok(None) | Err(_)));
            entry.last_used.elapsed() < if is_settled_without_connection { SWEEP_INTERVAL } else { UNUSED_LIFETIME }
        });
    }
}
