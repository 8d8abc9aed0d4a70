//! The Deployment and the Service of a WebApp.

use bulkhead_sdk::prelude::*;
use serde_json::{Value, json};

use crate::v1::{Status, WebApp};

#[derive(Serialize, Deserialize)]
pub struct Deployment {
    metadata: ObjectMeta,
    spec: Value,
    #[serde(default, skip_serializing)]
    status: DeploymentStatus,
}
resource!(Deployment, "apps/v1", "Deployment", "deployments");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeploymentStatus {
    ready_replicas: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Service {
    metadata: ObjectMeta,
    spec: Value,
}
resource!(Service, "v1", "Service", "services");

pub fn reconcile(cx: &Context, mut app: WebApp) -> Result<Action> {
    let metadata = app.child_meta(&app.metadata.name);
    let labels = json!({"examples.bulkhead.dev/webapp": app.metadata.name});
    let ports = json!([{"name": "http", "containerPort": app.spec.port.unwrap_or(8080)}]);
    let pod = json!({"containers": [{"name": "app", "image": app.spec.image.reference(), "ports": ports}]});
    let spec = json!({
        "replicas": app.spec.replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    });
    cx.api().ensure(&Deployment { metadata: metadata.clone(), spec, status: DeploymentStatus::default() })?;
    let spec = json!({"selector": labels, "ports": [{"name": "http", "port": 80, "targetPort": "http"}]});
    cx.api().ensure(&Service { metadata, spec })?;

    let deployment = cx.cache::<Deployment>().get(&app.key())?;
    let ready_replicas = deployment.map_or(0, |deployment| deployment.status.ready_replicas);
    cx.api().edit_status(&mut app, |app| app.status = Some(Status { ready_replicas }))?;
    Ok(Action::Done)
}
