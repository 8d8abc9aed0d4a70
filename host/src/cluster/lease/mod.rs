//! Shares plugins among replicas, through one Lease for each plugin.
//!
//! Each replica also keeps a Lease of its own, which says that it is alive and which plugins it could run. From these
//! every replica works out the same [`plan`]. The plan only spreads the work: what keeps two replicas from writing at
//! once is that every change of a Lease is a compare-and-swap, and that a holder stops before its Lease can expire.
//!
//! All this has its own thread and connections, so that neither guests nor a long list can delay a renewal.

mod campaign;
mod gate;
mod plan;
mod record;
mod survey;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
pub use campaign::{Candidacy, Term};
pub use gate::WriteGate;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::record::Leases;
use self::survey::Survey;
use super::{Client, ConnectOptions};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Replicas")]
pub struct ElectionOptions {
    /// Share the plugins with other replicas, through a Lease for each
    #[arg(long, env = "BULKHEAD_LEADER_ELECT")]
    leader_elect: bool,

    /// Where the Leases are [default: the pod's namespace, or the kubeconfig's]
    #[arg(long, env = "BULKHEAD_LEADER_ELECT_NAMESPACE", value_name = "NAMESPACE")]
    leader_elect_namespace: Option<String>,

    /// How long others wait for a holder that has gone silent; it stops writing after two thirds of that
    #[arg(long, env = "BULKHEAD_LEADER_ELECT_LEASE_DURATION", value_name = "SECONDS", default_value_t = 15, value_parser = clap::value_parser!(u32).range(3..=3600))]
    leader_elect_lease_duration: u32,
}

/// All times follow from how long a Lease lasts.
#[derive(Clone, Copy)]
struct Timing(Duration);

impl Timing {
    /// From the sending of the last good renewal, how long writes may start.
    fn authority(self) -> Duration {
        self.0 * 2 / 3
    }

    fn renewal(self) -> Duration {
        self.0 * 2 / 15
    }

    /// So that one that hangs leaves time for another.
    fn attempt(self) -> Duration {
        self.0 / 5
    }
}

/// What the survey and the campaigns share.
struct Election {
    /// Of this process: replicas may share a host name.
    identity: String,
    timing: Timing,
    leases: Leases,
    /// The plugins that this replica stands for, and whether it holds each.
    plugins: watch::Sender<BTreeMap<String, bool>>,
    survey: watch::Sender<Survey>,
}

pub struct Elector {
    election: Arc<Election>,
    surveyor: AbortOnDropHandle<()>,
    runtime: Option<Runtime>,
}

impl Elector {
    /// None unless the options ask for elections.
    pub async fn start(options: &ElectionOptions, cluster: &ConnectOptions) -> Result<Option<Self>> {
        if !options.leader_elect {
            return Ok(None);
        }
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("leases").enable_all().build()?;
        let cluster = cluster.clone();
        let client = runtime.spawn(async move { Client::new(&cluster).await }).await;
        let client = match client.context("cannot start the election").flatten() {
            Ok(client) => client,
            Err(error) => {
                runtime.shutdown_background();
                return Err(error);
            }
        };
        let timing = Timing(Duration::from_secs(options.leader_elect_lease_duration.into()));
        let namespace = options.leader_elect_namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| "bulkhead".into());
        let identity = format!("{pod}_{:016x}", fastrand::u64(..));
        tracing::info!(identity, namespace, "sharing the plugins with other replicas");
        let (plugins, survey) = Default::default();
        let election =
            Arc::new(Election { identity, timing, leases: Leases::new(client, namespace, timing), plugins, survey });
        let surveyor = AbortOnDropHandle::new(runtime.spawn(election.clone().attend()));
        Ok(Some(Self { election, surveyor, runtime: Some(runtime) }))
    }

    /// Competes for a plugin's Lease. `gate` is open only while this replica holds it.
    pub fn stand(&self, plugin: &str, gate: Arc<WriteGate>) -> Candidacy {
        Candidacy::new(self.election.clone(), plugin, gate)
    }

    pub fn identity(&self) -> &str {
        &self.election.identity
    }

    pub fn namespace(&self) -> &str {
        &self.election.leases.namespace
    }

    /// Who held the plugin's Lease when it was last looked at.
    pub fn holder(&self, plugin: &str) -> Option<String> {
        self.election.survey.borrow().holder(plugin).map(Into::into)
    }

    /// Tells the other replicas to plan without this one. Its Leases are renewed until each candidacy is withdrawn.
    pub async fn leave(&self) {
        self.surveyor.abort();
        self.election.leases.delete(&self.election.presence_name(), None).await;
    }
}

impl Drop for Elector {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
