//! Moves the provider into one namespace, and keeps its webhooks there.

use std::collections::BTreeSet;

use anyhow::Result;
use provider_profile::ObjectId;

use super::NAMESPACE_LABEL;
use crate::object::{Fields, Object};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Moves `object` to `namespace`, along with its references to ServiceAccounts and Services that are in `stock`.
pub fn relocate(object: &mut Object, stock: &BTreeSet<ObjectId>, namespace: &str) -> Result<()> {
    if object.manifest["metadata"]["namespace"].is_string() || is_known_to_be_namespaced(object) {
        object.edit()?.make(&["metadata"])?.set("namespace", namespace);
        object.id.namespace = namespace.into();
    }

    let follow = |kind: &str, mut reference: Fields| -> Result<()> {
        if stock.contains(&ObjectId::new("v1", kind, reference.text("namespace")?, reference.text("name")?)) {
            reference.set("namespace", namespace);
        }
        Ok(())
    };
    if object.id.is(RBAC, "RoleBinding") || object.id.is(RBAC, "ClusterRoleBinding") {
        for subject in object.edit()?.list("subjects")? {
            if subject.text("kind")? == "ServiceAccount" {
                follow("ServiceAccount", subject)?;
            }
        }
    }
    object.called_services()?.into_iter().try_for_each(|service| follow("Service", service))
}

fn is_known_to_be_namespaced(object: &Object) -> bool {
    object.pod_template_path().is_some()
        || matches!(
            (object.id.group.as_str(), object.id.kind.as_str()),
            ("", "ServiceAccount" | "Service" | "ConfigMap") | (RBAC, "Role" | "RoleBinding")
        )
}

/// Another Cluster API installation may serve the same kinds in other namespaces.
pub fn confine_webhooks(object: &mut Object, namespace: &str) -> Result<()> {
    if object.is_webhook_configuration() {
        for webhook in object.edit()?.list("webhooks")? {
            webhook.make(&["namespaceSelector", "matchLabels"])?.set(NAMESPACE_LABEL, namespace);
        }
    }
    Ok(())
}
