//! The host's own cluster, and the others that a scenario declares under `clusters`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde_json::json;

use super::cluster::Cluster;
use super::journal::{Journal, Server};
use super::variables::Variables;

/// The variable that has each other cluster's `origin` and `kubeconfig` under its name.
pub const CLUSTER: &str = "cluster";

/// Each is started when a scenario first needs it, and serves later ones too.
#[derive(Default)]
pub struct Clusters(BTreeMap<Server, Cluster>);

impl Clusters {
    pub async fn start(&mut self, server: &Server, journal: &Arc<Journal>) -> Result<()> {
        if !self.0.contains_key(server) {
            self.0.insert(server.clone(), Cluster::start(journal, server.clone()).await?);
        }
        Ok(())
    }

    /// Starts these other clusters in place of any with another name, and sets their variables.
    pub async fn provide(
        &mut self,
        names: &[&String],
        journal: &Arc<Journal>,
        variables: &mut Variables,
    ) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        self.0.retain(|server, _| !matches!(server, Server::Other(name) if !names.contains(&name)));
        let mut all = json!({});
        for &name in names {
            let server = Server::Other(name.clone());
            self.start(&server, journal).await?;
            let cluster = self.get(&server)?;
            all[name] = json!({"origin": cluster.origin(), "kubeconfig": cluster.host_kubeconfig()});
        }
        variables.set(CLUSTER, all);
        Ok(())
    }

    /// Sets the same variables before there is a cluster, to check a scenario's settings with.
    pub fn stand_in(names: &[&String], variables: &mut Variables) {
        let stand_in = |(&name, port)| (name, json!({"origin": format!("http://127.0.0.1:{port}"), "kubeconfig": ""}));
        if !names.is_empty() {
            variables.set(CLUSTER, names.iter().zip(1_u32..).map(stand_in).collect());
        }
    }

    pub fn get(&self, server: &Server) -> Result<&Cluster> {
        self.0.get(server).context("the cluster is not running")
    }

    pub fn get_mut(&mut self, server: &Server) -> Result<&mut Cluster> {
        self.0.get_mut(server).context("the cluster is not running")
    }
}
