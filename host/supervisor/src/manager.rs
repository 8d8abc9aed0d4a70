//! Starts and stops a plugin's controllers as its versions change and its Lease is won or lost.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::running::Running;
use bulkhead_leader::{Candidate, Elector, Leadership};

/// How long reconciles may go on when their version is replaced or removed, or their Lease handed over.
const HANDOVER_GRACE: Duration = Duration::from_secs(5);

pub struct Manager<'a> {
    /// The sandbox's.
    pub runtime: &'a Handle,
    pub elector: Option<&'a Elector>,
    pub stopping: &'a CancellationToken,
    pub shutdown_grace: Duration,
}

enum Next {
    Version(Option<Arc<Running>>),
    Leadership(Option<Leadership>),
}

impl Manager<'_> {
    /// Runs each version that comes, until there are no more. One's reconciles have all ended before the next one's
    /// begin, and before the Lease is released; a reload keeps the Lease.
    pub async fn run(&self, mut versions: mpsc::Receiver<Arc<Running>>) {
        let mut current = versions.recv().await;
        let mut candidate = None::<Candidate>;
        let mut leadership = None::<Leadership>;
        loop {
            let elector = self.elector.filter(|_| current.as_ref().is_some_and(|running| running.needs_lease()));
            if let Some(candidate) = candidate.take_if(|_| elector.is_none()) {
                leadership = None;
                candidate.withdraw().await;
            }
            let Some(running) = &current else { return };
            if let (Some(elector), None) = (elector, &candidate) {
                let authorizer = &running.environment.authorizer;
                candidate = Some(elector.compete(&authorizer.plugin, authorizer.writes.clone()));
            }

            let workers =
                Workers::start(running, self.runtime, candidate.is_some() && leadership.is_none(), leadership.as_ref());
            let next = tokio::select! {
                version = versions.recv() => Next::Version(version),
                leadership = change_of_leadership(candidate.as_mut(), leadership.as_ref()) => Next::Leadership(leadership),
            };
            workers.stop(if self.stopping.is_cancelled() { self.shutdown_grace } else { HANDOVER_GRACE }).await;
            match next {
                Next::Version(version) => current = version,
                Next::Leadership(changed) => leadership = changed,
            }
        }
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
    drain: CancellationToken,
    cancel: CancellationToken,
}

impl Workers {
    fn start(running: &Arc<Running>, runtime: &Handle, standby: bool, leadership: Option<&Leadership>) -> Self {
        let cancel = leadership.map(|leadership| leadership.lost.child_token()).unwrap_or_default();
        let drain = cancel.child_token();
        let mut tasks = JoinSet::new();
        let succeeded_at = leadership.and_then(|it| it.succeeded_at);
        let controllers = running.environment.controllers.iter();
        controllers.clone().for_each(|it| it.set_standby(standby && !it.spec.every_replica));
        for controller in controllers.filter(|it| !running.settings.paused && (!standby || it.spec.every_replica)) {
            let controller = controller.clone();
            let running = running.clone();
            let drain = drain.clone();
            let cancel = cancel.clone();
            let work = async move {
                // The last holder's writes may not have reached this replica's caches yet.
                if let Some(since) = succeeded_at {
                    drain.run_until_cancelled(controller.catch_up(since)).await;
                }
                controller.work(running, drain, cancel).await;
            };
            tasks.spawn_on(work, runtime);
        }
        Self { tasks, drain, cancel }
    }

    /// Starts no further key, and gives those that are running `grace` to end. When this returns, none is running.
    async fn stop(mut self, grace: Duration) {
        self.drain.cancel();
        let mut all_ended = std::pin::pin!(async { while self.tasks.join_next().await.is_some() {} });
        if tokio::time::timeout(grace, &mut all_ended).await.is_err() {
            self.cancel.cancel();
            all_ended.await;
        }
    }
}
