//! The election for one plugin's Lease, as one replica sees it: standing by, leading, and letting go.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_telemetry::metrics::METRICS;
use prometheus::IntGauge;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::lease::{Lease, lease_name};
use crate::members::Replica;
use crate::observed::ObservedLeases;
use crate::{LeaseError, WriteGate};

/// How long a free Lease is left to the replica that the plan gives it to, which is more than a poll's interval.
const COURTESY: Duration = Duration::from_millis(1500);
/// If that replica did not take it, how long it is not offered again.
const COOLING_OFF: Duration = Duration::from_secs(30);

/// Competes for one Lease until it withdraws.
pub struct Candidate {
    leaderships: mpsc::Receiver<Leadership>,
    election: JoinHandle<()>,
}

/// One unbroken holding of a Lease. Dropping it closes the write gate and then releases the Lease.
pub struct Leadership {
    /// The last holder may have written until then. None if the Lease is new.
    pub succeeded_at: Option<Instant>,
    /// The leadership should be dropped soon: it is lost, or another replica is to take over.
    pub ending: CancellationToken,
    /// The gate has closed, and whatever still runs must be cancelled.
    pub lost: CancellationToken,
    _dropped: DropGuard,
}

impl Candidate {
    pub(crate) fn new(replica: Arc<Replica>, plugin: &str, gate: Arc<WriteGate>, runtime: &Handle) -> Self {
        gate.close();
        let (sender, leaderships) = mpsc::channel(1);
        let leading = METRICS.leading.with_label_values(&[lease_name(plugin)]);
        let election = Election { replica, plugin: plugin.into(), gate, leaderships: sender, leading };
        Self { leaderships, election: runtime.spawn(election.run()) }
    }

    /// Completes when the Lease is won, which is only after the leadership before was dropped.
    pub async fn acquire(&mut self) -> Option<Leadership> {
        self.leaderships.recv().await
    }

    /// Completes once the Lease is released, so drop its leadership first.
    pub async fn withdraw(self) {
        drop(self.leaderships);
        _ = self.election.await;
    }
}

struct Election {
    replica: Arc<Replica>,
    plugin: String,
    gate: Arc<WriteGate>,
    leaderships: mpsc::Sender<Leadership>,
    leading: IntGauge,
}

struct Held {
    lease: Lease,
    /// When the last good renewal was sent, which is before anyone else saw it.
    renewed: Instant,
    /// Until then it is kept, whatever the plan says.
    settled: Instant,
    is_new: bool,
}

impl Election {
    async fn run(self) {
        let plugin = &self.plugin;
        self.announce(false);
        while let Some(mut held) = self.acquire().await {
            let lost = CancellationToken::new();
            let dropped = CancellationToken::new();
            let ending = lost.child_token();
            let succeeded_at = (!held.is_new).then(Instant::now);
            self.gate.open_until(held.renewed + self.replica.timing.renew_deadline());
            self.announce(true);
            tracing::info!(plugin, "won the Lease");
            let leadership = Leadership {
                succeeded_at,
                ending: ending.clone(),
                lost: lost.clone(),
                _dropped: dropped.clone().drop_guard(),
            };
            _ = self.leaderships.send(leadership).await;

            let settled = held.settled;
            let failure = tokio::select! {
                failure = self.keep_renewing(&mut held) => Some(failure),
                () = self.offer_when_planned_elsewhere(settled, &ending) => None,
                () = dropped.cancelled() => None,
            };
            self.gate.close();
            self.announce(false);
            if let Some(cause) = failure {
                tracing::warn!(plugin, cause, "lost the Lease");
                lost.cancel();
                dropped.cancelled().await;
            } else {
                self.release(held.lease).await;
            }
        }
        self.replica.plugins.send_modify(|plugins| _ = plugins.remove(plugin));
        _ = METRICS.leading.remove_label_values(&[lease_name(plugin)]);
    }

    fn announce(&self, held: bool) {
        self.leading.set(held.into());
        self.replica.plugins.send_modify(|plugins| _ = plugins.insert(self.plugin.clone(), held));
    }

    /// None once the candidate has withdrawn.
    async fn acquire(&self) -> Option<Held> {
        let Replica { identity, timing, leases, observed, .. } = &*self.replica;
        let mut observations = observed.subscribe();
        let mut free_since = None;
        let mut complained = false;
        loop {
            tokio::select! {
                biased;
                () = self.leaderships.closed() => return None,
                _ = observations.changed() => {}
            }
            let (lease, is_planned) = {
                let observed = observations.borrow_and_update();
                if observed.holder(&self.plugin).is_some_and(|holder| holder != identity) {
                    free_since = None;
                    continue;
                }
                (observed.lease(&self.plugin), observed.plan.get(&self.plugin) == Some(identity))
            };
            if !is_planned && free_since.get_or_insert_with(Instant::now).elapsed() < COURTESY {
                continue;
            }
            let renewed = Instant::now();
            let is_new = lease.version().is_none();
            let settled = if is_planned { renewed } else { renewed + COOLING_OFF };
            match leases.swap(&lease.held_by(identity, *timing)).await {
                Ok(lease) => return Some(Held { lease, renewed, settled, is_new }),
                Err(LeaseError::Conflict) => {}
                Err(LeaseError::AlreadyExists) => self.restore_label().await,
                Err(error) if !std::mem::replace(&mut complained, true) => {
                    tracing::warn!(plugin = self.plugin, error = error.to_string(), "cannot take the Lease");
                }
                Err(_) => {}
            }
        }
    }

    /// A Lease that has lost its label is in no list, and so would never be seen to expire.
    async fn restore_label(&self) {
        let leases = &self.replica.leases;
        if let Ok(stored) = leases.get(&lease_name(&self.plugin)).await
            && stored.version().is_some()
            && stored.clone().labelled() != stored
        {
            _ = leases.swap(&stored.labelled()).await;
        }
    }

    /// Renews the Lease for as long as that works, and then says why it did not.
    async fn keep_renewing(&self, held: &mut Held) -> String {
        let timing = self.replica.timing;
        let mut failure = None::<LeaseError>;
        loop {
            let deadline = held.renewed + timing.renew_deadline();
            let renewal = async {
                sleep(timing.retry_period() / if failure.is_some() { 8 } else { 1 }).await;
                self.renew(held, failure.is_some()).await
            };
            tokio::select! {
                biased;
                () = sleep_until(deadline) => {
                    return failure.map_or("it was not renewed in time".into(), |error| format!("it could not be renewed: {error}"));
                }
                renewed = renewal => match renewed {
                    Ok(false) => return "another replica has taken it".into(),
                    renewed => failure = renewed.err(),
                },
            }
        }
    }

    /// Whether it is still ours. After a failure it is read again, since that renewal may have been stored.
    async fn renew(&self, held: &mut Held, read_again: bool) -> Result<bool, LeaseError> {
        let Replica { identity, timing, leases, .. } = &*self.replica;
        if read_again {
            held.lease = leases.get(held.lease.name()).await?;
            if held.lease.version().is_some() && held.lease.holder() != Some(identity) {
                return Ok(false);
            }
        }
        let sent = Instant::now();
        held.lease = leases.swap(&held.lease.clone().held_by(identity, *timing)).await?;
        held.renewed = sent;
        self.gate.open_until(sent + timing.renew_deadline());
        Ok(true)
    }

    /// Never returns: the Lease is renewed until the plugin has let go of it.
    async fn offer_when_planned_elsewhere(&self, settled: Instant, ending: &CancellationToken) {
        let identity = &self.replica.identity;
        let mut observations = self.replica.observed.subscribe();
        sleep_until(settled).await;
        let is_to_move = |observed: &ObservedLeases| {
            observed.holder(&self.plugin) == Some(identity)
                && observed.plan.get(&self.plugin).is_some_and(|place| place != identity)
        };
        _ = observations.wait_for(is_to_move).await;
        ending.cancel();
        std::future::pending().await
    }

    /// If this fails, the Lease runs out instead.
    async fn release(&self, lease: Lease) {
        let Replica { identity, leases, .. } = &*self.replica;
        let mut released = leases.swap(&lease.clone().released()).await;
        if matches!(released, Err(LeaseError::Conflict))
            && let Ok(stored) = leases.get(lease.name()).await
            && stored.holder() == Some(identity)
        {
            released = leases.swap(&stored.released()).await;
        }
        match released {
            Ok(_) => tracing::info!(plugin = self.plugin, "released the Lease"),
            Err(error) => tracing::warn!(plugin = self.plugin, error = error.to_string(), "cannot release the Lease"),
        }
    }
}
