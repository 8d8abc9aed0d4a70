//! One other cluster, as one plugin has it open.

use std::sync::Arc;

use bulkhead_net::Origin;
use bulkhead_runtime::cluster::{Availability, Error, ErrorKind};
use bulkhead_runtime::controller::{RemoteCluster, Run, Signal, Trigger};
use tokio::sync::watch;

use crate::Authorizer;

/// It never leads to another cluster. A Secret that comes to name one gets a new one of these.
pub struct Opened {
    pub server: Origin,
    /// With the plugin's rules there, and a request rate of its own.
    pub authorizer: Arc<Authorizer>,
    pub(crate) remote: Arc<RemoteCluster>,
    pub(super) availability: watch::Receiver<Availability>,
    /// It has come up, or gone down.
    pub(super) turned: Signal,
}

impl Opened {
    pub fn availability(&self) -> Availability {
        if self.remote.is_closed() { Availability::Closed } else { self.availability.borrow().clone() }
    }

    pub(super) fn trigger(&self) -> Trigger {
        Trigger::change(format!("cluster@{}", self.remote.name).into(), None)
    }

    /// For a call that is about to begin. Pass the result to `failed`.
    pub(super) fn mark(&self) -> watch::Receiver<Availability> {
        let mut availability = self.availability.clone();
        availability.mark_unchanged();
        availability
    }

    /// Has the key run again when the cluster is back, if the error may be that it was not there.
    pub(super) fn failed(&self, run: &Run, error: Error, mark: &watch::Receiver<Availability>) -> Error {
        let is_outage = matches!(error.kind, ErrorKind::Unavailable | ErrorKind::OutcomeUnknown) || error.code == 401;
        if is_outage || error.is_pending() {
            self.turned.depend(run);
            if mark.has_changed().unwrap_or_default() && self.availability() == Availability::Up {
                run.run_again(self.trigger());
            }
        }
        Error { message: format!("cluster {}: {error}", self.remote.name), ..error }
    }
}
