//! A cluster with the `Plugin` resource, and a registry with the puppet in it.

use std::fmt::Display;
use std::path::Path;

use crate::support::*;

pub const API_VERSION: &str = "bulkhead.dev/v1alpha1";

/// Returns the source, with its digest.
pub async fn push(file: &Path, registry: impl Display, name: &str) -> Result<String> {
    Ok(output_of(bulkhead().arg("push").arg(file).arg(format!("oci://{registry}/{name}"))).await?.trim().into())
}

pub fn digest_of(source: &str) -> &str {
    source.split_once('@').map_or("", |(_, digest)| digest)
}

pub async fn manifest_of(registry: &Registry, repository: &str, tag: &str) -> Result<Value> {
    let url = format!("http://{}/v2/{repository}/manifests/{tag}", registry.address());
    Ok(http_client().get(url).send().await?.error_for_status()?.json().await?)
}

pub async fn install_definition(cluster: &Cluster) -> Result<()> {
    let crd = output_of(bulkhead().args(["crds", "--plugin-namespace", cluster.namespace()])).await?;
    cluster.apply(&bulkhead_yaml::document(&crd)?).await.map(drop)
}

/// Leaves the host with what `bulkhead rbac` prints before there is any `Plugin`.
pub async fn grant_only_what_a_host_of_objects_needs(cluster: &Cluster) -> Result<()> {
    let mut rbac = bulkhead();
    rbac.args(["rbac", "--plugin-namespace", cluster.namespace(), "--service-account", "any/any"]);
    let roles = bulkhead_yaml::documents(&output_of(&mut rbac).await?)?;
    cluster.grant(&Vec::from_iter(roles.iter().flat_map(|role| role["rules"].as_array()).flatten().cloned())).await;
    Ok(())
}

pub fn host(cluster: &Cluster) -> Host {
    let mut host = Host::new(cluster);
    host.args(["--plugin-namespace", cluster.namespace()]);
    host
}

/// What `bulkhead manifests` prints. The `Plugin` is last.
pub async fn manifests(cluster: &Cluster, source: &str, name: &str, settings: &Value) -> Result<Vec<Value>> {
    let folder = Scratch::new("settings")?;
    let mut command = bulkhead();
    command.args(["manifests", source, "--namespace", cluster.namespace(), "--name", name]);
    command.arg("--service-account").arg(format!("{}/bulkhead", cluster.namespace()));
    command.arg("--settings").arg(folder.write("settings.yaml", settings.to_string())?);
    Ok(bulkhead_yaml::documents(&output_of(&mut command).await?)?)
}

pub async fn apply_all(cluster: &Cluster, objects: &[Value]) -> Result<()> {
    for object in objects {
        cluster.apply(object).await?;
    }
    Ok(())
}

pub async fn patch_spec(cluster: &Cluster, name: &str, spec: Value) -> Result<()> {
    cluster.patch(&cluster.object(API_VERSION, "Plugin", name, json!({"spec": spec}))).await.map(drop)
}

/// Waits until `Ready` is about the present spec and has this reason and these words, and returns the status.
#[track_caller]
pub fn expect_ready(cluster: &Cluster, name: &str, reason: &str, words: &[&str]) -> impl Future<Output = Value> {
    let plugin = cluster.named(API_VERSION, "Plugin", name);
    eventually("a Plugin's Ready is as expected", async move || status_if_ready(cluster, &plugin, reason, words).await)
}

pub async fn status_if_ready(cluster: &Cluster, plugin: &Value, reason: &str, words: &[&str]) -> Result<Value> {
    let object = cluster.get(plugin).await?.context("it does not exist")?;
    let ready = &object["status"]["conditions"][0];
    let holds = if ["Running", "Paused", "DryRun"].contains(&reason) { "True" } else { "False" };
    let generation = &object["metadata"]["generation"];
    let expected = json!({"type": "Ready", "status": holds, "reason": reason, "observedGeneration": generation});
    matches(ready, &expected).with_context(|| ready.to_string())?;
    let message = ready["message"].as_str().unwrap_or_default();
    ensure!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
    Ok(object["status"].clone())
}

/// What a host's own status says of a plugin, or null.
pub async fn seen_by(host: &Host, name: &str) -> Result<Value> {
    let status: Value = serde_json::from_str(&host.get("/status").await?.1)?;
    Ok(status["plugins"].as_array().into_iter().flatten().find(|it| it["name"] == name).cloned().unwrap_or_default())
}

pub struct Stage {
    pub cluster: Cluster,
    pub registry: Registry,
    /// That of the puppet, under the tag 1.
    pub source: String,
}

impl Stage {
    pub async fn new() -> Result<Self> {
        let cluster = Cluster::shared().await;
        let registry = Registry::start().await;
        install_definition(&cluster).await?;
        let source = push(&component("puppet"), registry.address(), "puppet:1").await?;
        Ok(Self { cluster, registry, source })
    }

    /// Makes the puppet keep this word in the ConfigMap `name`.
    pub fn config(&self, name: &str, word: &str) -> Value {
        let keep = json!({"keep": {"object": {"data": {"word": word}, "metadata": {"name": name}}}});
        let controller = json!({"keys": [name], "watches": [{"kind": "ConfigMap"}], "steps": [keep]});
        json!({"namespace": self.cluster.namespace(), "controllers": [controller]})
    }

    pub async fn manifests(&self, name: &str, word: &str) -> Result<Vec<Value>> {
        manifests(&self.cluster, &self.source, name, &json!({"config": self.config(name, word)})).await
    }

    /// Applies all that a puppet needs, and returns its `Plugin`.
    pub async fn install(&self, name: &str, word: &str) -> Result<Value> {
        let mut objects = self.manifests(name, word).await?;
        apply_all(&self.cluster, &objects).await?;
        objects.pop().context("nothing was printed")
    }

    /// Deletes the puppet's ConfigMap, and waits until the puppet has made it again with this word.
    pub async fn expect_at_work(&self, name: &str, word: &str) -> Result<()> {
        let kept = self.cluster.object("v1", "ConfigMap", name, json!({"data": {"word": word}}));
        self.cluster.expect(&kept).await;
        self.cluster.delete(&kept).await?;
        self.cluster.expect(&kept).await;
        Ok(())
    }

    /// Gives a tag the same component under a new digest, and returns that.
    pub async fn republish(&self, tag: &str, edition: &str) -> Result<String> {
        let mut manifest = manifest_of(&self.registry, "puppet", digest_of(&self.source)).await?;
        manifest["annotations"] = json!({"edition": edition});
        let pushed = self.registry.push_manifest("puppet", tag, &manifest).await;
        pushed["digest"].as_str().map(Into::into).context("it has no digest")
    }

    pub fn tagged(&self, tag: &str) -> String {
        format!("oci://{}/puppet:{tag}", self.registry.address())
    }
}
