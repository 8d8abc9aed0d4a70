//! The flags for leader election.

use std::time::Duration;

use anyhow::Result;
use bulkhead_leader::Elector;
use bulkhead_runtime::cluster::{Client, Leases};

#[derive(clap::Args)]
#[command(next_help_heading = "Replicas")]
pub struct ElectionFlags {
    /// Share the plugins with other replicas, through a Lease for each
    #[arg(long, env = "BULKHEAD_LEADER_ELECT")]
    leader_elect: bool,

    /// Where the Leases are [default: the pod's namespace, or the kubeconfig's]
    #[arg(long, env = "BULKHEAD_LEADER_ELECT_NAMESPACE", value_name = "NAMESPACE")]
    leader_elect_namespace: Option<String>,

    /// How long others wait for a holder that has gone silent; it stops writing after two thirds of that
    #[arg(long, env = "BULKHEAD_LEADER_ELECT_LEASE_DURATION", value_name = "SECONDS", default_value_t = 15)]
    #[arg(value_parser = clap::value_parser!(u32).range(3..=3600))]
    leader_elect_lease_duration: u32,
}

impl ElectionFlags {
    /// None unless the flags ask for elections.
    pub fn start(&self, client: &Client) -> Result<Option<Elector>> {
        let Some(lease_duration) = self.lease_duration() else { return Ok(None) };
        // A thread and connections of their own, so that neither guests nor a long list can delay a renewal.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("leases".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        let client = client.near(&handle);

        let namespace = self.namespace(&client);
        Ok(Some(Elector::start(Leases::new(client, namespace), lease_duration, handle)))
    }

    pub fn namespace(&self, client: &Client) -> String {
        self.leader_elect_namespace.clone().unwrap_or_else(|| client.default_namespace().into())
    }

    /// None unless the flags ask for elections.
    pub fn lease_duration(&self) -> Option<Duration> {
        self.leader_elect.then(|| Duration::from_secs(self.leader_elect_lease_duration.into()))
    }
}
