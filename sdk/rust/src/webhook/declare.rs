//! Declaring a validator or a mutator.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::admission::{Admission, Operation};
use super::verdict::Verdict;
use crate::wit::webhooks::{self, Scope, WebhookRule, WebhookType};
use crate::wit::{manifest, reviews};
use crate::{Resource, ResourceType, Result, Rule, Selector, Watch};

type Judge = dyn Fn(&Admission) -> Result<Verdict>;
type Setter = dyn Fn(&webhooks::Webhook);

/// A function that the API server asks before it stores an object: at each create and update, until told otherwise.
///
/// ```
/// # use bulkhead_sdk::prelude::*;
/// fn needs_a_team(_: &Admission, map: &ConfigMap) -> Result<Verdict> {
///     Ok(match map.metadata.label("team") {
///         Some(_) => Verdict::allow(),
///         None => Verdict::invalid("metadata.labels", "it needs the label team"),
///     })
/// }
///
/// let plugin = Plugin::new().webhook(Webhook::validator("team", needs_a_team));
/// ```
///
/// An `Err` is a failure and no denial. The request then fails if it is for a kind of the plugin's own CRDs, and goes
/// on if it is for another kind, which the operator must allow with `allow.webhooks`.
#[must_use]
pub struct Webhook {
    pub(crate) name: String,
    type_: WebhookType,
    judge: Box<Judge>,
    resources: Vec<Resources>,
    operations: Vec<Operation>,
    watches: Vec<Watch>,
    options: Vec<Box<Setter>>,
}

/// The resources whose requests a [`Webhook`] is asked about.
#[derive(Clone, Debug)]
#[must_use]
pub struct Resources {
    group: String,
    version: String,
    resource: String,
}

impl Resources {
    /// The objects of `T`. A request in another version is converted to that of `T`.
    pub fn of<T: Resource>() -> Self {
        let ResourceType { kind, plural } = T::resource_type();
        Self::new(kind.group(), kind.api_version.rsplit('/').next().unwrap_or_default(), &plural)
    }

    /// A resource by its plural name. `*` stands for any group, version or resource.
    pub fn new(group: &str, version: &str, resource: &str) -> Self {
        Self { group: group.into(), version: version.into(), resource: resource.into() }
    }

    /// A subresource, such as `scale` or `ephemeralcontainers`, instead of the objects themselves.
    pub fn subresource(self, name: &str) -> Self {
        Self { resource: format!("{}/{name}", self.resource), ..self }
    }
}

impl Webhook {
    /// Judges each object of `T` as it is to be stored. One that is no `T` is denied.
    ///
    /// The name, of lower-case letters, digits and `-`, is part of the path that the API server calls: keep it stable.
    pub fn validator<T>(name: &str, validate: impl Fn(&Admission, &T) -> Result<Verdict> + 'static) -> Self
    where
        T: Resource + DeserializeOwned,
    {
        Self::validator_for(name, Resources::of::<T>(), validate)
    }

    /// Like [`validator`](Self::validator), for any resources. `T` may be a `serde_json::Value`.
    pub fn validator_for<T: DeserializeOwned>(
        name: &str,
        resources: Resources,
        validate: impl Fn(&Admission, &T) -> Result<Verdict> + 'static,
    ) -> Self {
        let judge = move |admission: &Admission| admission.validate(|object| validate(admission, object));
        Self::new(name, WebhookType::Validator, resources, Box::new(judge))
    }

    /// Changes each object of `T` before its schema is checked. Only what `mutate` changes is patched, by the rules of
    /// [`Api::edit`](crate::Api::edit), so nothing is lost that `T` does not declare.
    pub fn mutator<T>(name: &str, mutate: impl Fn(&Admission, &mut T) -> Result<Verdict> + 'static) -> Self
    where
        T: Resource + Serialize + DeserializeOwned,
    {
        Self::mutator_for(name, Resources::of::<T>(), mutate)
    }

    /// Like [`mutator`](Self::mutator), for any resources.
    pub fn mutator_for<T: Serialize + DeserializeOwned>(
        name: &str,
        resources: Resources,
        mutate: impl Fn(&Admission, &mut T) -> Result<Verdict> + 'static,
    ) -> Self {
        let judge = move |admission: &Admission| admission.mutate(|object| mutate(admission, object));
        Self::new(name, WebhookType::Mutator, resources, Box::new(judge))
    }

    fn new(name: &str, type_: WebhookType, resources: Resources, judge: Box<Judge>) -> Self {
        Self {
            name: name.into(),
            type_,
            judge,
            resources: vec![resources],
            operations: vec![Operation::Create, Operation::Update],
            watches: Vec::new(),
            options: Vec::new(),
        }
    }

    /// It is asked about these too.
    pub fn also(mut self, resources: Resources) -> Self {
        self.resources.push(resources);
        self
    }

    /// It is asked about these operations, in place of creates and updates.
    pub fn operations(self, operations: &[Operation]) -> Self {
        Self { operations: operations.into(), ..self }
    }

    /// Adds a watch for [`Admission::cache`], and requests the permission for it. No review starts before it is filled.
    pub fn watch(mut self, watch: Watch) -> Self {
        self.watches.push(watch);
        self
    }

    /// Only objects in the namespaces that have these labels.
    pub fn namespace_labels(self, selector: Selector) -> Self {
        self.with(move |webhook| webhook.set_namespace_labels(&selector.0))
    }

    /// Only objects that have these labels, before or after the request.
    pub fn labels(self, selector: Selector) -> Self {
        self.with(move |webhook| webhook.set_object_labels(&selector.0))
    }

    /// Only requests for which a CEL expression is true: `only_if("people", "!request.userInfo.username.contains(':')")`.
    pub fn only_if(self, name: &'static str, expression: impl Into<String>) -> Self {
        let expression = expression.into();
        self.with(move |webhook| webhook.add_match_condition(name, &expression))
    }

    /// Only requests that were made in the very version that it names.
    pub fn exact_version(self) -> Self {
        self.with(webhooks::Webhook::set_exact_match)
    }

    /// How long the API server waits for it, from 1 to 30 seconds. The default is 5.
    pub fn timeout_seconds(self, seconds: u32) -> Self {
        self.with(move |webhook| webhook.set_timeout(seconds))
    }

    /// Lets a request for one of the plugin's own kinds go on if the webhook fails.
    pub fn fail_open(self) -> Self {
        self.with(webhooks::Webhook::set_fail_open)
    }

    /// Has a mutator asked again if a later one has changed the object.
    pub fn reinvoke(self) -> Self {
        self.with(webhooks::Webhook::set_reinvoke)
    }

    /// It is also asked about an update that changes only finalizers. Denying one can keep an object from being deleted.
    pub fn review_finalizers(self) -> Self {
        self.with(webhooks::Webhook::review_finalizers)
    }

    fn with(mut self, option: impl Fn(&webhooks::Webhook) + 'static) -> Self {
        self.options.push(Box::new(option));
        self
    }

    /// What its watches request.
    pub(crate) fn rules(&self) -> impl Iterator<Item = Rule> {
        self.watches.iter().filter_map(Watch::rule)
    }

    pub(crate) fn admit(&self, admission: &reviews::Admission) -> Result<reviews::Verdict> {
        (self.judge)(&Admission::new(admission)).map(|verdict| verdict.deliver(admission))
    }

    pub(crate) fn declare(&self, manifest: &manifest::Manifest) -> Result<()> {
        let webhook = webhooks::Webhook::new(&self.name, self.type_);
        for Resources { group, version, resource } in self.resources.iter().cloned() {
            webhook.add_rule(&WebhookRule {
                api_groups: vec![group],
                api_versions: vec![version],
                resources: vec![resource],
                operations: self.operations.clone(),
                scope: Scope::Any,
            });
        }
        for watch in &self.watches {
            webhook.add_watch(watch.to_wit()?);
        }
        self.options.iter().for_each(|set| set(&webhook));
        manifest.add_webhook(webhook);
        for rule in self.rules() {
            manifest.request_rule(&rule.to_wit()?);
        }
        Ok(())
    }
}
