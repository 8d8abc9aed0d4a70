//! Declaring what a controller watches.

use crate::selector::{field_is, field_path, strings};
use crate::wit::types::FieldRequirement;
use crate::wit::watches::{self, Shape};
use crate::{ApiError, ErrorKind, Kind, Resource, Rule, Selector, Verb};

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
    pub(crate) kind: Kind,
    /// Known for a Rust type, whose watch then requests its own permission.
    plural: Option<String>,
    /// None stands for all.
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) labels: Selector,
    pub(crate) fields: Vec<FieldRequirement>,
    pub(crate) shape: Shape,
    /// It comes with the `clusters` capability, and needs no rule.
    pub(crate) is_of_clusters: bool,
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
            namespaces: None,
            labels: Selector::new(),
            fields: Vec::new(),
            shape: Shape::Whole,
            is_of_clusters: false,
            managed_fields: false,
            optional: false,
            indexes: Vec::new(),
            key_sources: Vec::new(),
        }
    }

    /// Watches the names and labels of the Secrets in a namespace, and requests to [open](crate::Context::open_cluster)
    /// their clusters. It needs no rule, so the plugin cannot read a kubeconfig. Read it as `Metadata<Secret>`.
    pub fn clusters(namespace: &str) -> Self {
        let secrets = Self::dynamic("Secret", Kind::new("v1", "Secret"));
        Self { is_of_clusters: true, ..secrets.namespaces([namespace]).keep(["metadata.labels"]) }
    }

    /// Gives the watch another name, for a controller that watches one kind twice. Read it through
    /// [`Context::watch`](crate::Context::watch).
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Watches only these namespaces. An empty list refuses the plugin at load.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { namespaces: Some(strings(namespaces)), ..self }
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
    /// none of them wakes nothing.
    ///
    /// A primary watch also keeps `deletionTimestamp` and `finalizers`. If the plugin
    /// [may set the kind's status](crate::Controller::may_set_status), the watch keeps `status` and `generation` too.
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

    pub(crate) fn is_primary(&self) -> bool {
        self.key_sources.iter().any(|source| matches!(source, KeySource::Object))
    }

    /// Whether an object can leave the watch and go on existing.
    pub(crate) fn can_be_left(&self) -> bool {
        !self.labels.0.is_empty() || !self.lasting_and_changing_fields().1.is_empty()
    }

    pub(crate) fn lasting_and_changing_fields(&self) -> (Vec<FieldRequirement>, Vec<FieldRequirement>) {
        self.fields.iter().cloned().partition(|it| it.field == "metadata.name" || it.field == "metadata.namespace")
    }

    /// The least permission that the watch needs.
    pub(crate) fn rule(&self) -> Option<Rule> {
        Some(self.narrow(Rule::new(self.kind.group(), [self.plural.as_ref()?], &[Verb::List, Verb::Watch])))
    }

    /// Limits a rule to the watch's namespaces and name.
    pub(crate) fn narrow(&self, mut rule: Rule) -> Rule {
        if let Some(namespaces) = &self.namespaces {
            rule = rule.namespaces(namespaces);
        }
        let names: Vec<_> = self.fields.iter().filter(|it| it.field == "metadata.name").map(|it| &it.value).collect();
        if names.is_empty() { rule } else { rule.names(names) }
    }

    /// Widens a watch of named fields, for a plugin with these rules. Otherwise a primary's deletion would go unseen,
    /// and a status would be worked out from an empty one.
    pub(crate) fn keep_what_writes_need(&mut self, rules: &[Rule]) {
        let mut needed = Vec::new();
        if self.is_primary() {
            needed.extend(["metadata.deletionTimestamp", "metadata.finalizers"]);
        }
        if !self.is_of_clusters
            && rules.iter().any(|rule| rule.allows_status(self.kind.group(), self.plural.as_deref()))
        {
            needed.extend(["metadata.generation", "status"]);
        }
        if let Shape::Fields(paths) = &mut self.shape {
            let needed: Vec<_> = needed.into_iter().map(field_path).collect();
            paths.retain(|path| !needed.contains(path));
            paths.extend(needed);
        }
    }

    /// To the host, an empty list of namespaces stands for all. So one that the plugin gave must not get there.
    fn check(&self) -> Result<(), ApiError> {
        if self.namespaces.as_ref().is_some_and(Vec::is_empty) {
            let advice = "give one or more, or for all leave out `namespaces`";
            let message = format!("watch {:?} has an empty list of namespaces: {advice}", self.name);
            return Err(ApiError::local(ErrorKind::BadRequest, message));
        }
        Ok(())
    }

    pub(crate) fn to_wit(&self) -> Result<watches::Watch, ApiError> {
        self.check()?;
        let watch = watches::Watch::new(&self.name, &self.kind.to_wit());
        watch.set_namespaces(self.namespaces.as_deref().unwrap_or_default());
        watch.set_labels(&self.labels.0);
        watch.set_fields(&self.fields);
        watch.set_shape(&self.shape);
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
        Ok(watch)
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

    #[test]
    fn an_empty_list_of_namespaces_never_stands_for_all() {
        assert_eq!(Watch::of::<Service>().check(), Ok(()));
        let refusal = Watch::of::<Service>().named("ours").namespaces(Vec::<String>::new()).check().unwrap_err();
        assert!(refusal.message.starts_with(r#"watch "ours" has an empty list of namespaces"#), "{refusal}");
    }

    #[test]
    fn named_fields_include_the_status_only_for_a_plugin_that_sets_it() {
        let kept = |rule: Rule| {
            let mut watch = Watch::of::<Service>().keep(["spec"]);
            watch.keep_what_writes_need(&[rule]);
            watch.shape
        };
        let fields = |paths: &[&str]| Shape::Fields(paths.iter().copied().map(field_path).collect());
        let patch = Rule::on::<Service>(&[Verb::Patch]);
        assert_eq!(kept(patch.clone().subresource("status")), fields(&["spec", "metadata.generation", "status"]));
        assert_eq!(kept(patch), fields(&["spec"]));
        assert_eq!(kept(Rule::new("", ["services/status"], &[Verb::Patch])), fields(&["spec"]));
    }
}
