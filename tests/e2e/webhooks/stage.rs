//! Hosts that serve webhooks, and the plugin `doorman`, whose own kind has a group of its own in each test.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_control_plane::Port;
use http::Method;

use crate::support::*;

/// A host, and the port of its webhooks.
pub struct Replica {
    pub host: Host,
    pub port: Port,
}

impl Replica {
    /// The API server calls it at `endpoint`, or else directly. It does not run yet.
    pub fn new(cluster: &Cluster, endpoint: Option<SocketAddr>) -> Self {
        let port = Port::reserve().expect("a port");
        let mut host = Host::new(cluster);
        serve_webhooks(&mut host, cluster, port.address(), endpoint.unwrap_or(port.address()));
        Self { host, port }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// Applies what `bulkhead crds` prints for its plugins, and returns that.
    pub async fn apply_crds(&self, cluster: &Cluster, url: &str) -> Result<Vec<Value>> {
        let printed =
            output_of(bulkhead().args(["crds", "--webhook-url", url, "--plugins"]).arg(self.host.plugins())).await?;
        let crds = bulkhead_yaml::documents(&printed)?;
        for crd in &crds {
            cluster.apply(crd).await?;
        }
        Ok(crds)
    }

    /// Posts a review as the API server would. A host of the tests is known by its port, not by its certificate.
    pub async fn post(&self, path: &str, body: String) -> Result<Reply> {
        let client = reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true).build()?;
        let reply = client.post(self.url() + path).body(body).send().await?;
        let status = reply.status();
        let text = reply.text().await?;
        Ok(Reply { status, body: serde_json::from_str(&text).unwrap_or(text.into()) })
    }

    pub async fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.host.get("/status").await?.1)?)
    }

    pub async fn expect_status(&self, text: &str) {
        eventually("the status says so", async || {
            let status = self.status().await?.to_string();
            ensure!(status.contains(text), "{text:?} is not in {status}");
            Ok(())
        })
        .await;
    }
}

/// The test's namespace becomes the host's.
pub fn serve_webhooks(host: &mut Host, cluster: &Cluster, listen: SocketAddr, endpoint: SocketAddr) {
    host.args(["--webhook-listen", &listen.to_string(), "--webhook-url", &format!("https://{endpoint}")]);
    host.args(["--leader-elect-namespace", cluster.namespace()]).env("BULKHEAD_WEBHOOK_SHUTDOWN_DELAY", "0");
}

pub fn group(cluster: &Cluster) -> String {
    format!("{}.example.com", cluster.namespace())
}

/// The settings of a doorman with these webhooks.
pub fn doorman(cluster: &Cluster, webhooks: Value) -> Value {
    json!({"config": {"group": group(cluster), "webhooks": webhooks}})
}

/// An entry of `allow.webhooks` that covers a doorman's validator.
pub fn allowed(group: &str, resource: &str) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "operations": ["CREATE", "UPDATE", "DELETE"]})
}

/// A ready host with a doorman, whose CRD is installed.
pub async fn start_doorman(cluster: &Cluster, settings: Value) -> Result<Replica> {
    let mut replica = with_doorman(cluster, settings).await?;
    replica.host.start().await;
    Ok(replica)
}

/// Like [`start_doorman`], but the host does not run yet.
pub async fn with_doorman(cluster: &Cluster, settings: Value) -> Result<Replica> {
    let mut replica = Replica::new(cluster, None);
    replica.host.settings("doorman", settings).install("doorman");
    replica.apply_crds(cluster, &replica.url()).await?;
    Ok(replica)
}

/// A Thing that tells the doorman what to do.
pub fn thing(cluster: &Cluster, name: &str, order: &str) -> Value {
    cluster.object(
        &format!("{}/v1", group(cluster)),
        "Thing",
        name,
        json!({"metadata": {"annotations": {"do": order}}}),
    )
}

/// One request and no more, unlike an apply.
pub async fn create(cluster: &Cluster, object: &Value, query: &str) -> Result<Reply> {
    let mut named = object.clone();
    named["metadata"]["name"] = "any".into();
    let path = cluster.path(&named).await?;
    cluster.request(Method::POST, &format!("{}{query}", path.trim_end_matches("/any")), Some(object)).await
}

/// The message of a refusal with this status.
#[track_caller]
pub fn refusal(reply: &Reply, status: u16) -> &str {
    assert_eq!(reply.status, status, "{}", reply.body);
    reply.body["message"].as_str().unwrap_or_default()
}

/// The host's `ValidatingWebhookConfiguration` or `MutatingWebhookConfiguration`.
pub fn configuration(cluster: &Cluster, sort: &str) -> Value {
    let name = format!("bulkhead-url-webhooks.{}.bulkhead.dev", cluster.namespace());
    named("admissionregistration.k8s.io/v1", &format!("{sort}WebhookConfiguration"), "", &name)
}

/// Waits until the validators of these names are registered, and no others.
pub async fn expect_validators(cluster: &Cluster, names: &[&str]) {
    eventually("the validators are registered", async || {
        let stored = cluster.get(&configuration(cluster, "Validating")).await?.unwrap_or_default();
        let entries = stored["webhooks"].as_array().into_iter().flatten();
        let found: Vec<_> = entries.filter_map(|entry| entry["name"].as_str()?.split('.').next()).collect();
        ensure!(found == names, "they are {found:?}");
        Ok(())
    })
    .await;
}

pub fn secret(cluster: &Cluster) -> Value {
    cluster.named("v1", "Secret", "bulkhead-url-webhooks")
}

pub fn decoded(base64: &Value) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap_or_default()).into()
}

pub fn web_app(cluster: &Cluster, version: &str, name: &str, spec: Value) -> Value {
    cluster.object(&format!("examples.bulkhead.dev/{version}"), "WebApp", name, json!({"spec": spec}))
}
