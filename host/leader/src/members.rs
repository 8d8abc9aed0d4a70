//! This replica among the others: it keeps its member Lease, reads all Leases, and works out the plan.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::api::{LeaseApi, Leases};
use crate::contact::Contact;
use crate::lease::{Lease, Timing};
use crate::observed::{HELD, MEMBER_PREFIX, ObservedLeases, PLUGINS, REPORT};
use crate::plan::plan;

/// What the elections of all plugins share.
pub(crate) struct Replica {
    /// Of this process: replicas may share a host name.
    pub identity: String,
    pub timing: Timing,
    pub leases: Leases,
    /// The plugins that this replica competes for, and whether it leads each.
    pub plugins: watch::Sender<BTreeMap<String, bool>>,
    pub report: watch::Sender<Option<String>>,
    pub observed: watch::Sender<ObservedLeases>,
    pub contact: OnceLock<Contact>,
}

impl Replica {
    pub fn new(identity: String, api: Box<dyn LeaseApi>, lease_duration: Duration) -> Self {
        let timing = Timing { lease_duration };
        Self {
            identity,
            timing,
            leases: Leases { api, timeout: timing.request_timeout() },
            plugins: watch::Sender::default(),
            report: watch::Sender::default(),
            observed: watch::Sender::default(),
            contact: OnceLock::new(),
        }
    }

    pub fn member_name(&self) -> String {
        format!("{MEMBER_PREFIX}{}", self.identity.rsplit('_').next().unwrap_or_default())
    }

    /// Never returns.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.observe_leases(), self.renew_membership());
    }

    async fn observe_leases(&self) {
        let mut plugins = self.plugins.subscribe();
        let mut failing = false;
        loop {
            plugins.mark_unchanged();
            let listed = self.leases.list().await;
            let was_failing = std::mem::replace(&mut failing, listed.is_err());
            match listed {
                Ok(leases) => {
                    self.observed.send_modify(|observed| self.update_plan(observed, leases));
                    self.remove_a_dead_member().await;
                }
                Err(error) if !was_failing => tracing::warn!(error = error.to_string(), "cannot read the Leases"),
                Err(_) => {}
            }
            _ = timeout(self.timing.poll_interval(), plugins.changed()).await;
        }
    }

    fn update_plan(&self, observed: &mut ObservedLeases, leases: Vec<Lease>) {
        observed.update(leases, Instant::now());
        let mut replicas = observed.live_members(self.timing);
        replicas.insert(self.identity.clone(), self.plugins.borrow().keys().cloned().collect());
        observed.plan = plan(&replicas, |plugin| observed.holder(plugin));
    }

    async fn remove_a_dead_member(&self) {
        let dead = self.observed.borrow().dead_member();
        if let Some(lease) = dead {
            self.leases.delete(lease.name(), lease.version()).await;
        }
    }

    async fn renew_membership(&self) {
        let name = self.member_name();
        let mut plugins = self.plugins.subscribe();
        let mut report = self.report.subscribe();
        let mut lease = Lease::new(&name);
        loop {
            let current = plugins.borrow_and_update().clone();
            let list = |only_held: bool| {
                let listed = current.iter().filter(|(_, held)| **held || !only_held);
                listed.map(|(plugin, _)| plugin.as_str()).collect::<Vec<_>>().join(",")
            };
            let renewed = lease.clone().held_by(&self.identity, self.timing);
            let renewed = renewed.annotated(PLUGINS, &list(false)).annotated(HELD, &list(true));
            let renewed = report.borrow_and_update().iter().fold(renewed, |lease, text| lease.annotated(REPORT, text));
            let renewed = self.contact.get().iter().fold(renewed, |lease, contact| contact.annotate(lease));
            lease = match self.leases.swap(&renewed).await {
                Ok(stored) => stored,
                Err(_) => self.leases.get(&name).await.unwrap_or(lease),
            };
            tokio::select! {
                _ = timeout(self.timing.retry_period(), plugins.changed()) => {}
                _ = report.changed() => {}
            }
        }
    }
}
