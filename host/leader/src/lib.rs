//! Leader election: shares plugins among replicas, through one Lease for each plugin.
//!
//! Each replica also keeps a member Lease of its own, which says that it is alive and which plugins it could run. From
//! these every replica works out the same plan. The plan only spreads the work. What keeps two replicas from writing at
//! once is that every change of a Lease is a compare-and-swap, and that a leader closes its [`WriteGate`] before its
//! Lease can expire.
//!
//! Requests go through a [`LeaseApi`], so this crate needs no Kubernetes client.

mod api;
mod contact;
mod election;
mod gate;
mod lease;
mod members;
mod observed;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use api::{LeaseApi, LeaseError};
pub use contact::Contact;
pub use election::{Candidate, Leadership};
pub use gate::WriteGate;
pub use lease::{LABEL, Lease};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::members::Replica;

/// This replica's part in the elections of all plugins.
pub struct Elector {
    replica: Arc<Replica>,
    namespace: String,
    runtime: Handle,
    membership: AbortOnDropHandle<()>,
}

impl Elector {
    /// Joins the other replicas. `runtime` should be one that neither guests nor a long list can delay.
    pub fn start(api: impl LeaseApi + 'static, lease_duration: Duration, runtime: Handle) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| "bulkhead".into());
        let identity = format!("{pod}_{:016x}", fastrand::u64(..));
        let namespace = api.namespace().to_owned();
        tracing::info!(identity, namespace, "sharing the plugins with other replicas");
        let replica = Arc::new(Replica::new(identity, Box::new(api), lease_duration));
        let membership = AbortOnDropHandle::new(runtime.spawn(replica.clone().run()));
        Self { replica, namespace, runtime, membership }
    }

    /// Competes for a plugin's Lease. `gate` is open only while this replica holds it.
    pub fn compete(&self, plugin: &str, gate: Arc<WriteGate>) -> Candidate {
        Candidate::new(self.replica.clone(), plugin, gate, &self.runtime)
    }

    /// Puts into the member Lease where this replica serves its status.
    pub fn advertise(&self, contact: Contact) {
        self.replica.contact.get_or_init(|| contact);
        self.replica.plugins.send_modify(|_| ());
    }

    pub fn identity(&self) -> &str {
        &self.replica.identity
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Who held the plugin's Lease when it was last looked at.
    pub fn holder(&self, plugin: &str) -> Option<String> {
        self.replica.observed.borrow().holder(plugin).map(Into::into)
    }

    /// Puts a text on this replica's own Lease, where the others find it among their [`reports`](Self::reports).
    pub fn publish_report(&self, text: String) {
        let text = Some(text);
        self.replica.report.send_if_modified(|current| std::mem::replace(current, text.clone()) != text);
    }

    /// What each live replica has published, by its identity.
    pub fn reports(&self) -> BTreeMap<String, String> {
        self.replica.observed.borrow().reports()
    }

    /// Tells the other replicas to plan without this one. Its Leases are renewed until each candidate has withdrawn.
    pub async fn leave(&self) {
        self.membership.abort();
        self.replica.leases.delete(&self.replica.member_name(), None).await;
    }
}
