//! Declaring a plugin and what it may do.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::departure::Holder;
use crate::selector::strings;
use crate::wit::{manifest, reviews, run};
use crate::{Action, Context, Controller, Crd, Error, Key, Metric, ResourceType, Result, ResultExt, Rule, Verb};
use crate::{Converter, Webhook};

/// The settings of a plugin that has none.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// It gets the names of the CRDs that have a converter.
type CrdText = dyn Fn(&[&str]) -> Result<String>;

/// Everything that a plugin declares. Its version and description are those of its crate.
#[derive(Default)]
#[must_use]
pub struct Plugin {
    controllers: Vec<Controller>,
    /// Each gives JSON or YAML. A plugin that has none is built without the code that generates them.
    crds: Vec<Box<CrdText>>,
    webhooks: Vec<Webhook>,
    converters: Vec<Converter>,
    metrics: Vec<Metric>,
    /// With their scopes, where None stands for any.
    capabilities: Vec<(&'static str, Option<Vec<String>>)>,
    /// Those of all its controllers.
    pub(crate) rules: Vec<Rule>,
    pub(crate) remote_rules: Vec<Rule>,
}

impl Plugin {
    /// A plugin with nothing declared yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a controller.
    pub fn controller(mut self, controller: Controller) -> Self {
        self.rules.extend(controller.rules());
        self.remote_rules.extend(controller.remote_rules());
        self.controllers.push(controller);
        self
    }

    /// Adds a validator or a mutator. Mutators run in the order in which they are added.
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.rules.extend(webhook.rules());
        self.webhooks.push(webhook);
        self
    }

    /// Converts among the versions of one of the plugin's CRDs.
    pub fn converter<Hub: 'static>(mut self, converter: Converter<Hub>) -> Self {
        self.converters.push(converter.erased());
        self
    }

    /// Carries a CRD, which `bulkhead crds` prints and `bulkhead dev` installs.
    pub fn crd(mut self, crd: Crd) -> Self {
        self.crds.push(Box::new(move |converted| crd.generate(converted).map(|json| json.to_string())));
        self
    }

    /// Carries CRDs that are written as YAML or JSON: `crd_manifest(include_str!("crds.yaml"))`.
    pub fn crd_manifest(mut self, text: impl Into<Cow<'static, str>>) -> Self {
        let text = text.into();
        self.crds.push(Box::new(move |_| Ok(text.to_string())));
        self
    }

    /// Declares a metric.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metrics.push(metric);
        self
    }

    /// Requests [reading images](crate::oci) from these registries, given as `host[:port]`. `&["*"]` stands for any
    /// that the operator allows, as does a literal `&[]`. A list that turns out empty refuses the plugin at load.
    pub fn may_pull_images(mut self, registries: &(impl Registries + ?Sized)) -> Self {
        self.capabilities.push(("oci", registries.scopes()));
        self
    }

    /// Requests [HTTP](crate::http) to whichever origins the operator's `allow.http` names. It must name one.
    pub fn may_send_http(mut self) -> Self {
        self.capabilities.push(("http", None));
        self
    }

    /// Requests [HTTP](crate::http) to one origin, such as `https://api.example` or `https://*.example:8443`.
    pub fn may_send_http_to(mut self, origin: &str) -> Self {
        self.capabilities.push(("http", Some(vec![origin.into()])));
        self
    }

    /// Says that `allow.http` must have a [credential](crate::http::Request::credential) of this name. `bulkhead inspect`
    /// then shows it, and the plugin is refused without it.
    pub fn needs_credential(mut self, name: &str) -> Self {
        self.capabilities.push(("http-credentials", Some(vec![name.into()])));
        self
    }

    /// Requests to [open the clusters](crate::Context::open_cluster) whose Secrets are in this namespace, or with `"*"`
    /// in any that the operator allows. A plugin that names none, and has a remote rule or watch, requests any.
    pub fn may_open_clusters(mut self, namespace: &str) -> Self {
        self.capabilities.push(("clusters", (namespace != "*").then(|| vec![namespace.into()])));
        self
    }

    /// Requests [reading and setting](crate::host::set_verbosity) the host's log level.
    pub fn may_set_verbosity(mut self) -> Self {
        self.capabilities.push(("verbosity", None));
        self
    }

    /// Adds what follows from the rules of all its controllers together.
    pub(crate) fn complete(mut self) -> Self {
        for watch in self.controllers.iter_mut().flat_map(|controller| &mut controller.watches) {
            watch.keep_what_writes_need(&self.rules);
        }
        for watch in self.controllers.iter_mut().flat_map(|controller| &mut controller.remote_watches) {
            watch.keep_what_writes_need(&self.remote_rules);
        }
        let finders: Vec<_> = self.controllers.iter().filter_map(|it| it.finder_of_stranded(&self.rules)).collect();
        self.controllers.extend(finders);
        self
    }

    pub(crate) fn allows(&self, verb: Verb, resource: &ResourceType, key: &Key) -> bool {
        self.rules.iter().any(|rule| rule.allows(verb, resource, key))
    }

    pub(crate) fn holders(&self) -> impl Iterator<Item = Holder<'_>> {
        self.controllers.iter().filter_map(Controller::holder)
    }

    pub(crate) fn declare(&self, manifest: &manifest::Manifest) -> Result<()> {
        for controller in &self.controllers {
            controller.declare(manifest).context(format_args!("controller {:?}", controller.name))?;
        }
        self.metrics.iter().for_each(|metric| metric.declare(manifest));
        for webhook in &self.webhooks {
            webhook.declare(manifest).context(format_args!("webhook {:?}", webhook.name))?;
        }
        for converter in &self.converters {
            converter.declare(manifest).context(format_args!("the converter of {}", converter.crd))?;
        }
        let converted: Vec<_> = self.converters.iter().map(|converter| converter.crd.as_str()).collect();
        for crd in &self.crds {
            manifest.add_crd(crd(&converted)?.as_bytes());
        }
        for (name, scopes) in &self.capabilities {
            if scopes.as_ref().is_some_and(Vec::is_empty) {
                return Err(Error::msg(r#"the list of registries is empty: give one or more, or "*" for any"#));
            }
            manifest.request_capability(name, scopes.as_deref().unwrap_or_default());
        }
        Ok(())
    }

    pub(crate) fn reconcile(&'static self, context: &run::Context) -> Result<Action> {
        let name = context.controller();
        match self.controllers.iter().find(|controller| controller.name == name) {
            Some(controller) => controller.run(&Context::new(context, self, controller)),
            None => Err(Error::msg(format!("the plugin no longer declares the controller {name}")).terminal()),
        }
    }

    pub(crate) fn admit(&self, admission: &reviews::Admission) -> Result<reviews::Verdict> {
        let name = admission.webhook();
        let webhook = self.webhooks.iter().find(|webhook| webhook.name == name);
        webhook.ok_or_else(|| Error::msg(format!("the plugin no longer declares the webhook {name}")))?.admit(admission)
    }

    pub(crate) fn convert(&self, conversion: &reviews::Conversion) -> Result<Vec<u8>> {
        let crd = conversion.crd();
        let converter = self.converters.iter().find(|converter| converter.crd == crd);
        let converter = converter.ok_or_else(|| Error::msg(format!("the plugin no longer converts {crd}")))?;
        converter.convert(&conversion.object(), &conversion.kind().api_version, &conversion.desired_api_version())
    }
}

/// An array, slice or vector of registries, for [`Plugin::may_pull_images`].
pub trait Registries {
    /// None stands for any.
    #[doc(hidden)]
    fn scopes(&self) -> Option<Vec<String>>;
}

impl<const N: usize> Registries for [&str; N] {
    fn scopes(&self) -> Option<Vec<String>> {
        (N > 0).then(|| strings(*self))
    }
}

impl Registries for [&String; 1] {
    fn scopes(&self) -> Option<Vec<String>> {
        self.as_slice().scopes()
    }
}

impl<S: AsRef<str>> Registries for [S] {
    fn scopes(&self) -> Option<Vec<String>> {
        Some(strings(self.iter().map(S::as_ref)))
    }
}

impl<S: AsRef<str>> Registries for Vec<S> {
    fn scopes(&self) -> Option<Vec<String>> {
        self.as_slice().scopes()
    }
}

impl<R: Registries + ?Sized> Registries for &R {
    fn scopes(&self) -> Option<Vec<String>> {
        R::scopes(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_that_is_written_empty_stands_for_any_registry() {
        let from_settings: Vec<&str> = Vec::new();
        assert_eq!(Plugin::new().may_pull_images(&[]).capabilities, [("oci", None)]);
        assert_eq!(Plugin::new().may_pull_images(&from_settings).capabilities, [("oci", Some(Vec::new()))]);
        let one = String::from("a.example");
        assert_eq!(Plugin::new().may_pull_images(&[&one]).capabilities, [("oci", Some(vec![one]))]);
    }
}
