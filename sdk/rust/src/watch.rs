//! Declaring what a controller watches.

use crate::selector::{field_is, field_path, strings};
use crate::wit::types::FieldRequirement;
use crate::wit::watches::{self, Shape};
use crate::{Kind, Resource, Rule, Selector, Verb};

/// One watch of a controller: whole objects of all namespaces, until narrowed.
///
/// A watch with no `key_by` source wakes only the keys that have read from it. Field paths are keys joined by dots,
/// with brackets around a key that has dots itself: `metadata.labels[example.com/tier]`. They go through lists.
///
/// ```
/// # use bulkhead_sdk::{prelude::*, types::Secret};
/// Watch::of::<Secret>().namespaces(["shop"]).labels(Selector::new().has("rotated")).metadata_only();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Watch {
    pub(crate) name: String,
    kind: Kind,
    /// Known for a Rust type, whose watch then requests its own permission.
    plural: Option<String>,
    namespaces: Vec<String>,
    labels: Selector,
    fields: Vec<FieldRequirement>,
    shape: Shape,
    managed_fields: bool,
    optional: bool,
    indexes: Vec<(String, Vec<String>)>,
    key_sources: Vec<KeySource>,
}

#[derive(Clone, Debug)]
enum KeySource {
    Object,
    Owner { owner: Kind, controller_only: bool },
    Annotation(String),
    Label { label: String, namespaced: bool },
}

impl Watch {
    /// Watches `T`, and requests the permission to. The watch has the name of the kind and its group, such as
    /// `Secret` or `Deployment.apps`, under which [`Context::cache`](crate::Context::cache) finds it.
    pub fn of<T: Resource>() -> Self {
        let resource = T::resource_type();
        Self { plural: Some(resource.plural.into()), ..Self::dynamic(resource.kind.watch_name(), resource.kind) }
    }

    /// Watches a kind that has no Rust type. Request `list` and `watch` on it with a [`Rule`].
    pub fn dynamic(name: impl Into<String>, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            plural: None,
            namespaces: Vec::new(),
            labels: Selector::new(),
            fields: Vec::new(),
            shape: Shape::Whole,
            managed_fields: false,
            optional: false,
            indexes: Vec::new(),
            key_sources: Vec::new(),
        }
    }

    /// Gives the watch another name, for a controller that watches one kind twice. Read it through
    /// [`Context::watch`](crate::Context::watch).
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Watches only these namespaces; with none, all.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { namespaces: strings(namespaces), ..self }
    }

    /// Watches only the objects with these labels.
    pub fn labels(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    /// Watches only the objects with this value in a field that the API server can select by.
    pub fn field(mut self, field: &str, value: &str) -> Self {
        self.fields.push(field_is(field, value));
        self
    }

    /// Watches only the objects of this name.
    pub fn only(self, name: &str) -> Self {
        self.field("metadata.name", name)
    }

    /// Keeps only metadata. Any change of an object still wakes its readers.
    pub fn metadata_only(self) -> Self {
        Self { shape: Shape::Metadata, ..self }
    }

    /// Keeps only these fields, beside the object's name, namespace, UID and resource version. An update that changes
    /// none of them wakes nothing. A primary watch also keeps `deletionTimestamp` and `finalizers`; any other must name
    /// them before its objects' finalizers are changed.
    pub fn keep(self, paths: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { shape: Shape::Fields(paths.into_iter().map(|path| field_path(path.as_ref())).collect()), ..self }
    }

    /// Keeps `metadata.managedFields`.
    pub fn keep_managed_fields(self) -> Self {
        Self { managed_fields: true, ..self }
    }

    /// Counts as empty while the kind's CRD is not installed, instead of holding up the controller.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Indexes objects by the values at `path`, for [`Query::index`](crate::Query::index).
    pub fn index(mut self, name: &str, path: &str) -> Self {
        self.indexes.push((name.into(), field_path(path)));
        self
    }

    /// Each object is a key: this is the controller's primary kind.
    pub fn key_by_object(self) -> Self {
        self.key_by(KeySource::Object)
    }

    /// Each object names the `Owner` that controls it.
    pub fn key_by_controller<Owner: Resource>(self) -> Self {
        self.key_by_controller_kind(Owner::resource_type().kind)
    }

    pub(crate) fn key_by_controller_kind(self, owner: Kind) -> Self {
        self.key_by(KeySource::Owner { owner, controller_only: true })
    }

    /// Each object names every `Owner` among its owner references.
    pub fn key_by_owners<Owner: Resource>(self) -> Self {
        self.key_by(KeySource::Owner { owner: Owner::resource_type().kind, controller_only: false })
    }

    /// Each object names the key in this annotation: `namespace/name`, or a bare `name` in no namespace.
    pub fn key_by_annotation(self, annotation: &str) -> Self {
        self.key_by(KeySource::Annotation(annotation.into()))
    }

    /// Each object names the key in its own namespace whose name is this label's value.
    pub fn key_by_label(self, label: &str) -> Self {
        self.key_by(KeySource::Label { label: label.into(), namespaced: true })
    }

    /// Each object names the key in no namespace whose name is this label's value.
    pub fn key_by_cluster_label(self, label: &str) -> Self {
        self.key_by(KeySource::Label { label: label.into(), namespaced: false })
    }

    fn key_by(mut self, source: KeySource) -> Self {
        self.key_sources.push(source);
        self
    }

    /// The least permission that the watch needs.
    pub(crate) fn rule(&self) -> Option<Rule> {
        let names = self.fields.iter().filter(|it| it.field == "metadata.name").map(|it| &it.value);
        let rule = Rule::new(self.kind.group(), [self.plural.as_ref()?], &[Verb::List, Verb::Watch]);
        Some(rule.namespaces(&self.namespaces).names(names))
    }

    /// Without these fields, a primary's deletion would go unseen and adding a finalizer would drop those of others.
    fn shape(&self) -> Shape {
        let mut shape = self.shape.clone();
        if let Shape::Fields(paths) = &mut shape
            && self.key_sources.iter().any(|source| matches!(source, KeySource::Object))
        {
            let needed = ["metadata.deletionTimestamp", "metadata.finalizers"].map(field_path);
            paths.retain(|path| !needed.contains(path));
            paths.extend(needed);
        }
        shape
    }

    pub(crate) fn to_wit(&self) -> watches::Watch {
        let watch = watches::Watch::new(&self.name, &self.kind.to_wit());
        watch.set_namespaces(&self.namespaces);
        watch.set_labels(&self.labels.0);
        watch.set_fields(&self.fields);
        watch.set_shape(&self.shape());
        if self.managed_fields {
            watch.keep_managed_fields();
        }
        if self.optional {
            watch.set_optional();
        }
        for (name, path) in &self.indexes {
            watch.add_index(name, path);
        }
        for source in &self.key_sources {
            match source {
                KeySource::Object => watch.key_by_object(),
                KeySource::Owner { owner, controller_only } => watch.key_by_owner(&owner.to_wit(), *controller_only),
                KeySource::Annotation(annotation) => watch.key_by_annotation(annotation),
                KeySource::Label { label, namespaced } => watch.key_by_label(label, *namespaced),
            }
        }
        watch
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ObjectMeta, resource};

    struct Service {
        metadata: ObjectMeta,
    }
    resource!(Service, "serving.knative.dev/v1", "Service", "services");

    #[test]
    fn a_watch_is_named_with_its_group_unless_that_is_the_core_one() {
        assert_eq!(Watch::of::<Service>().name, "Service.serving.knative.dev");
        assert_eq!(Watch::of::<crate::types::Secret>().name, "Secret");
    }
}
