//! One replica's dealings with one plugin's Lease: standing by, holding, and letting go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::IntGauge;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::record::{Record, lease_name};
use super::{Election, WriteGate};
use crate::cluster::{Error, ErrorKind};
use crate::observe::metrics::METRICS;

/// How long a free Lease is left to the replica that the plan gives it to.
const COURTESY: Duration = Duration::from_millis(900);
/// If that replica did not take it, how long it is not offered again.
const COOLING_OFF: Duration = Duration::from_secs(30);

/// A replica's bid for one Lease.
pub struct Candidacy {
    terms: mpsc::Receiver<Term>,
    campaign: JoinHandle<()>,
}

/// One unbroken holding of a Lease. Dropping it closes the write gate and then releases the Lease.
pub struct Term {
    /// The last holder may have written until then. None if the Lease is new.
    pub succeeded_at: Option<Instant>,
    /// The term should be dropped soon: it is lost, or another replica is to take over.
    pub ending: CancellationToken,
    /// The gate has closed, and whatever still runs must be cancelled.
    pub lost: CancellationToken,
    _dropped: DropGuard,
}

impl Candidacy {
    pub(super) fn new(election: Arc<Election>, plugin: &str, gate: Arc<WriteGate>) -> Self {
        gate.close();
        let (runtime, (sender, terms)) = (election.leases.client.runtime().clone(), mpsc::channel(1));
        let leading = METRICS.leading.with_label_values(&[lease_name(plugin)]);
        let campaign = Campaign { election, plugin: plugin.into(), gate, terms: sender, leading };
        Self { terms, campaign: runtime.spawn(campaign.run()) }
    }

    /// Completes when the Lease is won, which is only after the term before was dropped.
    pub async fn next_term(&mut self) -> Option<Term> {
        self.terms.recv().await
    }

    /// Completes once the Lease is released, so drop its term first.
    pub async fn withdraw(self) {
        drop(self.terms);
        _ = self.campaign.await;
    }
}

struct Campaign {
    election: Arc<Election>,
    plugin: String,
    gate: Arc<WriteGate>,
    terms: mpsc::Sender<Term>,
    leading: IntGauge,
}

struct Holding {
    record: Record,
    /// When the last good renewal was sent, which is before anyone else saw it.
    renewed: Instant,
    /// Until then it is kept, whatever the plan says.
    settled: Instant,
    is_new: bool,
}

impl Campaign {
    async fn run(self) {
        let plugin = &self.plugin;
        self.announce(false);
        while let Some(mut holding) = self.win().await {
            let (lost, dropped) = (CancellationToken::new(), CancellationToken::new());
            let (ending, succeeded_at) = (lost.child_token(), (!holding.is_new).then(Instant::now));
            self.gate.open_until(holding.renewed + self.election.timing.authority());
            self.announce(true);
            tracing::info!(plugin, "won the Lease");
            let term = Term {
                succeeded_at,
                ending: ending.clone(),
                lost: lost.clone(),
                _dropped: dropped.clone().drop_guard(),
            };
            _ = self.terms.send(term).await;

            let settled = holding.settled;
            let failure = tokio::select! {
                failure = self.keep(&mut holding) => Some(failure),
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
                self.release(holding.record).await;
            }
        }
        self.election.plugins.send_modify(|plugins| _ = plugins.remove(plugin));
        _ = METRICS.leading.remove_label_values(&[lease_name(plugin)]);
    }

    fn announce(&self, held: bool) {
        self.leading.set(held.into());
        self.election.plugins.send_modify(|plugins| _ = plugins.insert(self.plugin.clone(), held));
    }

    /// None once the candidacy is withdrawn.
    async fn win(&self) -> Option<Holding> {
        let Election { identity, timing, leases, survey, .. } = &*self.election;
        let (mut surveys, mut free_since, mut complained) = (survey.subscribe(), None, false);
        loop {
            tokio::select! {
                biased;
                () = self.terms.closed() => return None,
                _ = surveys.changed() => {}
            }
            let (record, is_planned) = {
                let survey = surveys.borrow_and_update();
                if survey.holder(&self.plugin).is_some_and(|holder| holder != identity) {
                    free_since = None;
                    continue;
                }
                (survey.record(&self.plugin), survey.plan.get(&self.plugin) == Some(identity))
            };
            if !is_planned && free_since.get_or_insert_with(Instant::now).elapsed() < COURTESY {
                continue;
            }
            let (renewed, is_new) = (Instant::now(), record.version().is_none());
            let settled = if is_planned { renewed } else { renewed + COOLING_OFF };
            match leases.swap(&record.held_by(identity, *timing)).await {
                Ok(record) => return Some(Holding { record, renewed, settled, is_new }),
                Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists) => {}
                Err(error) if !std::mem::replace(&mut complained, true) => {
                    tracing::warn!(plugin = self.plugin, error = error.message, "cannot take the Lease");
                }
                Err(_) => {}
            }
        }
    }

    /// Renews the Lease for as long as that works, and then says why it did not.
    async fn keep(&self, holding: &mut Holding) -> String {
        let (timing, mut failure) = (self.election.timing, None::<Error>);
        loop {
            let deadline = holding.renewed + timing.authority();
            let renewal = async {
                sleep(timing.renewal() / if failure.is_some() { 8 } else { 1 }).await;
                self.renew(holding, failure.is_some()).await
            };
            tokio::select! {
                biased;
                () = sleep_until(deadline.into()) => {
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
    async fn renew(&self, holding: &mut Holding, read_again: bool) -> Result<bool, Error> {
        let Election { identity, timing, leases, .. } = &*self.election;
        if read_again {
            holding.record = leases.get(holding.record.name()).await?;
            if holding.record.version().is_some() && holding.record.holder() != Some(identity) {
                return Ok(false);
            }
        }
        let sent = Instant::now();
        holding.record = leases.swap(&holding.record.clone().held_by(identity, *timing)).await?;
        holding.renewed = sent;
        self.gate.open_until(sent + timing.authority());
        Ok(true)
    }

    /// Never returns: the Lease is renewed until the plugin has let go of it.
    async fn offer_when_planned_elsewhere(&self, settled: Instant, ending: &CancellationToken) {
        let (identity, mut surveys) = (&self.election.identity, self.election.survey.subscribe());
        sleep_until(settled.into()).await;
        let is_to_move = |survey: &super::Survey| {
            survey.holder(&self.plugin) == Some(identity)
                && survey.plan.get(&self.plugin).is_some_and(|place| place != identity)
        };
        _ = surveys.wait_for(is_to_move).await;
        ending.cancel();
        std::future::pending().await
    }

    /// If this fails, the Lease runs out instead.
    async fn release(&self, record: Record) {
        let Election { identity, leases, .. } = &*self.election;
        let mut released = leases.swap(&record.clone().released()).await;
        if released.as_ref().is_err_and(|error| error.kind == ErrorKind::Conflict)
            && let Ok(stored) = leases.get(record.name()).await
            && stored.holder() == Some(identity)
        {
            released = leases.swap(&stored.released()).await;
        }
        match released {
            Ok(_) => tracing::info!(plugin = self.plugin, "released the Lease"),
            Err(error) => tracing::warn!(plugin = self.plugin, error = error.message, "cannot release the Lease"),
        }
    }
}
