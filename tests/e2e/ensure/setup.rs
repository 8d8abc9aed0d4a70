//! A puppet whose watches have every shape, and the objects that it is told to keep.

use http::Method;

use crate::faults::stage::{PUPPETS, Stage};
use crate::support::*;

pub const GADGETS: &str = "ensure.bulkhead.dev/v1";

pub async fn start(cluster: Cluster) -> Stage {
    let mut stage = Stage::on(cluster).await;
    let watches = json!([
        {"apiVersion": PUPPETS, "kind": "Puppet", "keyBy": "object"},
        {"kind": "ConfigMap"},
        {"kind": "Secret", "labels": {"watched": "true"}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadataOnly": true},
        {"name": "types", "kind": "Service", "keep": ["spec.type"]},
        {"apiVersion": GADGETS, "kind": "Gadget", "optional": true},
    ]);
    stage.script([json!({"watches": watches})]);
    stage.start().await;
    stage
}

pub fn deployment(stage: &Stage, name: &str, mut container: Value) -> Value {
    container["name"] = "app".into();
    container["image"] = "shop:1".into();
    let labels = json!({"app": "shop"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    stage.cluster.object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

/// Has the Puppet `main` ensure an object from now on, and gives the first result.
pub async fn keep(stage: &Stage, step: Value) -> Result<Value> {
    Ok(stage.perform("main", json!([{"try": [{"keep": step}]}])).await?["results"][0].take())
}

/// Like [`keep`], for a call that must write. Gives the object.
pub async fn write(stage: &Stage, object: &Value) -> Result<Value> {
    assert_eq!(keep(stage, json!({"object": object})).await?, true);
    live(stage, object).await
}

pub async fn live(stage: &Stage, object: &Value) -> Result<Value> {
    stage.cluster.get(object).await?.context("it does not exist")
}

/// Creates an object as an operator or `kubectl create` does.
pub async fn create_as(stage: &Stage, manager: &str, object: &Value) -> Result<Value> {
    let collection = stage.cluster.api(object).await?.resource_url().to_owned();
    stage.cluster.request(Method::POST, &format!("{collection}?fieldManager={manager}"), Some(object)).await?.success()
}
