//! A control plane that serves one scenario after another, each time as good as new.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::journal::{Journal, Server};
use bulkhead_control_plane::proxy::Proxy;
use bulkhead_control_plane::{Admin, Checkpoint, ControlPlane, Manifest, Options};

pub struct Cluster {
    pub admin: Admin,
    /// The host reaches the API server through it, so that the journal sees its writes.
    proxy: Proxy,
    plane: ControlPlane,
    /// Before any scenario.
    pristine: Checkpoint,
    /// Before any run of the current scenario.
    prepared: Checkpoint,
    /// The CRDs in `prepared`, once there has been a scenario.
    crds: Option<Vec<Value>>,
}

impl Cluster {
    pub async fn start(journal: &Arc<Journal>, server: Server) -> Result<Self> {
        let plane = ControlPlane::start(Options::default()).await?;
        let admin = plane.admin()?;
        let proxy = Proxy::start(plane.client_config()?).await?;
        journal.attach(&proxy, server);
        let pristine = Checkpoint::take(&plane, &admin).await?;
        Ok(Self { admin, proxy, plane, prepared: pristine.clone(), pristine, crds: None })
    }

    /// Where the host reaches it.
    pub fn origin(&self) -> String {
        self.proxy.url()
    }

    pub fn host_kubeconfig(&self) -> String {
        self.plane.host_kubeconfig_through(&self.origin())
    }

    /// Has `reset` go back to a cluster with only these CRDs.
    pub async fn prepare(&mut self, crds: &[Manifest]) -> Result<()> {
        let wanted: Vec<_> = crds.iter().map(|crd| crd.object.clone()).collect();
        if self.crds.as_ref() == Some(&wanted) {
            return Ok(());
        }
        self.crds = None;
        self.plane.stop_garbage_collector();
        self.pristine.restore(&self.plane, &self.admin).await?;
        self.admin.apply_manifests(crds).await?;
        self.plane.start_garbage_collector().await?;
        self.prepared = Checkpoint::take(&self.plane, &self.admin).await?;
        self.crds = Some(wanted);
        Ok(())
    }

    /// Removes all that the last run has left.
    pub async fn reset(&self) -> Result<()> {
        self.prepared.restore(&self.plane, &self.admin).await
    }

    /// Restarts the garbage collector, which would otherwise take half a minute.
    pub async fn notice_new_crds(&mut self) -> Result<()> {
        // The next scenario is to have a collector that does not look for them.
        self.crds = None;
        self.plane.start_garbage_collector().await
    }
}
