//! Every type that kube-rs knows as a resource is one here too.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1;
use kube_core::CustomResourceExt;
use serde_json::{Value, json};

use crate::wit::types::{LabelRequirement, LabelTest};
use crate::{CrdSource, Error, Kind, ObjectMeta, OwnerReference, Resource, ResourceType, Selector};

impl<T: kube_core::Resource<DynamicType = ()>> Resource for T {
    fn resource_type() -> ResourceType {
        let kind = Kind::new(T::api_version(&()).into_owned(), T::kind(&()).into_owned());
        ResourceType { kind, plural: T::plural(&()).into_owned().into() }
    }

    fn meta(&self) -> Cow<'_, ObjectMeta> {
        Cow::Owned(kube_core::Resource::meta(self).clone().into())
    }
}

impl<T: Resource + CustomResourceExt> CrdSource for T {
    fn outline() -> Value {
        // The derive makes a schema of its own, and a guest cannot catch the panic with which it gives up.
        let usual_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(|panic| {
            crate::log::error!(
                r#"kube's derive cannot make a schema for {}: add #[kube(schema = "disabled", derive = "JsonSchema")] to leave that to the SDK. It says: {}"#,
                T::crd_name(),
                panic.payload_as_str().unwrap_or_default(),
            );
        }));
        let crd = T::crd();
        std::panic::set_hook(usual_hook);
        json!(crd)
    }
}

impl From<v1::ObjectMeta> for ObjectMeta {
    fn from(meta: v1::ObjectMeta) -> Self {
        Self {
            name: meta.name.unwrap_or_default(),
            generate_name: meta.generate_name,
            namespace: meta.namespace,
            uid: meta.uid.unwrap_or_default(),
            resource_version: meta.resource_version.unwrap_or_default(),
            generation: meta.generation,
            creation_timestamp: meta.creation_timestamp.map(|time| time.0),
            deletion_timestamp: meta.deletion_timestamp.map(|time| time.0),
            deletion_grace_period_seconds: meta.deletion_grace_period_seconds,
            labels: meta.labels.unwrap_or_default(),
            annotations: meta.annotations.unwrap_or_default(),
            finalizers: meta.finalizers.unwrap_or_default(),
            owner_references: meta.owner_references.into_iter().flatten().map(Into::into).collect(),
            managed_fields: meta.managed_fields.into_iter().flatten().flat_map(serde_json::to_value).collect(),
        }
    }
}

/// `Deployment { metadata: owner.child_meta("web").into(), .. }`
impl From<ObjectMeta> for v1::ObjectMeta {
    fn from(meta: ObjectMeta) -> Self {
        let managed_fields = meta.managed_fields.into_iter().flat_map(serde_json::from_value);
        Self {
            name: unless_empty(meta.name),
            generate_name: meta.generate_name,
            namespace: meta.namespace,
            uid: unless_empty(meta.uid),
            resource_version: unless_empty(meta.resource_version),
            generation: meta.generation,
            creation_timestamp: meta.creation_timestamp.map(v1::Time),
            deletion_timestamp: meta.deletion_timestamp.map(v1::Time),
            deletion_grace_period_seconds: meta.deletion_grace_period_seconds,
            labels: unless_empty(meta.labels),
            annotations: unless_empty(meta.annotations),
            finalizers: unless_empty(meta.finalizers),
            owner_references: unless_empty(meta.owner_references.into_iter().map(Into::into).collect()),
            managed_fields: unless_empty(managed_fields.collect()),
            ..Self::default()
        }
    }
}

fn unless_empty<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// Fails on a requirement that Kubernetes would refuse, since leaving it out would select more.
impl TryFrom<v1::LabelSelector> for Selector {
    type Error = Error;

    fn try_from(selector: v1::LabelSelector) -> Result<Self, Error> {
        let labels = selector.match_labels.unwrap_or_default();
        let mut all = labels.iter().fold(Self::new(), |all, (label, value)| all.is(label, value));
        for v1::LabelSelectorRequirement { key, operator, values } in selector.match_expressions.unwrap_or_default() {
            let values = values.unwrap_or_default();
            all = match (operator.as_str(), values.is_empty()) {
                ("In", false) => all.one_of(&key, values),
                ("NotIn", false) => all.none_of(&key, values),
                ("Exists", true) => all.has(&key),
                ("DoesNotExist", true) => all.lacks(&key),
                _ => {
                    let valid = "In or NotIn with values, or Exists or DoesNotExist with none";
                    return Err(Error::msg(format!("the selector of the label {key} must use {valid}")).terminal());
                }
            };
        }
        Ok(all)
    }
}

impl From<Selector> for v1::LabelSelector {
    fn from(selector: Selector) -> Self {
        let mut labels = BTreeMap::new();
        let mut expressions = Vec::new();
        for LabelRequirement { label, test } in selector.0 {
            let (operator, values) = match test {
                LabelTest::OneOf(mut values) if values.len() == 1 && !labels.contains_key(&label) => {
                    labels.insert(label, values.remove(0));
                    continue;
                }
                LabelTest::OneOf(values) => ("In", Some(values)),
                LabelTest::NoneOf(values) => ("NotIn", Some(values)),
                LabelTest::Present => ("Exists", None),
                LabelTest::Absent => ("DoesNotExist", None),
            };
            expressions.push(v1::LabelSelectorRequirement { key: label, operator: operator.into(), values });
        }
        Self { match_labels: unless_empty(labels), match_expressions: unless_empty(expressions) }
    }
}

impl From<v1::OwnerReference> for OwnerReference {
    fn from(owner: v1::OwnerReference) -> Self {
        let v1::OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } = owner;
        Self { api_version, kind, name, uid, controller, block_owner_deletion }
    }
}

impl From<OwnerReference> for v1::OwnerReference {
    fn from(owner: OwnerReference) -> Self {
        let OwnerReference { api_version, kind, name, uid, controller, block_owner_deletion } = owner;
        Self { api_version, kind, name, uid, controller, block_owner_deletion }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;
    use crate::Key;

    #[test]
    fn a_generated_type_has_its_kind_and_metadata() {
        let metadata =
            v1::ObjectMeta { name: Some("web".into()), namespace: Some("shop".into()), ..Default::default() };
        let deployment = Deployment { metadata, ..Default::default() };
        assert_eq!(deployment.key(), Key::new("shop", "web"));
        assert_eq!(deployment.owner_reference().api_version, "apps/v1");
        assert_eq!(Deployment::resource_type().plural, "deployments");
    }

    #[test]
    fn metadata_converts_both_ways_and_gains_nothing() {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "u", "controller": true});
        let stored = json!({
            "name": "web", "labels": {"app": "shop"}, "ownerReferences": [owner], "generation": 2,
            "deletionTimestamp": "2030-01-02T03:04:05Z", "managedFields": [{"manager": "kubectl"}],
        });
        let ours: ObjectMeta = serde_json::from_value(stored.clone()).unwrap();
        let theirs = v1::ObjectMeta::from(ours.clone());
        assert_eq!(json!(theirs), stored);
        assert_eq!(ObjectMeta::from(theirs), ours);
    }

    #[test]
    fn a_selector_converts_both_ways_or_not_at_all() {
        let convert = |selector: &Value| {
            let theirs: v1::LabelSelector = serde_json::from_value(selector.clone()).unwrap();
            Selector::try_from(theirs).map(|ours| json!(v1::LabelSelector::from(ours)))
        };
        let selector = json!({"matchLabels": {"app": "shop"}, "matchExpressions": [
            {"key": "app", "operator": "In", "values": ["bank"]},
            {"key": "tier", "operator": "NotIn", "values": ["web", "api"]},
            {"key": "team", "operator": "Exists"},
            {"key": "canary", "operator": "DoesNotExist"},
        ]});
        assert_eq!(convert(&selector), Ok(selector));
        for operator in ["In", "Equals"] {
            assert!(convert(&json!({"matchExpressions": [{"key": "app", "operator": operator}]})).is_err());
        }
    }

    #[test]
    fn a_derived_crd_keeps_all_but_its_schema() {
        use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

        #[derive(schemars::JsonSchema)]
        struct Region {
            metadata: ObjectMeta,
        }
        impl Resource for Region {
            fn resource_type() -> ResourceType {
                ResourceType { kind: Kind::new("example.com/v1", "Region"), plural: "regions".into() }
            }

            fn meta(&self) -> Cow<'_, ObjectMeta> {
                Cow::Borrowed(&self.metadata)
            }
        }
        impl CustomResourceExt for Region {
            fn crd() -> CustomResourceDefinition {
                let names = json!({"kind": "Region", "plural": "regions", "shortNames": ["rg"]});
                let version = json!({"name": "v1", "served": true, "storage": true, "deprecated": true});
                let spec = json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]});
                serde_json::from_value(json!({"metadata": {"name": Self::crd_name()}, "spec": spec})).unwrap()
            }

            fn crd_name() -> &'static str {
                "regions.example.com"
            }

            fn api_resource() -> kube_core::ApiResource {
                kube_core::ApiResource::from_gvk(&kube_core::GroupVersionKind::gvk("example.com", "v1", "Region"))
            }

            fn shortnames() -> &'static [&'static str] {
                &["rg"]
            }
        }

        let mut crd = crate::Crd::of::<Region>().to_json();
        let schema = crd["spec"]["versions"][0].as_object_mut().unwrap().remove("schema").unwrap();
        assert_eq!(schema["openAPIV3Schema"]["type"], "object");
        assert_eq!(crd, json!(Region::crd()));
    }
}
