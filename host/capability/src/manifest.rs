//! What a plugin declares in `describe`, and whether it makes sense.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::clusters::{ANY_NAMESPACE, ClusterGrant};
use crate::grant::Action;
use crate::http::HttpRequest;
use crate::metrics::{MetricSpec, PluginMetrics};
use crate::webhook::{OwnKinds, WebhookGrant, WebhookSpecs};
use crate::{Grant, Limits, Rule};
use bulkhead_runtime::controller::{ControllerSpec, WatchSpec};

const MOST_CONTROLLERS: usize = 32;
const MOST_FIXED_KEYS: usize = 1000;
const MOST_CLUSTER_NAMESPACES: usize = 64;
const MOST_METRICS: usize = 128;
/// Verbs times resources times names and so on, over all rules.
const MOST_ACTIONS: usize = 10_000;
/// Of a verb, resource, name or registry. Each is repeated for every permission that it is part of.
const LONGEST_WORD: usize = 512;

/// As the plugin gave it, unchecked.
#[derive(Debug, Default)]
pub struct Manifest {
    pub version: String,
    pub description: String,
    pub settings_schema: Option<Vec<u8>>,
    pub crds: Vec<Vec<u8>>,
    pub controllers: Vec<ControllerSpec>,
    /// One instance runs all its reconciles, and stays.
    pub resident: bool,
    pub webhooks: WebhookSpecs,
    pub metrics: Vec<MetricSpec>,
    pub rules: Vec<Rule>,
    /// For each other cluster.
    pub remote_rules: Vec<Rule>,
    pub capabilities: Vec<(String, Vec<String>)>,
}

impl Manifest {
    pub fn check(&self, limits: &Limits) -> Result<()> {
        ensure!(
            self.version.len() <= 128 && self.description.len() <= 4096,
            "its version or its description is too long"
        );
        ensure!(self.controllers.len() <= MOST_CONTROLLERS, "it declares more than {MOST_CONTROLLERS} controllers");
        ensure!(!self.controllers.is_empty() || !self.webhooks.is_empty(), "it declares no controller and no webhook");
        distinct("controllers", self.controllers.iter().map(|controller| &controller.name))?;
        for controller in &self.controllers {
            check_controller(controller).with_context(|| format!("controller {:?}", controller.name))?;
        }
        let at_home = self.controllers.iter().flat_map(|it| &it.watches);
        let at_home: usize = at_home.chain(self.webhooks.watches()).map(WatchSpec::count).sum();
        let remote: usize = self.controllers.iter().flat_map(|it| &it.remote_watches).map(WatchSpec::count).sum();
        let watches = at_home.max(remote);
        ensure!(
            watches <= limits.watches as usize,
            "it has {watches} watches, and limits.watches is {}",
            limits.watches
        );
        ensure!(self.metrics.len() <= MOST_METRICS, "it declares more than {MOST_METRICS} metrics");
        PluginMetrics::new("check", &self.metrics)?;
        self.settings_schema()?;
        self.webhooks.check(&self.crds()?)?;
        self.request()?;
        self.http_request().map(drop)
    }

    /// It is no part of `request`, since only `allow` can say what the plugin gets for it.
    pub fn http_request(&self) -> Result<Option<HttpRequest>> {
        HttpRequest::of(&self.capabilities)
    }

    pub fn settings_schema(&self) -> Result<Option<Value>> {
        self.settings_schema
            .as_deref()
            .map(serde_json::from_slice)
            .transpose()
            .context("its settings schema is not JSON")
    }

    pub fn crds(&self) -> Result<Vec<Value>> {
        let parsed = self.crds.iter().map(|text| crate::crd::parse(text)).collect::<Result<Vec<_>>>()?;
        Ok(parsed.into_iter().flatten().collect())
    }

    /// All that it asks for, with rules that differ only in their verbs made one.
    pub fn request(&self) -> Result<Grant> {
        let scopes = || self.capabilities.iter().flat_map(|(_, scopes)| scopes);
        let rules = || self.rules.iter().chain(&self.remote_rules);
        let actions = rules().map(Rule::size).fold(scopes().count(), usize::saturating_add);
        ensure!(actions <= MOST_ACTIONS, "its rules spell out more than {MOST_ACTIONS} permissions");
        let mut words = rules().flat_map(Rule::lists).flatten().chain(scopes());
        ensure!(words.all(|word| word.len() <= LONGEST_WORD), "a name in its rules has more than {LONGEST_WORD} bytes");
        let (rules, clusters, webhooks) = (merged(&self.rules)?, self.clusters()?, self.webhooks.request());
        let mut request = Grant { rules, clusters, webhooks, ..Grant::default() };
        for (name, scopes) in &self.capabilities {
            match name.as_str() {
                "oci" if scopes.is_empty() => request.oci.push("*".into()),
                "oci" => request.oci.extend(scopes.iter().cloned()),
                "http" | "http-credentials" => {}
                "verbosity" => request.verbosity = true,
                "clusters" => {}
                _ => bail!(
                    "it requests the capability {name:?}, and this host has only clusters, http, oci and verbosity"
                ),
            }
        }
        Ok(request)
    }

    /// What its webhooks get under a settings file's `allow`; else what they ask for beyond that.
    pub fn webhook_grants(&self, allow: Option<&Grant>) -> Result<Vec<WebhookGrant>> {
        if self.webhooks.is_empty() {
            return Ok(Vec::new());
        }
        // Whoever carries a CRD calls its kind its own. So under an `allow`, that must let it write the kind.
        let may_write = |group: &str, resource: &str| {
            let actions = ["patch", "update"].map(|verb| Action { verb, group, resource, name: None, namespace: None });
            allow.is_none_or(|allow| actions.iter().any(|action| allow.allows(action)))
        };
        let allowed = allow.map_or(&[][..], |allow| &allow.webhooks);
        self.webhooks.within(allowed, &OwnKinds::of(&self.crds()?), may_write).map_err(|excess| {
            let excess: Vec<_> = excess.iter().map(ToString::to_string).collect();
            anyhow!("the plugin requests more than `allow` gives: webhooks: [{}]", excess.join(", "))
        })
    }

    /// One entry for each namespace of Secrets. The origins are the operator's to say.
    fn clusters(&self) -> Result<Vec<ClusterGrant>> {
        let requests: Vec<_> = self.capabilities.iter().filter(|(name, _)| name == "clusters").collect();
        if requests.is_empty() && self.remote_rules.is_empty() {
            return Ok(Vec::new());
        }
        let mut namespaces: BTreeSet<_> = requests.iter().flat_map(|(_, scopes)| scopes).map(String::as_str).collect();
        if requests.is_empty() || requests.iter().any(|(_, scopes)| scopes.is_empty()) {
            namespaces = [ANY_NAMESPACE].into();
        }
        let most = MOST_CLUSTER_NAMESPACES;
        ensure!(namespaces.len() <= most, "it requests the clusters of more than {most} namespaces");
        let rules = merged(&self.remote_rules)?;
        let entry = |it: &str| ClusterGrant { namespace: it.into(), rules: rules.clone(), ..ClusterGrant::default() };
        Ok(namespaces.into_iter().map(entry).collect())
    }
}

fn merged(rules: &[Rule]) -> Result<Vec<Rule>> {
    let mut merged = Vec::new();
    let scope = |rule: &Rule| Rule { verbs: Vec::new(), ..rule.clone() };
    let mut rules: Vec<_> = rules.iter().map(|rule| (scope(rule), &rule.verbs)).collect();
    rules.sort();
    for same in rules.chunk_by(|one, other| one.0 == other.0) {
        let mut rule =
            Rule { verbs: same.iter().flat_map(|(_, verbs)| verbs.iter().cloned()).collect(), ..same[0].0.clone() };
        rule.verbs.sort();
        rule.verbs.dedup();
        let lacking = rule.api_groups.is_empty() || rule.resources.is_empty() || rule.verbs.is_empty();
        ensure!(!lacking, "the rule {rule} needs an API group, a resource and a verb");
        merged.push(rule);
    }
    Ok(merged)
}

fn check_controller(controller: &ControllerSpec) -> Result<()> {
    let ControllerSpec { name, concurrency, keys, watches, remote_watches, .. } = controller;
    let plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    ensure!(plain && (1..=50).contains(&name.len()), "its name must be 1 to 50 lower-case letters, digits and hyphens");
    ensure!((1..=1024).contains(concurrency), "its concurrency must be from 1 to 1024");
    ensure!(keys.len() <= MOST_FIXED_KEYS, "it has more than {MOST_FIXED_KEYS} fixed keys");
    ensure!(keys.iter().all(|key| key.is_reasonable() && !key.name().is_empty()), "a fixed key is empty or too long");
    let has_one_key = keys.len() == 1 && watches.iter().all(|watch| watch.key_sources.is_empty());
    ensure!(has_one_key || !controller.receives_events, "to receive events it needs one fixed key, and no key source");
    distinct("watches", watches.iter().map(|watch| &watch.name))?;
    distinct("remote watches", remote_watches.iter().map(|watch| &watch.name))?;
    Ok(watches.iter().chain(remote_watches).try_for_each(WatchSpec::check)?)
}

fn distinct<'a>(what: &str, mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => bail!("two {what} are named {name:?}"),
        None => Ok(()),
    }
}
