//! A host with copies of the `rogue` plugin, and the orders that they obey.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

pub const MIB: u64 = 1 << 20;

pub struct Stage {
    pub host: Host,
    pub cluster: Cluster,
    asked: AtomicUsize,
}

impl Stage {
    /// With no plugin, and a host that does not run yet.
    pub async fn new() -> Self {
        let cluster = Cluster::shared().await;
        Self::with(Host::new(&cluster), cluster)
    }

    pub fn with(host: Host, cluster: Cluster) -> Self {
        Self { host, cluster, asked: AtomicUsize::new(0) }
    }

    /// With a ready host and one plugin, `rogue`.
    pub async fn start(settings: Value) -> Self {
        let mut stage = Self::new().await;
        stage.install("rogue", settings).host.start().await;
        stage
    }

    pub fn namespace(&self) -> String {
        self.cluster.namespace().into()
    }

    pub fn install(&mut self, plugin: &str, settings: Value) -> &mut Self {
        self.configure(plugin, settings).host.install_as(plugin, "rogue");
        self
    }

    pub fn configure(&mut self, plugin: &str, settings: Value) -> &mut Self {
        let settings = self.complete(plugin, settings);
        self.host.settings(plugin, settings);
        self
    }

    /// Adds to a plugin's settings where its orders are.
    pub fn complete(&self, plugin: &str, mut settings: Value) -> Value {
        settings["config"]["namespace"] = self.namespace().into();
        settings["config"]["name"] = plugin.into();
        settings
    }

    /// Makes or changes the order of this name.
    pub async fn order(&self, plugin: &str, order: &str, deed: &Value) {
        let fields = json!({"metadata": {"labels": {"for": plugin}}, "data": {"deed": deed.to_string()}});
        self.cluster.apply(&self.cluster.object("v1", "ConfigMap", order, fields)).await.expect("an order");
    }

    /// Waits for an answer that has these of `deed`, `result`, `edition` and `build`, and returns its result.
    pub async fn expect_answer(&self, order: &str, answer: Value) -> String {
        let answered = self.cluster.object("v1", "ConfigMap", order, json!({"metadata": {"annotations": answer}}));
        self.cluster.expect(&answered).await["metadata"]["annotations"]["result"].as_str().expect("a result").into()
    }

    /// Gives a plugin a new order, and returns what came of it.
    pub async fn ask(&self, plugin: &str, deed: Value) -> String {
        let order = format!("asked-{}", self.asked.fetch_add(1, Ordering::Relaxed));
        self.order(plugin, &order, &deed).await;
        self.expect_answer(&order, json!({"deed": deed.to_string()})).await
    }

    /// Insists that a plugin is at work.
    pub async fn expect_working(&self, plugin: &str) {
        assert_eq!(self.ask(plugin, json!({"say": "here"})).await, "here");
    }

    /// Waits until the log says that an order's reconcile failed, and why.
    pub async fn expect_failure(&self, order: &str, cause: &str) {
        self.host.expect_log(&["reconcile failed", &format!("{}/{order}\"", self.namespace()), cause]).await;
    }

    /// The sum of a plugin's series of this name.
    pub async fn metric(&self, name: &str, plugin: &str) -> Result<f64> {
        self.host.metrics().await?.sum(name, &[("plugin", plugin)])
    }

    pub async fn expect_metric(&self, name: &str, plugin: &str, wanted: f64) {
        eventually(&format!("{name} of {plugin} is {wanted}"), async || {
            let value = self.metric(name, plugin).await?;
            ensure!(value == wanted, "it is {value}");
            Ok(())
        })
        .await;
    }

    /// Makes a Secret of this many bytes.
    pub async fn secret(&self, namespace: &str, name: &str, bytes: usize) {
        let mut secret = named("v1", "Secret", namespace, name);
        secret["stringData"] = json!({"key": "s".repeat(bytes)});
        self.cluster.apply(&secret).await.expect("a Secret");
    }
}

/// A rule of the core group for one namespace, as both `config.rules` and `allow.rules` take it.
pub fn rule(namespace: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": [resource], "verbs": verbs, "namespaces": [namespace]})
}

/// The deed of making one call on a Secret.
pub fn on_secret(call: &str, namespace: &str, name: &str) -> Value {
    json!({"attempt": {"call": call, "kind": "Secret", "namespace": namespace, "name": name, "of": "secrets"}})
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks some of {parts:?}");
}
