//! The `installer` plugin, between a real registry and a real API server.

mod bad_input;
mod migration;
mod ownership;
mod releases;
mod upgrades;

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use crate::support::*;

const MANAGED_BY: &str = "capi-operator.openshift.io/managed-by";

/// An installer that is confined to one test's namespace, and to a ClusterOperator of the same name.
struct Site {
    cluster: Cluster,
    registry: Registry,
    proxy: Proxy,
    host: Host,
}

impl Site {
    async fn start() -> Result<Self> {
        let cluster = Cluster::shared().await;
        for file in ["crds/infrastructures.yaml", "crds/clusteroperators.yaml", "installer/cluster.yaml"] {
            for object in bulkhead_yaml::documents(&fs::read_to_string(in_repository("demo").join(file))?)? {
                cluster.apply(&object).await?;
            }
        }
        let namespace = cluster.namespace();
        // Only an event can start a pass, so no test passes by a lucky retry.
        let config = json!({
            "namespace": namespace,
            "clusterOperator": namespace,
            "imagesConfigMap": {"namespace": namespace, "name": "images"},
            "variables": {"SAMPLE_REGION": "south"},
            "retrySeconds": 3600,
            "resyncSeconds": 3600,
        });
        let registry = Registry::start().await;
        let proxy = Proxy::start(&cluster).await;
        let mut host = Host::new(&cluster);
        host.configure("installer", config).install("installer").through(&proxy).start().await;
        Ok(Self { cluster, registry, proxy, host })
    }

    /// Pushes an image whose one profile, `default`, has this metadata and these objects.
    async fn provider(&self, metadata: &str, objects: &[&Value]) -> String {
        let manifests: Vec<_> = objects.iter().map(ToString::to_string).collect();
        self.push(profile(Layer::default(), "default", metadata, manifests.join("\n---\n"))).await
    }

    async fn push(&self, layer: Layer) -> String {
        self.registry.push("provider", "latest", Image::new([layer])).await
    }

    /// Replaces the list of images.
    async fn list(&self, images: Value) -> Result<()> {
        self.cluster.apply(&self.config_map("images", images)).await.map(drop)
    }

    fn config_map(&self, name: &str, data: Value) -> Value {
        self.cluster.object("v1", "ConfigMap", name, json!({"data": data}))
    }

    fn marker(&self, name: &str) -> Value {
        self.config_map(name, json!({"name": name}))
    }

    async fn exists(&self, object: &Value) -> Result<bool> {
        Ok(self.cluster.get(object).await?.is_some())
    }

    fn operator(&self) -> Value {
        named("config.openshift.io/v1", "ClusterOperator", "", self.cluster.namespace())
    }

    fn inventory(&self) -> Value {
        self.cluster.named("v1", "ConfigMap", "installer-inventory")
    }

    /// Waits until `Progressing` has this reason, and a message with all these parts.
    async fn expect_outcome(&self, reason: &str, parts: &[&str]) {
        eventually("the outcome is reported", async || {
            let operator = self.cluster.get(&self.operator()).await?.unwrap_or_default();
            let mut conditions = operator["status"]["conditions"].as_array().into_iter().flatten();
            let found = conditions.find(|it| it["type"] == "InstallerControllerProgressing").context("none is")?;
            let message = found["message"].as_str().unwrap_or_default();
            ensure!(found["reason"] == reason && parts.iter().all(|part| message.contains(part)), "it is {found}");
            Ok(())
        })
        .await;
    }

    /// The inventory's records, by component.
    async fn records(&self) -> Result<Value> {
        let map = self.cluster.get(&self.inventory()).await?.context("there is no inventory")?;
        let inventory: Value = serde_json::from_str(map["data"]["inventory.json"].as_str().unwrap_or_default())?;
        Ok(inventory["components"].clone())
    }

    async fn ready_gauge(&self, component: &str) -> Result<f64> {
        self.host.metrics().await?.sum("installer_component_ready", &[("component", component)])
    }

    /// Returns once a pass that started after this call has ended.
    async fn run_a_pass(&self) -> Result<()> {
        let passes = async || self.host.metrics().await?.sum("controller_runtime_reconcile_total", &[]);
        // The first pass to end may have been under way already.
        for _ in 0..2 {
            let before = eventually("a pass has ended", passes).await;
            self.cluster.apply(&self.config_map("nudge", json!({"passes": before.to_string()}))).await?;
            eventually("another pass ends", async || (passes().await? > before).then_some(()).context("none has"))
                .await;
        }
        Ok(())
    }

    /// Starts the host again and again until `is_done`, and kills it at the first chosen write that it has not sent
    /// before. The server has carried that write out, but the host never learns so. Returns those writes.
    async fn kill_at_each_write(
        &mut self,
        picks: fn(&Request) -> bool,
        is_done: impl AsyncFn(&Self) -> Result<()>,
    ) -> Requests {
        let seen = Arc::new(Mutex::new(BTreeSet::new()));
        let mut killed = Vec::new();
        loop {
            let seen = Arc::clone(&seen);
            let is_chosen = move |it: &Request| it.is_write() && picks(it) && it.query("dryRun").is_none();
            let is_new = move |it: &Request| is_chosen(it) && seen.lock().insert((it.uri.clone(), it.body.clone()));
            let earlier = self.proxy.requests();
            let silence = self.proxy.inject_times(1, is_new, Fault::StallAfter(0));
            self.host.spawn();
            let fatal = eventually("the host writes or is done", async || {
                let outcome = is_done(self).await;
                if silence.hits() == 0 {
                    return outcome.map(|()| None);
                }
                let last = self.proxy.requests().since(&earlier).matching(is_chosen).0.pop();
                last.filter(|it| it.status.is_some()).map(Some).context("the server has not answered")
            })
            .await;
            let Some(fatal) = fatal else {
                silence.clear();
                return Requests(killed);
            };
            self.host.kill();
            silence.clear();
            killed.push(fatal);
        }
    }

    /// Plays the Deployment controller.
    async fn roll_out(&self, name: &str) -> Result<()> {
        let mut deployment = self.cluster.named("apps/v1", "Deployment", name);
        deployment["status"] = json!({
            "observedGeneration": self.cluster.expect(&deployment).await["metadata"]["generation"],
            "replicas": 1,
            "updatedReplicas": 1,
            "conditions": [{"type": "Available", "status": "True"}],
        });
        self.cluster.patch_status(&deployment).await.map(drop)
    }
}

fn profile(layer: Layer, name: &str, metadata: impl AsRef<[u8]>, manifests: impl AsRef<[u8]>) -> Layer {
    let path = |file| format!("capi-operator-manifests/{name}/{file}");
    layer.file(&path("metadata.yaml"), metadata).file(&path("manifests.yaml"), manifests)
}

fn labelled(object: &Value, provider: impl Into<Value>) -> Value {
    let mut object = object.clone();
    object["metadata"]["labels"][MANAGED_BY] = provider.into();
    object
}

/// The core provider's transport ConfigMap, compressed.
fn transport(site: &Site, components: impl Read) -> Result<Value> {
    let fields = json!({
        "metadata": {"labels": {"provider.cluster.x-k8s.io/name": "cluster-api", "provider.cluster.x-k8s.io/type": "core"}},
        "binaryData": {"components-zstd": BASE64_STANDARD.encode(zstd::encode_all(components, 1)?)},
    });
    Ok(site.cluster.object("v1", "ConfigMap", "transport", fields))
}
