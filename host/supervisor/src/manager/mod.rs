//! Starts and stops a plugin's controllers as its versions change and its Lease is won or lost.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use bulkhead_leader::{Candidate, Elector, Leadership, WriteGate};

/// How long reconciles may go on when their version is replaced or removed, or their Lease handed over.
const HANDOVER_GRACE: Duration = Duration::from_secs(5);

/// One version of a plugin, under one set of settings.
pub trait Version {
    /// The plugin's name and write gate, if it competes with other replicas for its Lease.
    fn lease(&self) -> Option<(&str, &Arc<WriteGate>)>;

    /// Whether `old` may do something that the admin no longer allows.
    fn revokes(&self, old: &Self) -> bool;

    /// One task for each controller that is to run.
    fn workers(self: &Arc<Self>, term: &Term) -> Vec<BoxFuture<'static, ()>>;
}

/// The time for which one version runs in one role.
#[derive(Clone)]
pub struct Term {
    /// Another replica may hold the Lease.
    pub standby: bool,
    /// Another replica may have written until then.
    pub succeeded_at: Option<Instant>,
    /// No further key may start.
    pub drain: CancellationToken,
    /// Running keys must end too.
    pub cancel: CancellationToken,
}

/// The version that is to run, if any. The plugin is over when the sender is dropped.
type Versions<V> = watch::Receiver<Option<Arc<V>>>;

pub struct Manager<'a> {
    /// The sandbox's.
    pub runtime: &'a Handle,
    pub elector: Option<&'a Elector>,
    pub stopping: &'a CancellationToken,
    pub shutdown_grace: Duration,
}

impl Manager<'_> {
    /// Runs each version that comes, until there are no more. One's reconciles have all ended before the next one's
    /// begin, and before the Lease is released; a reload keeps the Lease.
    pub async fn run<V: Version>(&self, mut versions: Versions<V>) {
        let mut candidate = None::<Candidate>;
        let mut leadership = None::<Leadership>;
        loop {
            let is_over = versions.has_changed().is_err();
            let current = versions.borrow_and_update().clone().filter(|_| !is_over);
            match self.elector.zip(current.as_ref().and_then(|version| version.lease())) {
                Some((elector, (plugin, gate))) => {
                    candidate.get_or_insert_with(|| elector.compete(plugin, gate.clone()));
                }
                None => {
                    leadership = None;
                    if let Some(candidate) = candidate.take() {
                        candidate.withdraw().await;
                    }
                }
            }
            if is_over {
                return;
            }
            let Some(version) = current else {
                _ = versions.changed().await;
                continue;
            };

            let standby = candidate.is_some() && leadership.is_none();
            let workers = Workers::start(&version, self.runtime, standby, leadership.as_ref());
            let new_leadership = tokio::select! {
                _ = versions.changed() => None,
                changed = change_of_leadership(candidate.as_mut(), leadership.as_ref()) => Some(changed),
            };
            workers.stop(self.grace(&*version, versions.clone())).await;
            if let Some(changed) = new_leadership {
                leadership = changed;
            }
        }
    }

    /// Completes when the reconciles of `old` have had their time, which is none once it has lost a right.
    async fn grace<V: Version>(&self, old: &V, mut versions: Versions<V>) {
        let revoked = async {
            let is_over = versions.wait_for(|new| new.as_ref().is_none_or(|new| new.revokes(old))).await.is_err();
            if is_over {
                std::future::pending::<()>().await;
            }
        };
        let grace = if self.stopping.is_cancelled() { self.shutdown_grace } else { HANDOVER_GRACE };
        _ = tokio::time::timeout(grace, revoked).await;
    }
}

async fn change_of_leadership(
    candidate: Option<&mut Candidate>,
    leadership: Option<&Leadership>,
) -> Option<Leadership> {
    match (candidate, leadership) {
        (_, Some(leadership)) => leadership.ending.cancelled().await,
        (Some(candidate), None) => return candidate.acquire().await,
        (None, None) => std::future::pending().await,
    }
    None
}

/// The tasks that run the keys of a plugin's controllers.
struct Workers {
    tasks: JoinSet<()>,
    term: Term,
}

impl Workers {
    fn start(version: &Arc<impl Version>, runtime: &Handle, standby: bool, leadership: Option<&Leadership>) -> Self {
        let cancel = leadership.map(|leadership| leadership.lost.child_token()).unwrap_or_default();
        let succeeded_at = leadership.and_then(|leadership| leadership.succeeded_at);
        let term = Term { standby, succeeded_at, drain: cancel.child_token(), cancel };
        let mut tasks = JoinSet::new();
        for worker in version.workers(&term) {
            tasks.spawn_on(worker, runtime);
        }
        Self { tasks, term }
    }

    /// Starts no further key, and lets those that are running go on during `grace`. When this returns, none is running.
    async fn stop(mut self, grace: impl Future<Output = ()>) {
        self.term.drain.cancel();
        let mut all_ended = std::pin::pin!(async { while self.tasks.join_next().await.is_some() {} });
        tokio::select! {
            () = &mut all_ended => return,
            () = grace => self.term.cancel.cancel(),
        }
        all_ended.await;
    }
}
