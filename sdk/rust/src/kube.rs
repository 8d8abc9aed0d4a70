//! Every type that kube-rs knows as a resource is one here too.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1;

use crate::{Kind, ObjectMeta, OwnerReference, Resource, ResourceType};

impl<T: kube_core::Resource<DynamicType = ()>> Resource for T {
    fn resource_type() -> ResourceType {
        let kind = Kind::new(T::api_version(&()).into_owned(), T::kind(&()).into_owned());
        ResourceType { kind, plural: T::plural(&()).into_owned().into() }
    }

    fn meta(&self) -> Cow<'_, ObjectMeta> {
        let meta = kube_core::Resource::meta(self).clone();
        Cow::Owned(ObjectMeta {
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
        })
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
}
