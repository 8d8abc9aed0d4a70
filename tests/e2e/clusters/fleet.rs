//! The `puppet` plugin with other clusters to open.

use std::ops::{Deref, DerefMut};

use bulkhead_control_plane::kubeconfig;

use crate::faults::stage::{Stage, controller};
use crate::support::*;

/// Another cluster, behind a proxy of its own.
pub struct Member {
    pub cluster: Cluster,
    pub proxy: Proxy,
}

impl Member {
    /// In truth another namespace and account on the shared control plane, which the host cannot tell.
    pub async fn shared() -> Self {
        Self::of(Cluster::shared().await).await
    }

    pub async fn of(cluster: Cluster) -> Self {
        Self { proxy: Proxy::start(&cluster).await, cluster }
    }

    pub fn kubeconfig(&self) -> String {
        self.kubeconfig_of(&token(&self.cluster))
    }

    pub fn kubeconfig_of(&self, token: &str) -> String {
        kubeconfig(&self.proxy.url(), &self.cluster.plane().certificate_pem(), &json!({"token": token}))
    }

    pub fn map(&self, name: &str, fields: Value) -> Value {
        self.cluster.object("v1", "ConfigMap", name, fields)
    }

    #[track_caller]
    pub fn expect_open_watches(&self, count: usize) -> impl Future<Output = ()> {
        eventually("so many watches are open", async move || {
            let open = self.proxy.open_watches();
            ensure!(open.len() == count, "they are {open}");
            Ok(())
        })
    }
}

pub fn token(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.token_file()).expect("a token")
}

/// One more token of the account of a cluster's hosts.
pub async fn another_token(cluster: &Cluster) -> Result<String> {
    let path = format!("{}/token", cluster.path(&cluster.named("v1", "ServiceAccount", "bulkhead")).await?);
    let issued = cluster.request(http::Method::POST, &path, Some(&json!({"spec": {}}))).await?.success()?;
    Ok(issued["status"]["token"].as_str().context("no token was issued")?.into())
}

/// The step that takes these steps in the cluster of a Secret. Its first result is the cluster's name.
pub fn in_cluster(secret: &str, steps: Value) -> Value {
    json!({"in": {"cluster": secret, "steps": steps}})
}

pub struct Fleet {
    stage: Stage,
    /// The plugin's, which `start` writes.
    pub settings: Value,
}

impl Fleet {
    /// The plugin may open the Secrets of the test's namespace, and reach these members. In each it watches the
    /// ConfigMaps of the first one's namespace. The host does not run yet.
    pub async fn new(members: &[&Member]) -> Self {
        let stage = Stage::new().await;
        let watches = json!([{"kind": "ConfigMap", "keyBy": "homeOwner"}]);
        let mut settings = stage.settings([controller(json!({"remoteWatches": watches}))]);
        settings["config"]["remote"] =
            json!({"namespace": members[0].cluster.namespace(), "resources": ["configmaps"]});
        let anything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
        let origins: Vec<_> = members.iter().map(|member| member.proxy.url()).collect();
        let clusters = json!([{"namespace": stage.cluster.namespace(), "origins": origins, "rules": anything}]);
        settings["allow"] = json!({"rules": anything, "clusters": clusters});
        Self { stage, settings }
    }

    pub async fn start(&mut self) {
        self.stage.host.settings("puppet", self.settings.clone());
        self.stage.host.start().await;
    }

    pub fn secret(&self, name: &str, kubeconfig: &str) -> Value {
        self.cluster.object("v1", "Secret", name, json!({"stringData": {"value": kubeconfig}}))
    }

    pub async fn register(&self, name: &str, kubeconfig: &str) -> Result<()> {
        self.cluster.apply(&self.secret(name, kubeconfig)).await.map(drop)
    }

    /// What the host calls the cluster of this Secret.
    pub fn name(&self, secret: &str) -> String {
        format!("{}/{secret}", self.cluster.namespace())
    }

    /// Waits until the latest run of a Puppet has these results after the cluster's name, and returns that run.
    #[track_caller]
    pub fn expect_results(&self, puppet: &str, results: Value) -> impl Future<Output = Value> {
        eventually("a run has these results", async move || {
            let run = self.runs(puppet).pop().context("it has not run")?;
            let found = Value::from_iter(run["results"].as_array().into_iter().flatten().skip(1).cloned());
            matches(&found, &results).with_context(|| run.to_string()).map(|()| run)
        })
    }

    /// Gives a Puppet these steps in a cluster, and waits until they have these results.
    pub async fn expect_in(&self, puppet: &str, secret: &str, steps: Value, results: Value) -> Result<Value> {
        self.perform(puppet, json!([in_cluster(secret, steps)])).await?;
        Ok(self.expect_results(puppet, results).await)
    }

    pub async fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.host.get("/status").await?.1)?["plugins"][0].take())
    }

    /// Waits until the status of a cluster [`matches`] the pattern, and returns it.
    #[track_caller]
    pub fn expect_status(&self, secret: &str, pattern: Value) -> impl Future<Output = Value> {
        eventually("a cluster's status is as expected", async move || {
            let status = self.status().await?;
            let found = status["clusters"].as_array().into_iter().flatten().find(|it| it["name"] == self.name(secret));
            let found = found.context("there is none")?;
            matches(found, &pattern).map(|()| found.clone())
        })
    }
}

impl Deref for Fleet {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl DerefMut for Fleet {
    fn deref_mut(&mut self) -> &mut Stage {
        &mut self.stage
    }
}
