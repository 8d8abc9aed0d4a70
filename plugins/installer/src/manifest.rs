//! One object of a component, prepared for applying.

use provider_profile::{INJECT_CA_BUNDLE, ObjectId};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::entry::Entry;
use crate::list_keys;

/// The label that marks an object as installed. Its value is the provider's name.
pub const MANAGED_BY: &str = "capi-operator.openshift.io/managed-by";
/// The annotation with which a manifest asks to take over an existing object.
pub const ADOPT_EXISTING: &str = "capi-operator.openshift.io/adopt-existing";
pub const RBAC: &str = "rbac.authorization.k8s.io";
/// The API server takes no larger request.
const MAX_BYTES: usize = 3 << 20;

/// The kinds that are treated specially.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Namespace,
    Crd,
    Webhooks,
    Deployment,
    Other,
}

impl Role {
    pub fn of(id: &ObjectId) -> Self {
        match (&*id.group, &*id.kind) {
            ("", "Namespace") => Self::Namespace,
            ("apiextensions.k8s.io", "CustomResourceDefinition") => Self::Crd,
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration") => {
                Self::Webhooks
            }
            ("apps", "Deployment") => Self::Deployment,
            _ => Self::Other,
        }
    }

    /// Whether other objects live inside it, so that it must come before them and deleting it would destroy them.
    pub fn holds_objects(self) -> bool {
        matches!(self, Self::Namespace | Self::Crd)
    }
}

#[derive(Debug)]
pub struct Manifest {
    pub id: ObjectId,
    pub entry: Entry,
    pub adopts: bool,
    /// Kept as text, which takes a fraction of a tree's memory while the other components are read.
    pub body: Box<RawValue>,
}

impl Manifest {
    /// Labels the object, and drops the fields that are the server's or another controller's to write.
    pub fn new(id: ObjectId, mut object: Value, provider: &str) -> Result<Self, String> {
        let metadata = &mut object["metadata"];
        let adopts = match remove(metadata.get_mut("annotations"), ADOPT_EXISTING) {
            None => false,
            Some(value) if value == "never" => false,
            Some(value) if value == "always" => true,
            Some(_) => return Err(format!("{id}: the annotation {ADOPT_EXISTING} must be `always` or `never`")),
        };
        match &mut metadata["labels"] {
            labels @ (Value::Null | Value::Object(_)) => labels[MANAGED_BY] = json!(provider),
            _ => return Err(format!("{id}: `metadata.labels` must be a mapping")),
        }
        for field in ["creationTimestamp", "resourceVersion", "uid"] {
            remove(Some(metadata), field);
        }
        remove(Some(&mut object), "status");
        if id.is(RBAC, "ClusterRole") && !object["aggregationRule"].is_null() {
            remove(Some(&mut object), "rules");
        }
        if object["metadata"]["annotations"][INJECT_CA_BUNDLE] == "true" {
            remove(object.pointer_mut("/spec/conversion/webhook/clientConfig"), "caBundle");
            for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
                remove(webhook.get_mut("clientConfig"), "caBundle");
            }
        }
        list_keys::keep_last(&id, &mut object);
        let entry = Entry::new(object["apiVersion"].as_str().unwrap_or_default(), &id);
        let body = to_raw_value(&object).map_err(|error| format!("{id}: {error}"))?;
        if body.get().len() > MAX_BYTES {
            return Err(format!("{id} is larger than the API server's limit of {} MiB", MAX_BYTES >> 20));
        }
        Ok(Self { id, entry, adopts, body })
    }

    pub fn role(&self) -> Role {
        Role::of(&self.id)
    }

    /// Whether the object holds no data, and so may be deleted and made anew when an immutable field differs.
    pub fn is_replaceable(&self) -> bool {
        matches!(
            (&*self.id.group, &*self.id.kind),
            ("apps", "Deployment" | "DaemonSet")
                | ("batch", "Job")
                | ("", "Service")
                | (RBAC, "RoleBinding" | "ClusterRoleBinding")
        )
    }
}

fn remove(mapping: Option<&mut Value>, key: &str) -> Option<Value> {
    mapping?.as_object_mut()?.remove(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepare(text: &str) -> Result<(bool, Value), String> {
        let object = bulkhead_yaml::document(text).unwrap();
        let manifest = Manifest::new(ObjectId::of(&object).unwrap(), object, "metal")?;
        Ok((manifest.adopts, serde_json::from_str(manifest.body.get()).unwrap()))
    }

    fn with_metadata(fields: &str, rest: &str) -> Result<(bool, Value), String> {
        prepare(&format!("{{apiVersion: v1, kind: K, metadata: {{name: a, {fields}}}, {rest}}}"))
    }

    #[test]
    fn the_label_is_added_and_the_servers_fields_go() {
        let fields = "uid: u, resourceVersion: '1', creationTimestamp: null, labels: {own: kept}";
        let (_, object) = with_metadata(fields, "status: {}, spec: {status: kept}").unwrap();
        let metadata = json!({"name": "a", "labels": {"own": "kept", MANAGED_BY: "metal"}});
        assert_eq!(object, json!({"apiVersion": "v1", "kind": "K", "metadata": metadata, "spec": {"status": "kept"}}));
        assert!(with_metadata("labels: [a]", "").unwrap_err().contains("K a: `metadata.labels`"));
    }

    #[test]
    fn only_an_aggregated_cluster_role_loses_its_rules() {
        let has_rules = |kind, rest| {
            let text = format!("{{apiVersion: {RBAC}/v1, kind: {kind}, metadata: {{name: a}}, rules: [], {rest}}}");
            prepare(&text).unwrap().1.get("rules").is_some()
        };
        assert!(!has_rules("ClusterRole", "aggregationRule: {}"));
        assert!(has_rules("ClusterRole", "") && has_rules("Role", "aggregationRule: {}"));
    }

    #[test]
    fn ca_bundles_go_only_where_they_are_injected() {
        let bundles = |inject| {
            let client = "{clientConfig: {caBundle: Cg==}}";
            let rest = format!("webhooks: [{client}, {client}, 1], spec: {{conversion: {{webhook: {client}}}}}");
            let (_, object) =
                with_metadata(&format!("annotations: {{{INJECT_CA_BUNDLE}: '{inject}'}}"), &rest).unwrap();
            object.to_string().matches("caBundle").count()
        };
        assert_eq!((bundles(true), bundles(false)), (0, 3));
    }

    #[test]
    fn the_adoption_annotation_is_read_and_not_applied() {
        let adopting = |value| with_metadata(&format!("annotations: {{{ADOPT_EXISTING}: {value}, b: c}}"), "");
        let (adopts, object) = adopting("always").unwrap();
        assert!(adopts && object["metadata"]["annotations"] == json!({"b": "c"}));
        assert_eq!(adopting("never"), Ok((false, object)));
        assert!(adopting("Always").is_err() && adopting("true").is_err());
    }
}
