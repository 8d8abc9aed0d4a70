//! Declaring a plugin and what it may do.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::selector::strings;
use crate::wit::manifest;
use crate::{Action, Context, Controller, Crd, Error, Metric, Resource, Result};

/// The settings of a plugin that has none.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// Everything that a plugin declares. Its version and description are those of its crate.
#[derive(Default)]
#[must_use]
pub struct Plugin {
    controllers: Vec<Controller>,
    crds: Vec<Crd>,
    metrics: Vec<Metric>,
    capabilities: Vec<(&'static str, Vec<String>)>,
}

impl Plugin {
    /// A plugin with nothing declared yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a controller.
    pub fn controller(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    /// Carries a CRD, which `bulkhead crds` prints and `bulkhead dev` installs.
    pub fn crd(mut self, crd: Crd) -> Self {
        self.crds.push(crd);
        self
    }

    /// Declares a metric.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metrics.push(metric);
        self
    }

    /// Requests [reading images](crate::oci) from these registries, given as `host[:port]`; with none, from any that
    /// the operator allows.
    pub fn may_pull_images(mut self, registries: &[&str]) -> Self {
        self.capabilities.push(("oci", strings(registries.iter().copied())));
        self
    }

    /// Requests [reading and setting](crate::host::set_verbosity) the host's log level.
    pub fn may_set_verbosity(mut self) -> Self {
        self.capabilities.push(("verbosity", Vec::new()));
        self
    }

    pub(crate) fn declare(&self, manifest: &manifest::Manifest) {
        self.controllers.iter().for_each(|controller| controller.declare(manifest));
        self.metrics.iter().for_each(|metric| metric.declare(manifest));
        for crd in &self.crds {
            manifest.add_crd(crd.to_json().to_string().as_bytes());
        }
        for (name, scopes) in &self.capabilities {
            manifest.request_capability(name, scopes);
        }
    }

    pub(crate) fn reconcile(&self, controller: &str, cx: &Context) -> Result<Action> {
        match self.controllers.iter().find(|declared| declared.name == controller) {
            Some(declared) => (declared.reconcile)(cx),
            None => Err(Error::msg(format!("the plugin no longer declares the controller {controller}")).terminal()),
        }
    }
}

/// What a [`Rule`] allows, as in RBAC. Applying an object takes `Create` and `Patch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the verbs are Kubernetes's own")]
#[non_exhaustive]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    Bind,
    Escalate,
    Use,
    Approve,
    Sign,
    Attest,
}

/// A permission, as in an RBAC role: in the whole cluster and for any name, until narrowed.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rule(pub(crate) manifest::Rule);

impl Rule {
    /// Verbs on `T`.
    pub fn on<T: Resource>(verbs: &[Verb]) -> Self {
        let resource = T::resource_type();
        Self::new(resource.kind.group(), [resource.plural.clone()], verbs)
    }

    /// Verbs on resources of an API group, by their plural names. `*` stands for any group or resource.
    pub fn new(group: &str, resources: impl IntoIterator<Item: Into<String>>, verbs: &[Verb]) -> Self {
        Self(manifest::Rule {
            api_groups: vec![group.into()],
            resources: strings(resources),
            verbs: verbs.iter().map(|verb| format!("{verb:?}").to_ascii_lowercase()).collect(),
            resource_names: Vec::new(),
            namespaces: Vec::new(),
        })
    }

    /// On a subresource, such as `status`, instead of the objects themselves.
    pub fn subresource(mut self, name: &str) -> Self {
        self.0.resources.iter_mut().for_each(|resource| *resource = format!("{resource}/{name}"));
        self
    }

    /// Only for objects of these names; with none, for all.
    pub fn names(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.resource_names = strings(names);
        self
    }

    /// Only in these namespaces; with none, in the whole cluster.
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        self.0.namespaces = strings(namespaces);
        self
    }
}
