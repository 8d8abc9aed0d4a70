//! A puppet that may send requests, and the Secrets that its grant names.

use crate::faults::stage::{Stage, controller};
use crate::support::*;

/// The settings of a puppet with one controller, and with this `allow.http`.
pub fn settings(stage: &Stage, script: Value, http: Value) -> Value {
    let mut settings = stage.settings([script]);
    settings["config"]["http"] = true.into();
    settings["allow"] = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}], "http": http});
    settings
}

/// Starts the host with a controller of Puppets.
pub async fn start(stage: &mut Stage, http: Value, limits: &[(&str, Value)]) {
    let mut settings = settings(stage, controller(json!({"concurrency": 8})), http);
    limits.iter().for_each(|(name, value)| settings["limits"][name] = value.clone());
    stage.host.settings("puppet", settings).start().await;
}

/// Has the Puppet `main` send these requests in one run, and gives their results.
pub async fn send<const N: usize>(stage: &Stage, requests: [Value; N]) -> Result<[Value; N]> {
    let steps = requests.map(|request| json!({"try": [{"http": request}]}));
    let run = stage.perform("main", json!(steps[..])).await?;
    Ok(std::array::from_fn(|position| run["results"][position].clone()))
}

/// The `namespace/name` of an object of this test's.
pub fn own(stage: &Stage, name: &str) -> String {
    format!("{}/{name}", stage.cluster.namespace())
}

/// The credential `token`: the key `token` of the Secret `login`, in the header `X-Token`.
pub fn token(stage: &Stage) -> Value {
    json!({"name": "token", "secret": own(stage, "login"), "key": "token", "header": "X-Token"})
}

pub async fn set_secret(stage: &Stage, name: &str, data: Value) -> Result<Value> {
    stage.cluster.apply(&stage.cluster.object("v1", "Secret", name, json!({"stringData": data}))).await
}

#[track_caller]
pub fn assert_fails(result: &Value, kind: &str, message: &str) {
    let has_message = result["message"].as_str().is_some_and(|whole| whole.contains(message));
    assert!(result["kind"] == kind && has_message, "{result} is not {kind} with {message:?}");
}

/// All that the host shows of itself.
pub async fn shown(host: &Host) -> Result<String> {
    Ok([host.log(), host.get("/status").await?.1, host.get("/").await?.1, host.metrics().await?.0].concat())
}

/// The plugin's origins in the status.
pub async fn origins(host: &Host) -> Result<Value> {
    Ok(serde_json::from_str::<Value>(&host.get("/status").await?.1)?["plugins"][0]["http"].take())
}

/// Leaves the host and its plugins with no other rights, and returns the objects that give them.
pub async fn grant_what_rbac_prints(cluster: &Cluster, host: &Host) -> Result<Vec<Value>> {
    let account = format!("{}/bulkhead", cluster.namespace());
    let printed =
        output_of(bulkhead().args(["rbac", "--service-account", &account, "--plugins"]).arg(host.plugins())).await;
    let objects = bulkhead_yaml::documents(&printed?)?;
    for object in &objects {
        cluster.apply(object).await?;
    }
    cluster.grant(&[]).await;
    Ok(objects)
}
