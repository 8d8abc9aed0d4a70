//! Holds pods to the conventions for OpenShift's own components.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use crate::{
    object::{Fields, Object},
    reference,
};

const REQUIRED_SCC: &str = "openshift.io/required-scc";

pub fn adapt(object: &mut Object) -> Result<()> {
    let is_deployment = object.id.is("apps", "Deployment");
    let Some(mut template) = pod_template(object)? else { return Ok(()) };
    for mut container in containers(&mut template, "containers")? {
        // Lets a node with preloaded images start the pod while no registry is reachable.
        container.set("imagePullPolicy", "IfNotPresent");
    }
    if is_deployment { make_cluster_critical(template) } else { Ok(()) }
}

fn make_cluster_critical(mut template: Fields) -> Result<()> {
    template.by_ref().make(&["spec"])?.set("priorityClassName", "system-cluster-critical");

    let mut annotations = template.by_ref().make(&["metadata", "annotations"])?;
    annotations.set("target.workload.openshift.io/management", r#"{"effect": "PreferredDuringScheduling"}"#);
    if annotations.text(REQUIRED_SCC)?.is_empty() {
        annotations.set(REQUIRED_SCC, "restricted-v2");
    }

    for mut container in containers(&mut template, "containers")? {
        container.set("terminationMessagePolicy", "FallbackToLogsOnError");
        let mut resources = container.make(&["resources"])?;
        resources.set("requests", json!({"cpu": "10m", "memory": "50Mi"}));
        resources.remove("limits");
    }
    Ok(())
}

/// A release swaps only the images of its own registry; any other would be pulled from outside the release.
pub fn check_images(objects: &mut [Object], allowed: &[String]) -> Result<()> {
    if allowed.iter().any(|registry| registry == "*") {
        return Ok(());
    }
    let mut offenders = Vec::new();
    for object in objects {
        let Some(mut template) = pod_template(object)? else { continue };
        for list in ["initContainers", "containers"] {
            let containers = containers(&mut template, list)?;
            offenders.extend(containers.iter().filter_map(|container| check_image(container, allowed).err()));
        }
    }
    ensure!(
        offenders.is_empty(),
        "images must come from {}; change these, or pass --allowed-registry:{}",
        allowed.join(" or "),
        offenders.iter().map(|offender| format!("\n  {offender}")).collect::<String>(),
    );
    Ok(())
}

fn check_image(container: &Fields, allowed: &[String]) -> Result<()> {
    let field = container.describe("image");
    let image = container.text("image")?;
    let Some(registry) = reference::registry(image) else {
        bail!("{field} {image:?} is not a valid image reference");
    };
    ensure!(allowed.iter().any(|allowed| allowed == registry), "{field} {image:?} comes from {registry}");
    Ok(())
}

fn pod_template(object: &mut Object) -> Result<Option<Fields<'_>>> {
    let Some(path) = object.pod_template_path() else { return Ok(None) };
    object.edit()?.find(path)
}

fn containers<'a>(template: &'a mut Fields, list: &str) -> Result<Vec<Fields<'a>>> {
    template.by_ref().find(&["spec"])?.map_or(Ok(Vec::new()), |spec| spec.list(list))
}
