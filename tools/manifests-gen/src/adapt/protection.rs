//! Admission policies that stop anyone from deleting the infrastructure object of the cluster they run in.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::NAMESPACE_LABEL;
use crate::{flags::Target, object::Object};

pub fn append_policies(objects: &mut Vec<Object>, target: &Target) -> Result<()> {
    let wanted = target.protect_cluster_resource.as_deref().filter(|singular| !singular.is_empty());
    let resources: Vec<_> = objects.iter().filter(|object| object.is_crd()).map(Resource::new).collect();

    let mut guards = Vec::new();
    for resource in &resources {
        if wanted.map_or(resource.is_infrastructure_cluster(), |singular| singular == resource.singular) {
            guards.extend(resource.guards(&target.namespace)?);
        }
    }
    if let Some(singular) = wanted {
        let known: Vec<_> = resources.iter().map(|resource| &resource.singular).collect();
        ensure!(
            !guards.is_empty(),
            "--protect-cluster-resource {singular} matches none of the CRDs' singular names {known:?}"
        );
    }

    objects.retain(|Object { id, .. }| {
        !guards.iter().any(|guard| id.is(&guard.id.group, &guard.id.kind) && id.name == guard.id.name)
    });
    objects.extend(guards);
    Ok(())
}

struct Resource<'a> {
    crd: &'a Object,
    group: &'a str,
    plural: &'a str,
    singular: String,
}

impl<'a> Resource<'a> {
    fn new(crd: &'a Object) -> Self {
        let text = |value: &'a Value| value.as_str().unwrap_or_default();
        let spec = &crd.manifest["spec"];
        let singular = match text(&spec["names"]["singular"]) {
            "" => text(&spec["names"]["kind"]).to_lowercase(),
            singular => singular.into(),
        };
        Self { crd, group: text(&spec["group"]), plural: text(&spec["names"]["plural"]), singular }
    }

    fn is_infrastructure_cluster(&self) -> bool {
        self.group == "infrastructure.cluster.x-k8s.io" && self.plural.ends_with("clusters")
    }

    /// The policy and its binding.
    fn guards(&self, namespace: &str) -> Result<[Object; 2]> {
        let Self { crd, group, plural, singular } = self;
        ensure!(
            !group.is_empty() && !plural.is_empty() && !singular.is_empty(),
            "{}: cannot be protected without spec.group, spec.names.plural and spec.names.kind",
            crd.id
        );
        let name = format!("openshift-cluster-api-protect-{singular}");
        let policy = json!({
            "failurePolicy": "Fail",
            "paramKind": {"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure"},
            "matchConstraints": {"resourceRules": [
                {"apiGroups": [group], "apiVersions": ["*"], "operations": ["DELETE"], "resources": [plural]},
            ]},
            "validations": [{
                "expression": "!(oldObject.metadata.name == params.status.infrastructureName)",
                "message": "The cluster's own infrastructure object cannot be deleted.",
            }],
        });
        let binding = json!({
            "policyName": name,
            "paramRef": {"name": "cluster", "parameterNotFoundAction": "Deny"},
            "validationActions": ["Deny"],
            "matchResources": {"namespaceSelector": {"matchLabels": {NAMESPACE_LABEL: namespace}}},
        });
        let object = |kind: &str, spec: Value| {
            let api_version = "admissionregistration.k8s.io/v1";
            Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
        };
        Ok([object("ValidatingAdmissionPolicy", policy)?, object("ValidatingAdmissionPolicyBinding", binding)?])
    }
}
