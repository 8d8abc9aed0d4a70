//! The `puppet` plugin in a host behind a proxy, and what its log says of its runs.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use crate::support::*;

/// The API version of the `Puppet` kind, which all tests share. It is also served as `v2`.
pub const PUPPETS: &str = "test.bulkhead.dev/v1";

/// The labels of the metrics of each cache.
pub const OF_PUPPETS: &[(&str, &str)] = &[("resource", "puppets.test.bulkhead.dev")];
pub const OF_MAPS: &[(&str, &str)] = &[("resource", "configmaps")];

/// A CRD whose objects may hold anything. Its first version is the stored one.
pub fn crd(group: &str, kind: &str, plural: &str, scope: &str, versions: &[&str]) -> Value {
    let version = |name: &&str| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({"name": name, "served": true, "storage": *name == versions[0], "subresources": {"status": {}}, "schema": schema})
    };
    let mut crd = named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &format!("{plural}.{group}"));
    let versions: Vec<_> = versions.iter().map(version).collect();
    crd["spec"] =
        json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions});
    crd
}

/// A controller of Puppets that owns ConfigMaps, with these further settings.
pub fn controller(mut settings: Value) -> Value {
    let puppets = json!({"apiVersion": PUPPETS, "kind": "Puppet", "keyBy": "object"});
    settings["watches"] = json!([puppets, {"kind": "ConfigMap", "keyBy": "owner"}]);
    settings
}

/// In a step: the ConfigMap of this name.
pub fn map(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

/// In a step: the ConfigMap that has the Puppet's name and value.
pub fn child() -> Value {
    json!({"metadata": {"name": "$name"}, "data": {"value": "$value"}})
}

/// The step at which [`Stage::close_gate`] holds a run.
pub fn gate() -> Value {
    json!({"get": {"kind": "Secret", "metadata": {"name": "gate"}}})
}

/// A reference to a stored object as the controlling owner.
pub fn owner_reference(owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let uid = &owner["metadata"]["uid"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true})
}

/// A stored object's resource version.
pub fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|it| it.parse().ok()).expect("a resource version")
}

pub struct Stage {
    pub host: Host,
    pub proxy: Proxy,
    pub cluster: Cluster,
}

/// Setting up.
impl Stage {
    /// On the shared control plane. The host does not run yet.
    pub async fn new() -> Self {
        Self::on(Cluster::shared().await).await
    }

    pub async fn on(cluster: Cluster) -> Self {
        // Two applies that both find the CRD missing would conflict.
        static INSTALLING: Mutex<()> = Mutex::const_new(());
        let installing = INSTALLING.lock().await;
        let puppets = crd("test.bulkhead.dev", "Puppet", "puppets", "Namespaced", &["v1", "v2"]);
        cluster.apply(&puppets).await.expect("the CRD");
        drop(installing);

        let proxy = Proxy::start(&cluster).await;
        let mut host = Host::new(&cluster);
        host.through(&proxy).args(["--log-format", "json"]).install("puppet");
        let mut stage = Self { host, proxy, cluster };
        stage.script([controller(json!({}))]);
        stage
    }

    /// The plugin's settings file for these controllers, in this test's namespace.
    pub fn settings(&self, controllers: impl IntoIterator<Item = Value>) -> Value {
        let config = json!({"namespace": self.cluster.namespace(), "controllers": Value::from_iter(controllers)});
        json!({"config": config, "limits": {"logLinesPerSecond": 100_000}})
    }

    /// Replaces the plugin's controllers.
    pub fn script(&mut self, controllers: impl IntoIterator<Item = Value>) {
        let settings = self.settings(controllers);
        self.host.settings("puppet", settings);
    }

    /// Starts the host, and waits until its watches of Puppets and ConfigMaps are open.
    pub async fn start(&mut self) {
        self.host.start().await;
        self.expect_watches().await;
    }

    pub async fn expect_watches(&self) {
        self.proxy.expect_watch("puppets").await;
        self.proxy.expect_watch("configmaps").await;
    }

    pub fn puppet(&self, name: &str, spec: Value) -> Value {
        self.cluster.object(PUPPETS, "Puppet", name, json!({"spec": spec}))
    }

    pub fn map(&self, name: &str, fields: Value) -> Value {
        self.cluster.object("v1", "ConfigMap", name, fields)
    }

    /// Applies a Puppet.
    pub async fn set(&self, name: &str, spec: Value) -> Result<Value> {
        self.cluster.apply(&self.puppet(name, spec)).await
    }

    /// Applies a Puppet with these steps and a new value, and returns the first run that sees it.
    pub async fn perform(&self, name: &str, steps: Value) -> Result<Value> {
        let value = fastrand::u64(..).to_string();
        self.set(name, json!({"value": value, "steps": steps})).await?;
        Ok(self.expect_run(name, json!({"object": {"value": value}})).await)
    }

    /// Deletes a Puppet, and makes another of its name that has no steps.
    pub async fn recreate(&self, name: &str) -> Result<Value> {
        self.cluster.delete(&self.puppet(name, json!({}))).await?;
        self.set(name, json!({})).await
    }

    pub async fn apply_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let apply = async |object| self.cluster.apply(&object).await.map(drop);
        stream::iter(objects).map(apply).buffer_unordered(8).try_collect().await
    }

    /// Holds each run at its [`gate`] until cleared.
    pub fn close_gate(&self) -> Arc<Injection> {
        self.proxy.inject(|request| request.is("get", "secrets"), Fault::Stall)
    }
}

/// Observing.
impl Stage {
    /// Every run so far, in the order of their ends.
    pub fn all_runs(&self) -> Vec<Value> {
        let run = |line: &str| {
            let line: Value = serde_json::from_str(line).ok()?;
            serde_json::from_str(line["message"].as_str()?.strip_prefix("ran ")?).ok()
        };
        self.host.log().lines().filter_map(run).collect()
    }

    pub fn runs(&self, name: &str) -> Vec<Value> {
        self.all_runs().into_iter().filter(|run| run["name"] == name).collect()
    }

    /// Waits for a run of this key that [`matches`] the pattern, and returns the first.
    #[track_caller]
    pub fn expect_run(&self, name: &str, pattern: Value) -> impl Future<Output = Value> {
        eventually("a key runs", async move || {
            let runs = self.runs(name);
            let run = runs.iter().find(|run| matches(run, &pattern).is_ok()).cloned();
            run.with_context(|| format!("no run of {name} is like {pattern}; the last is {}", json!(runs.last())))
        })
    }

    /// Waits until a key has run at least this often, and returns its runs.
    #[track_caller]
    pub fn expect_runs(&self, name: &str, count: usize) -> impl Future<Output = Vec<Value>> {
        eventually("a key runs again", async move || {
            let runs = self.runs(name);
            ensure!(runs.len() >= count, "{name} ran {} of {count} times", runs.len());
            Ok(runs)
        })
    }

    /// Waits until the explanation of a Puppet's key [`matches`] the pattern, with only its last run.
    #[track_caller]
    pub fn expect_explained(&self, name: &str, pattern: Value) -> impl Future<Output = ()> {
        let path = format!("/explain?kind=Puppet&namespace={}&name={name}", self.cluster.namespace());
        eventually("a key is explained so", async move || {
            let mut key = serde_json::from_str::<Value>(&self.host.get(&path).await?.1)?["keys"][0].take();
            key["runs"].as_array_mut().context("it has not run")?.truncate(1);
            matches(&key, &pattern).with_context(|| key.to_string())
        })
    }

    #[track_caller]
    pub fn expect_metric(&self, name: &str, labels: &[(&str, &str)], wanted: usize) -> impl Future<Output = ()> {
        eventually("a metric is as expected", async move || self.check_metric(name, labels, wanted).await)
    }

    pub async fn check_metric(&self, name: &str, labels: &[(&str, &str)], wanted: usize) -> Result<()> {
        let value = self.host.metrics().await?.sum(name, labels)?;
        ensure!(value == wanted as f64, "{name} {labels:?} is {value}, not {wanted}");
        Ok(())
    }

    /// Waits until the host has seen all changes so far to Puppets and to objects like this one.
    pub async fn catch_up_with(&self, mut like: Value) -> Result<()> {
        let name = format!("marker-{}", fastrand::u32(..));
        like["metadata"]["name"] = name.as_str().into();
        let uid = self.cluster.apply(&like).await?["metadata"]["uid"].take();
        self.set("marker", json!({"steps": [{"read": like}]})).await?;
        self.expect_run("marker", json!({"results": [uid]})).await;
        Ok(())
    }

    /// Waits until the host has seen all changes so far to Puppets and ConfigMaps.
    pub async fn catch_up(&self) -> Result<()> {
        self.catch_up_with(self.map("", json!({}))).await
    }

    pub async fn expect_idle(&self) {
        self.expect_metric("workqueue_depth", &[], 0).await;
        self.expect_metric("controller_runtime_active_workers", &[], 0).await;
    }

    /// Waits until all that the changes so far have woken has run, so that a test can say what did not.
    pub async fn settle(&self) -> Result<()> {
        self.catch_up().await?;
        self.expect_idle().await;
        Ok(())
    }
}
