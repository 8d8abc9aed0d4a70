//! A hub with the plugin's CRDs, and the objects that its tests deal in.

use std::ops::Deref;

use tokio::sync::{Mutex, MutexGuard};

use crate::support::*;

pub const TENANT: &str = "retail";
pub const SCOPE_LABEL: &str = "hcp.bulkhead.dev/readonly-bundle-managed-by";
pub const OWNER_ANNOTATION: &str = "hcp.bulkhead.dev/owner";
const API_VERSION: &str = "hcp.bulkhead.dev/v1alpha1";

/// The plugin acts in all namespaces, so its tests take turns on the shared control plane.
static TURN: Mutex<()> = Mutex::const_new(());

pub struct Hub {
    cluster: Cluster,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Hub {
    /// The shared control plane, with nothing left of earlier tests of this plugin.
    pub async fn shared() -> Result<Self> {
        let turn = TURN.lock().await;
        let hub = Self::prepare(Cluster::shared().await, Some(turn)).await?;
        for object in [hub.owners().await?, hub.contents().await?, hub.works().await?].concat() {
            hub.force_delete(&object).await?;
        }
        Ok(hub)
    }

    pub async fn own() -> Result<Self> {
        Self::prepare(Cluster::own_with(Options::default()).await, None).await
    }

    async fn prepare(cluster: Cluster, turn: Option<MutexGuard<'static, ()>>) -> Result<Self> {
        let mut host = Host::new(&cluster);
        let printed = bulkhead().args(["crds", "--plugins"]).arg(host.install("bundle").plugins()).output()?;
        ensure!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
        let stand_in = include_str!("../../../demo/crds/manifestworks.yaml");
        for crd in bulkhead_yaml::documents(&format!("{stand_in}---\n{}", String::from_utf8(printed.stdout)?))? {
            cluster.apply(&crd).await?;
        }
        let hub = Self { cluster, _turn: turn };
        for namespace in [TENANT, "east", "west"] {
            hub.add_namespace(namespace).await?;
        }
        Ok(hub)
    }

    pub async fn add_namespace(&self, name: &str) -> Result<()> {
        self.apply(&named("v1", "Namespace", "", name)).await.map(drop)
    }

    /// A host that is not started yet, and the proxy that it will go through.
    pub async fn proxied_host(&self, config: Value) -> (Host, Proxy) {
        let mut host = Host::new(self);
        let proxy = Proxy::start(self).await;
        host.configure("bundle", config).install("bundle").through(&proxy);
        (host, proxy)
    }

    pub async fn owners(&self) -> Result<Vec<Value>> {
        Ok([self.list(&ours("Cluster", "")).await?, self.list(&ours("NodePool", "")).await?].concat())
    }

    pub async fn contents(&self) -> Result<Vec<Value>> {
        self.list(&content("")).await
    }

    /// The works that have the plugin's label.
    pub async fn works(&self) -> Result<Vec<Value>> {
        let mut works = self.list(&work("", "")).await?;
        works.retain(|work| work["metadata"]["labels"][SCOPE_LABEL].is_string());
        Ok(works)
    }

    /// Waits until an owner's work exists in this namespace, and returns the work.
    pub async fn expect_work(&self, owner: &Value, namespace: &str) -> Value {
        let ready = json!({"bundle": {"namespace": namespace}, "conditions": [{"reason": "Created"}]});
        eventually("an owner has its work", async || {
            let status = &self.get(owner).await?.context("the owner is gone")?["status"];
            matches(status, &ready)?;
            let found = self.get(&work(namespace, text(&status["bundle"]["name"]))).await?.context("it is absent")?;
            matches(&status["bundle"], &json!({"uid": found["metadata"]["uid"]})).map(|()| found)
        })
        .await
    }

    /// Reports values on a work's target, as its agent would.
    pub async fn answer(&self, work: &Value, values: Value) -> Result<()> {
        let mut target = work["spec"]["manifestConfigs"][0]["resourceIdentifier"].clone();
        target["kind"] = work["spec"]["workload"]["manifests"][0]["kind"].clone();
        let entry = json!({"resourceMeta": target, "statusFeedback": {"values": values}});
        self.patch_status(&with(work, json!({"status": {"resourceStatus": {"manifests": [entry]}}}))).await.map(drop)
    }

    pub async fn set_finalizers(&self, object: &Value, finalizers: &[&str]) -> Result<()> {
        self.patch(&with(object, json!({"metadata": {"finalizers": finalizers}}))).await.map(drop)
    }

    /// Deletes an object without its finalizers' consent.
    pub async fn force_delete(&self, object: &Value) -> Result<()> {
        let deleted = async { self.delete(object).await.and(self.set_finalizers(object, &[]).await) };
        match deleted.await {
            Err(error) if error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.status == 404) => Ok(()),
            other => other,
        }
    }
}

impl Deref for Hub {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

fn ours(kind: &str, name: &str) -> Value {
    named(API_VERSION, kind, TENANT, name)
}

pub fn cluster(name: &str, placement: Option<&str>) -> Value {
    let mut spec = json!({"hostedCluster": {"namespace": "hosted", "name": name}});
    if let Some(placement) = placement {
        spec["managementCluster"] = placement.into();
    }
    with(&ours("Cluster", name), json!({"spec": spec}))
}

pub fn node_pool(name: &str, cluster: &str) -> Value {
    with(&ours("NodePool", name), json!({"spec": {"clusterName": cluster}}))
}

pub fn content(name: &str) -> Value {
    ours("ManagementClusterContent", name)
}

pub fn work(namespace: &str, name: &str) -> Value {
    named("work.open-cluster-management.io/v1", "ManifestWork", namespace, name)
}

/// A work with no spec that is marked as this owner's.
pub fn marked_work(namespace: &str, name: &str, scope: &str, owner: &str) -> Value {
    let marks = json!({"labels": {SCOPE_LABEL: scope}, "annotations": {OWNER_ANNOTATION: format!("{TENANT}/{owner}")}});
    with(&work(namespace, name), json!({"metadata": marks}))
}

/// These fields, addressed to an object: a patch or a pattern.
pub fn with(object: &Value, mut fields: Value) -> Value {
    for field in ["apiVersion", "kind"] {
        fields[field] = object[field].clone();
    }
    for field in ["namespace", "name"] {
        fields["metadata"][field] = object["metadata"][field].clone();
    }
    fields
}

pub fn reason(object: &Value, reason: &str) -> Value {
    with(object, json!({"status": {"conditions": [{"reason": reason}]}}))
}

pub fn string_value(name: &str, value: &str) -> Value {
    json!({"name": name, "fieldValue": {"type": "String", "string": value}})
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether a request lists a page for a sweep with this `pageSize`, and not for one of the host's caches.
pub fn is_sweep_list(request: &Request, resource: &str, page_size: u32) -> bool {
    request.is("list", resource) && request.query("limit") == Some(page_size.to_string())
}

/// How many runs of a controller have ended.
pub async fn runs(host: &Host, controller: &str) -> Result<f64> {
    host.metrics().await?.sum("controller_runtime_reconcile_total", &[("controller", &format!("bundle/{controller}"))])
}

pub async fn expect_counter(host: &Host, name: &str, expected: f64) {
    eventually(name, async || matches(&host.metrics().await?.sum(name, &[])?.into(), &expected.into())).await;
}
