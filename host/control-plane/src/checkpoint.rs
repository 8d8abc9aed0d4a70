//! Takes a running cluster back to an earlier state, for a small part of what a new control plane costs.
//!
//! It writes to etcd, where no finalizer, webhook or immutable field is in the way. The API server takes that for the
//! work of another API server, so its caches and all watches follow, and nothing has to restart.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::etcd::{Entries, Etcd};
use crate::{Admin, ControlPlane, named};

const CRDS: &str = "/registry/apiextensions.k8s.io/customresourcedefinitions/";
const NAMESPACES: &str = "/registry/namespaces/";
/// The API server renews these all the time.
const HEARTBEATS: [&str; 2] = ["/registry/masterleases/", "/registry/leases/kube-system/apiserver-"];
const PATIENCE: Duration = Duration::from_secs(90);

/// Every object of a cluster, at one moment.
#[derive(Clone)]
pub struct Checkpoint(Entries);

impl Checkpoint {
    /// Saves what the cluster holds now.
    pub async fn take(plane: &ControlPlane, admin: &Admin) -> Result<Self> {
        // A new API server makes these only once it is ready.
        for object in [named("v1", "Namespace", "", "kube-system"), named("v1", "Service", "default", "kubernetes")] {
            until("make its own objects", async || Ok(admin.get(&object).await?.is_some())).await?;
        }
        Ok(Self(objects(&mut Etcd::connect(plane.folder()).await?).await?))
    }

    /// Removes each object that has come since, and puts back each that has changed or gone. No client may be writing.
    ///
    /// The garbage collector remembers the UIDs of owners that it has seen go, so owners do not belong in a checkpoint.
    pub async fn restore(&self, plane: &ControlPlane, admin: &Admin) -> Result<()> {
        let mut etcd = Etcd::connect(plane.folder()).await?;
        let now = objects(&mut etcd).await?;
        let mut added: Vec<_> = now.keys().filter(|key| !self.0.contains_key(*key)).collect();
        // These go last, so that once the API server has noticed them, it has had time to notice the rest.
        added.sort_by_key(|key| key.starts_with(CRDS) || key.starts_with(NAMESPACES));
        let changed: Vec<_> = self.0.iter().filter(|(key, value)| now.get(*key) != Some(value)).collect();
        for (key, value) in &changed {
            etcd.put(key, value).await?;
        }
        for key in &added {
            etcd.delete(key).await?;
        }

        for crd in changed.iter().filter_map(|(key, _)| key.strip_prefix(CRDS)) {
            until("serve a restored CRD", async || is_served(admin, crd).await).await?;
        }
        for crd in added.iter().filter_map(|key| key.strip_prefix(CRDS)) {
            until("stop serving a removed CRD", async || Ok(!is_served(admin, crd).await?)).await?;
            admin.forget_kinds();
        }
        if let Some(namespace) = added.iter().rev().find_map(|key| key.strip_prefix(NAMESPACES)) {
            until("miss a removed namespace", async || is_missed(admin, namespace).await).await?;
        }
        Ok(())
    }
}

async fn objects(etcd: &mut Etcd) -> Result<Entries> {
    let mut entries = etcd.entries().await?;
    entries.retain(|key, _| !HEARTBEATS.iter().any(|prefix| key.starts_with(prefix)));
    Ok(entries)
}

async fn is_served(admin: &Admin, crd: &str) -> Result<bool> {
    let (plural, group) = crd.split_once('.').unwrap_or_default();
    let versions = admin.get_path(&format!("/apis/{group}")).await?.unwrap_or_default();
    for version in items(&versions["versions"]).filter_map(|version| version["groupVersion"].as_str()) {
        let resources = admin.get_path(&format!("/apis/{version}")).await?.unwrap_or_default();
        if items(&resources["resources"]).any(|resource| resource["name"] == plural) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Admission has a cache of its own, and would let an object into a namespace that is gone.
async fn is_missed(admin: &Admin, namespace: &str) -> Result<bool> {
    let probe = json!({"metadata": {"name": "probe"}}).to_string().into_bytes();
    let request = http::Request::post(format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All"));
    let answer = admin.client().request_text(request.header(CONTENT_TYPE, "application/json").body(probe)?).await;
    Ok(matches!(answer, Err(kube::Error::Api(status)) if status.code == 404))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

async fn until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        ensure!(Instant::now() < deadline, "the API server does not {what} within {PATIENCE:?}");
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
