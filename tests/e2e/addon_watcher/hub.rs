//! A hub with an add-on that no other test has.

use std::ops::Deref;

use bulkhead_control_plane::read_manifests;
use sha2::{Digest, Sha256};

use crate::support::*;

pub const PLUGIN: &str = "addon-watcher";
pub const INPUTS: &str = "addon-watcher.bulkhead.dev/inputs";
pub const LAST_SEEN: &str = "addon-watcher.bulkhead.dev/last-seen";
pub const ADDON_LABEL: &str = "open-cluster-management.io/addon-name";
pub const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../demo");

/// The add-on has the name of the test's namespace, which also holds the originals of copies. Managed clusters have
/// short names, and namespaces that start with the test's.
pub struct Hub(Cluster);

impl Hub {
    /// Has all CRDs from the start, so that another test that installs one cannot set off a reconcile.
    pub async fn shared() -> Result<Self> {
        let hub = Self(Cluster::shared().await);
        hub.install(&[
            "managedclusteraddons",
            "manifestworks",
            "hostedclusters",
            "multiclusterhubs",
            "servicemonitors",
        ])
        .await?;
        Ok(hub)
    }

    pub async fn own() -> Result<Self> {
        let hub = Self(Cluster::own().await);
        hub.install(&["managedclusteraddons", "manifestworks"]).await?;
        Ok(hub)
    }

    pub async fn install(&self, crds: &[&str]) -> Result<()> {
        let files: Vec<_> = crds.iter().map(|plural| format!("{DEMO}/crds/{plural}.yaml")).collect();
        self.apply_manifests(&read_manifests(&files)?).await
    }

    pub fn config(&self) -> Value {
        let namespace = self.namespace();
        json!({
            "addonName": namespace,
            "sourceAnnotation": "example.com/from",
            "sourceNamespaces": [namespace],
            "globalConfigMaps": [format!("{namespace}/global")],
            "stickyConfigMaps": [format!("{namespace}/sticky")],
            "hubCluster": self.namespace_of("hub"),
            "hubConfigMaps": [format!("{namespace}/rules")],
        })
    }

    pub fn namespace_of(&self, cluster: &str) -> String {
        format!("{}-{cluster}", self.namespace())
    }

    pub fn addon(&self, cluster: &str) -> Value {
        let api_version = "addon.open-cluster-management.io/v1alpha1";
        named(api_version, "ManagedClusterAddOn", &self.namespace_of(cluster), self.namespace())
    }

    pub fn annotated(&self, cluster: &str, annotations: Value) -> Value {
        let mut addon = self.addon(cluster);
        addon["metadata"]["annotations"] = annotations;
        addon
    }

    pub fn work(&self, cluster: &str, name: &str, manifests: &[Value]) -> Value {
        let mut work = named("work.open-cluster-management.io/v1", "ManifestWork", &self.namespace_of(cluster), name);
        work["metadata"]["labels"][ADDON_LABEL] = self.namespace().into();
        work["spec"]["workload"]["manifests"] = manifests.into();
        work
    }

    /// A manifest that is a copy of the Secret of this name.
    pub fn copy_of(&self, secret: &str) -> Value {
        let mut copy = named("v1", "Secret", "agent", "copy");
        copy["metadata"]["annotations"]["example.com/from"] = format!("{}/{secret}", self.namespace()).into();
        copy
    }

    /// Creates or changes a Secret in the test's namespace, and returns its line of a digest.
    pub async fn set_secret(&self, name: &str, value: &str) -> Result<String> {
        let secret = self.object("v1", "Secret", name, json!({"stringData": {"value": value}}));
        Ok(line(&self.apply(&secret).await?))
    }

    /// Creates or changes a ConfigMap in the test's namespace, and returns its line of a digest.
    pub async fn set_config_map(&self, name: &str, value: &str) -> Result<String> {
        Ok(line(&self.apply(&self.object("v1", "ConfigMap", name, json!({"data": {"value": value}}))).await?))
    }

    /// Waits until a cluster's add-on has the digest of exactly these lines.
    pub async fn expect_inputs(&self, cluster: &str, lines: &[&str]) {
        let mut lines: Vec<_> = lines.iter().map(|line| format!("{line}\n")).collect();
        lines.sort();
        let digest = format!("sha256:{:x}", Sha256::digest(lines.concat()));
        self.expect(&self.annotated(cluster, json!({INPUTS: digest}))).await;
    }
}

impl Deref for Hub {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

/// A stored Secret's or ConfigMap's line of a digest.
pub fn line(object: &Value) -> String {
    let [kind, namespace, name, uid, version] =
        ["/kind", "/metadata/namespace", "/metadata/name", "/metadata/uid", "/metadata/resourceVersion"]
            .map(|field| object.pointer(field).and_then(Value::as_str).unwrap_or_default());
    format!("{kind}/{namespace}/{name}={uid}:{version}")
}

/// Waits until the plugin has reconciled at least so many times and has nothing more to do, and returns how often.
pub async fn settled(host: &Host, at_least: usize) -> usize {
    let count = async || {
        let metrics = host.metrics().await?;
        let controller = "addon-watcher/inputs";
        let busy = metrics.sum("workqueue_depth", &[("name", controller)])?
            + metrics.sum("controller_runtime_active_workers", &[("controller", controller)])?;
        let done = metrics.sum("controller_runtime_reconcile_total", &[("controller", controller)])? as usize;
        ensure!(done >= at_least && busy == 0.0, "{done} reconciles are done, and {busy} are to come");
        Ok(done)
    };
    within(std::time::Duration::from_secs(90 + at_least as u64 / 4), "the plugin is idle", count).await
}
