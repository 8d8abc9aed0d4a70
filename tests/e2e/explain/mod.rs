//! `bulkhead explain` and `bulkhead retry`, the page that shows the same, and trouble that announces itself.

mod fights;
mod kubelet;
mod page;
mod replicas;
mod retry;
mod stuck;

use std::convert::Infallible;
use std::process::Command;

use bulkhead_control_plane::kubeconfig;
use http::Method;
use kube::api::{Patch, PatchParams};

use crate::faults::stage::{PUPPETS, Stage, child, controller};
use crate::support::*;

/// `bulkhead explain` or `retry` of an object in the test's namespace, at its host's address.
fn command(verb: &str, stage: &Stage, object: &str) -> Command {
    let mut command = bulkhead();
    command.args([verb, object, "-n", stage.cluster.namespace(), "--address", &stage.host.url("")]);
    command
}

/// Waits until the explanation of an object has all these parts, and returns it.
#[track_caller]
fn expect_explained(stage: &Stage, object: &str, parts: &[&str]) -> impl Future<Output = String> {
    eventually("an object is explained", async move || {
        let text = output_of(&mut command("explain", stage, object)).await?;
        let missing = parts.iter().find(|part| !text.contains(**part));
        missing.map_or(Ok(()), |part| bail!("{part:?} is missing from\n{text}")).map(|()| text)
    })
}

async fn document(host: &Host, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&host.get(path).await?.1)?)
}

async fn patch_as(cluster: &Cluster, manager: &str, patch: &Value) -> Result<()> {
    let name = patch["metadata"]["name"].as_str().context("it has no name")?;
    let params = PatchParams { field_manager: Some(manager.into()), ..PatchParams::default() };
    cluster.api(patch).await?.patch(name, &params, &Patch::Merge(patch)).await?;
    Ok(())
}

/// An outside controller, which wants another `value` in a ConfigMap.
async fn rival(stage: &Stage, manager: &str, name: &str) -> Result<Infallible> {
    let wanted = stage.map(name, json!({"data": {"value": "theirs"}}));
    loop {
        eventually("the plugin has had its turn", async || {
            let map = stage.cluster.get(&wanted).await?.context("it does not exist")?;
            (map["data"]["value"] != "theirs").then_some(()).context("it has not")
        })
        .await;
        patch_as(&stage.cluster, manager, &wanted).await?;
    }
}

/// Runs `test` while there is a [`rival`].
async fn beside_rival<T>(stage: &Stage, manager: &str, name: &str, test: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        Err(error) = rival(stage, manager, name) => Err(error),
        result = test => Ok(result),
    }
}

/// Waits for a Warning event on an object, and returns its message.
async fn expect_warning(cluster: &Cluster, reason: &str, object: &Value) -> String {
    let uid = cluster.expect(object).await["metadata"]["uid"].take();
    let pattern = json!({"type": "Warning", "reason": reason, "involvedObject": {"kind": object["kind"], "uid": uid}});
    eventually("a warning is recorded", async || {
        let events = cluster.list(&cluster.named("v1", "Event", "")).await?;
        let event = events.iter().find(|event| matches(event, &pattern).is_ok());
        Ok(event.with_context(|| format!("none is like {pattern}"))?["message"].as_str().unwrap_or_default().into())
    })
    .await
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// What the host needs for Puppets and their ConfigMaps.
fn puppet_rules() -> Vec<Value> {
    vec![rule("test.bulkhead.dev", "*", &["*"]), rule("", "configmaps", &["*"])]
}

/// A user with a kubeconfig, who has no rights at first.
struct User<'a> {
    cluster: &'a Cluster,
    folder: Scratch,
    token: String,
}

impl<'a> User<'a> {
    async fn new(cluster: &'a Cluster) -> Result<Self> {
        let account = cluster.named("v1", "ServiceAccount", "user");
        cluster.apply(&account).await?;
        let path = format!("{}/token", cluster.path(&account).await?);
        let issued = cluster.request(Method::POST, &path, Some(&json!({"spec": {}}))).await?.success()?;
        let token = issued["status"]["token"].as_str().context("no token")?.to_owned();
        let folder = Scratch::new("user")?;
        let plane = cluster.plane();
        folder.write("kubeconfig", kubeconfig(&plane.url(), &plane.certificate_pem(), &json!({"token": token})))?;
        Ok(Self { cluster, folder, token })
    }

    fn running(&self, mut command: Command) -> Command {
        command.env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command
    }

    /// It may take a moment to come into force.
    async fn allow(&self, namespace: &str, rule: Value) -> Result<()> {
        let group = "rbac.authorization.k8s.io";
        let name = format!("user-{}", fastrand::u64(..));
        let mut role = named(&format!("{group}/v1"), "Role", namespace, &name);
        role["rules"] = json!([rule]);
        let mut binding = named(&format!("{group}/v1"), "RoleBinding", namespace, &name);
        binding["roleRef"] = json!({"apiGroup": group, "kind": "Role", "name": name});
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "namespace": self.cluster.namespace(), "name": "user"}]);
        self.cluster.apply(&role).await?;
        self.cluster.apply(&binding).await.map(drop)
    }
}
