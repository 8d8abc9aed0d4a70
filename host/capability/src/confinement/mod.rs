//! The `namespaces` of a plugin's settings. They narrow its watches and rules, with no help from the plugin.
//!
//! A rule does not say whether its resource is namespaced. Roles must be printed with no cluster, so there a resource
//! counts as namespaced unless it is known not to be. At run time the API server's word decides.

#[cfg(test)]
mod tests;
mod webhooks;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};

use crate::clusters::ClusterGrant;
use crate::grant::Action;
use crate::manifest::Manifest;
use crate::{Grant, Limits, Rule};
use bulkhead_runtime::cluster::{Error, ErrorKind, Resource};
use bulkhead_runtime::controller::{ControllerSpec, WatchSpec};

/// The resources of Kubernetes itself that have no namespace, as `kubectl` spells them.
const BUILT_IN: &str = include_str!("cluster-scoped.txt");

#[derive(Clone, Debug)]
pub struct Confinement {
    /// In order, and at least one.
    namespaces: Vec<String>,
    /// Besides the built-in ones.
    cluster_scoped: BTreeSet<String>,
    /// What the plugin may do to a resource that turns out to have no namespace.
    if_cluster_scoped: Grant,
    /// The admin has named the namespaces of its kubeconfigs, so it may see which clusters there are.
    kubeconfigs: Grant,
}

impl Confinement {
    /// `cluster_scoped` names further resources that have no namespace, besides those of the plugin's own CRDs.
    pub fn new(
        namespaces: &[String],
        cluster_scoped: &[String],
        manifest: &Manifest,
        allow: Option<&Grant>,
    ) -> Result<Self> {
        let mut cluster_scoped: BTreeSet<_> = cluster_scoped.iter().cloned().collect();
        for crd in manifest.crds()?.iter().filter(|crd| crd["spec"]["scope"] == "Cluster") {
            cluster_scoped.extend(crd["metadata"]["name"].as_str().map(Into::into));
        }
        let request = manifest.request()?;
        // A wildcard is narrowed like a Role's, or it would let the plugin bind itself to any ClusterRole.
        let is_named = |action: &Action<'_>| !action.group.contains('*') && !action.resource.contains('*');
        let is_allowed = |action: &Action<'_>| allow.is_none_or(|allow| allow.allows(action));
        let actions = request.rules.iter().flat_map(Rule::actions);
        let actions = actions.filter(|action| action.namespace.is_none() && is_named(action) && is_allowed(action));
        let rules = actions.map(|action| Rule::from(&action)).collect();
        Ok(Self {
            namespaces: namespaces.iter().cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            cluster_scoped,
            if_cluster_scoped: Grant { rules, ..Grant::default() },
            kubeconfigs: Grant { clusters: allow.map_or(Vec::new(), |it| it.clusters.clone()), ..Grant::default() },
        })
    }

    /// The same namespaces, and none of the exceptions that its rights at home make.
    ///
    /// A plugin that saw more there than at home would take the copies of what it cannot see for leftovers.
    pub(crate) fn in_other_cluster(&self) -> Self {
        Self { if_cluster_scoped: Grant::default(), kubeconfigs: Grant::default(), ..self.clone() }
    }

    pub fn namespaces(&self) -> &[String] {
        &self.namespaces
    }

    /// The rules for namespaced resources keep only these namespaces, and are dropped if that leaves none.
    pub fn narrow_request(&self, mut request: Grant) -> Grant {
        for ClusterGrant { rules, .. } in &mut request.clusters {
            *rules = rules.iter().flat_map(|rule| self.narrow_rule(rule)).collect();
        }
        Grant { rules: request.rules.iter().flat_map(|rule| self.narrow_rule(rule)).collect(), ..request }
    }

    /// The plugin's controllers, with their watches narrowed.
    pub fn narrow_controllers(&self, manifest: &Manifest, limits: &Limits) -> Result<Vec<ControllerSpec>> {
        let mut controllers = manifest.controllers.clone();
        let elsewhere = self.in_other_cluster();
        let mut count = 0;
        let mut remote_count = 0;
        for ControllerSpec { name, watches, remote_watches, .. } in &mut controllers {
            for watch in remote_watches {
                elsewhere.narrow_watch(watch).with_context(|| format!("controller {name:?}, in other clusters"))?;
                remote_count += watch.count();
            }
            for watch in watches {
                self.narrow_watch(watch).with_context(|| format!("controller {name:?}"))?;
                count += watch.count();
            }
        }
        count += manifest.webhooks.watches().map(|watch| self.keep(&watch.namespaces).len()).sum::<usize>();
        let count = count.max(remote_count);
        let most = limits.watches;
        ensure!(count <= most as usize, "in these namespaces it has {count} watches, and limits.watches is {most}");
        Ok(controllers)
    }

    /// Fails for a watch that would have no namespace left, which must read neither as all objects nor as none.
    pub(crate) fn narrow_watch(&self, watch: &mut WatchSpec) -> Result<(), Error> {
        if self.only_shows_clusters(watch) {
            return Ok(());
        }
        let kept = self.keep(&watch.namespaces);
        if kept.is_empty() {
            let wanted = watch.namespaces.join(", ");
            return Err(self.refusal(format_args!("watch {:?} is for {wanted}", watch.name)));
        }
        watch.namespaces = kept;
        Ok(())
    }

    pub(crate) fn require(&self, namespace: &str) -> Result<(), Error> {
        let is_inside = self.namespaces.iter().any(|it| it == namespace);
        if is_inside { Ok(()) } else { Err(self.refusal(format_args!("it reaches into {namespace}"))) }
    }

    /// For an action on a resource that the API server says has no namespace.
    pub(crate) fn allows_cluster_scoped(&self, action: &Action<'_>) -> bool {
        self.if_cluster_scoped.allows(action)
    }

    /// A list of all namespaces goes through them in turn, with tokens of the form `namespace/the server's token`.
    pub(crate) fn page_at<'a>(&'a self, token: Option<&'a str>) -> (&'a str, Option<&'a str>) {
        match token.and_then(|token| token.split_once('/')) {
            Some((namespace, rest)) => (namespace, Some(rest).filter(|rest| !rest.is_empty())),
            None => (self.namespaces.first().map_or("", String::as_str), token),
        }
    }

    /// The token for what follows a page of this namespace.
    pub(crate) fn next_page(&self, namespace: &str, from_server: Option<&str>) -> Option<String> {
        match from_server {
            Some(token) => Some(format!("{namespace}/{token}")),
            None => self.namespaces.iter().find(|next| next.as_str() > namespace).map(|next| format!("{next}/")),
        }
    }

    fn only_shows_clusters(&self, watch: &WatchSpec) -> bool {
        let secrets = Arc::new(Resource::new("v1", "Secret", "secrets", true));
        watch.kind == secrets.kind
            && watch.cache_specs(&secrets).iter().all(|it| self.kubeconfigs.shows_clusters_in(it))
    }

    fn narrow_rule(&self, rule: &Rule) -> Vec<Rule> {
        let namespaces = self.keep(&rule.namespaces);
        let is_cluster_scoped =
            |group: &str, resource: &str| rule.namespaces.is_empty() && self.is_cluster_scoped(group, resource);
        let mut rules = Vec::new();
        for group in &rule.api_groups {
            let (cluster_scoped, namespaced) =
                rule.resources.iter().cloned().partition::<Vec<_>, _>(|resource| is_cluster_scoped(group, resource));
            let part = |resources| Rule { api_groups: vec![group.clone()], resources, ..rule.clone() };
            if !cluster_scoped.is_empty() {
                rules.push(part(cluster_scoped));
            }
            if !namespaced.is_empty() && !namespaces.is_empty() {
                rules.push(Rule { namespaces: namespaces.clone(), ..part(namespaced) });
            }
        }
        rules
    }

    fn is_cluster_scoped(&self, group: &str, resource: &str) -> bool {
        let plural = resource.split('/').next().unwrap_or_default();
        let name = if group.is_empty() { plural.into() } else { format!("{plural}.{group}") };
        self.cluster_scoped.contains(&name) || BUILT_IN.lines().any(|it| it == name)
    }

    /// Those of `wanted` that are inside. An empty list wants all.
    pub fn keep(&self, wanted: &[String]) -> Vec<String> {
        self.namespaces.iter().filter(|it| wanted.is_empty() || wanted.contains(it)).cloned().collect()
    }

    fn refusal(&self, what: std::fmt::Arguments<'_>) -> Error {
        let namespaces = self.namespaces.join(", ");
        Error::new(ErrorKind::NotGranted, format_args!("{what}, and its settings have only namespaces: [{namespaces}]"))
    }
}
