//! Edits through a type that has few of an object's fields.

use bulkhead_sdk::prelude::*;

#[derive(Serialize, Deserialize)]
struct PodTemplate {
    metadata: ObjectMeta,
    template: Template,
}
resource!(PodTemplate, "v1", "PodTemplate", "podtemplates");

#[derive(Serialize, Deserialize)]
struct Template {
    spec: Pod,
}

#[derive(Serialize, Deserialize)]
struct Pod {
    containers: Vec<Container>,
}

#[derive(Serialize, Deserialize)]
struct Container {
    name: String,
    image: String,
}

/// Drops the container named `old`, and moves the others from `:1` to `:2`.
pub fn retag(namespace: &str) -> Controller {
    let retag = |cx: &Context, mut workload: PodTemplate| {
        cx.api().edit(&mut workload, |workload| {
            let containers = &mut workload.template.spec.containers;
            containers.retain(|container| container.name != "old");
            containers.iter_mut().for_each(|container| container.image = container.image.replace(":1", ":2"));
        })?;
        Ok(Action::Done)
    };
    let workloads = Watch::of::<PodTemplate>().namespaces([namespace]);
    Controller::of_watch("retag", workloads, retag).may::<PodTemplate>(&[Verb::Patch])
}
