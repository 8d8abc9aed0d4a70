//! The changes that make stock objects fit for OpenShift. Applying them twice gives what applying them once gives.

mod namespace;
mod protection;
mod service_ca;
mod workloads;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::{flags::Target, object::Object};

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";

pub fn to_openshift(mut objects: Vec<Object>, target: &Target, warnings: &mut Vec<String>) -> Result<Vec<Object>> {
    // These two look at the input as it was: before anything is dropped or has moved.
    let certificates = service_ca::certificates(&objects);
    let stock = objects.iter().map(|object| object.id.clone()).collect();

    objects.retain(is_shipped);
    ensure!(
        !objects.is_empty(),
        "no objects to write: the input is empty, or has only Namespaces, Secrets, cert-manager and local-config objects"
    );
    for object in &mut objects {
        remove_server_fields(object)?;
        namespace::relocate(object, &stock, &target.namespace)?;
        namespace::confine_webhooks(object, &target.namespace)?;
        workloads::adapt(object)?;
    }
    service_ca::replace_cert_manager(&mut objects, &certificates, warnings)?;
    workloads::check_images(&mut objects, &target.allowed_registries)?;
    protection::append_policies(&mut objects, target)?;
    refuse_duplicates(&objects)?;
    Ok(objects)
}

fn is_shipped(object: &Object) -> bool {
    let is_local = object.annotation("config.kubernetes.io/local-config").is_some_and(|v| v == "true" || v == true);
    let is_dropped_kind = matches!(
        (object.id.group.as_str(), object.id.kind.as_str()),
        ("", "Namespace" | "Secret") | ("cert-manager.io" | "acme.cert-manager.io", _)
    );
    !is_local && !is_dropped_kind
}

fn remove_server_fields(object: &mut Object) -> Result<()> {
    let mut fields = object.edit()?;
    fields.remove("status");
    fields.make(&["metadata"])?.remove("creationTimestamp");
    Ok(())
}

fn refuse_duplicates(objects: &[Object]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for Object { id, .. } in objects {
        let reason = if id.namespace.is_empty() { "" } else { ", where all objects share one namespace" };
        ensure!(seen.insert(id), "{id}: duplicate object in the output{reason}; remove or rename one");
    }
    Ok(())
}
