//! When a plugin's controllers run: which version of them, and on whose authority.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::running::Running;
use crate::cluster::lease::{Candidacy, Elector, Term};

/// How long reconciles may go on when their version is replaced or removed, or their Lease handed over.
const HANDOVER_GRACE: Duration = Duration::from_secs(5);

pub struct Duty<'a> {
    /// The sandbox's.
    pub runtime: &'a Handle,
    pub elector: Option<&'a Elector>,
    pub stopping: &'a CancellationToken,
    pub shutdown_grace: Duration,
}

enum Turn {
    Version(Option<Arc<Running>>),
    Term(Option<Term>),
}

impl Duty<'_> {
    /// Runs each version that comes, until there are no more. One's reconciles have all ended before the next one's
    /// begin, and before the Lease is released; a reload keeps the Lease.
    pub async fn serve(&self, mut versions: mpsc::Receiver<Arc<Running>>) {
        let (mut current, mut candidacy, mut term) = (versions.recv().await, None::<Candidacy>, None::<Term>);
        loop {
            let elector = self.elector.filter(|_| current.as_ref().is_some_and(|running| running.needs_lease()));
            if let Some(candidacy) = candidacy.take_if(|_| elector.is_none()) {
                term = None;
                candidacy.withdraw().await;
            }
            let Some(running) = &current else { return };
            if let (Some(elector), None) = (elector, &candidacy) {
                let permit = &running.environment.permit;
                candidacy = Some(elector.stand(&permit.plugin, permit.writes.clone()));
            }

            let shift = Shift::begin(running, self.runtime, candidacy.is_some() && term.is_none(), term.as_ref());
            let turn = tokio::select! {
                version = versions.recv() => Turn::Version(version),
                term = change_of_term(candidacy.as_mut(), term.as_ref()) => Turn::Term(term),
            };
            shift.end(if self.stopping.is_cancelled() { self.shutdown_grace } else { HANDOVER_GRACE }).await;
            match turn {
                Turn::Version(version) => current = version,
                Turn::Term(next) => term = next,
            }
        }
    }
}

async fn change_of_term(candidacy: Option<&mut Candidacy>, term: Option<&Term>) -> Option<Term> {
    match (candidacy, term) {
        (_, Some(term)) => term.ending.cancelled().await,
        (Some(candidacy), None) => return candidacy.next_term().await,
        (None, None) => std::future::pending().await,
    }
    None
}

/// A stretch of time in which some of a plugin's controllers run their keys.
struct Shift {
    workers: JoinSet<()>,
    drain: CancellationToken,
    cancel: CancellationToken,
}

impl Shift {
    fn begin(running: &Arc<Running>, runtime: &Handle, standby: bool, term: Option<&Term>) -> Self {
        let cancel = term.map(|term| term.lost.child_token()).unwrap_or_default();
        let (drain, mut workers, succeeded_at) =
            (cancel.child_token(), JoinSet::new(), term.and_then(|it| it.succeeded_at));
        let controllers = running.environment.controllers.iter();
        for controller in controllers.filter(|it| !running.settings.paused && (!standby || it.spec.every_replica)) {
            let (controller, running, drain, cancel) =
                (controller.clone(), running.clone(), drain.clone(), cancel.clone());
            let work = async move {
                // The last holder's writes may not have reached this replica's caches yet.
                if let Some(since) = succeeded_at {
                    drain.run_until_cancelled(controller.catch_up(since)).await;
                }
                controller.work(running, drain, cancel).await;
            };
            workers.spawn_on(work, runtime);
        }
        Self { workers, drain, cancel }
    }

    /// Starts no further key, and gives those that are running `grace` to end. When this returns, none is running.
    async fn end(mut self, grace: Duration) {
        self.drain.cancel();
        let mut all_ended = std::pin::pin!(async { while self.workers.join_next().await.is_some() {} });
        if tokio::time::timeout(grace, &mut all_ended).await.is_err() {
            self.cancel.cancel();
            all_ended.await;
        }
    }
}
