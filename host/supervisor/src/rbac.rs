//! The least RBAC that the host and its plugins need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use crate::Loaded;
use bulkhead_capability::http::HttpGrant;
use bulkhead_capability::{Grant, Rule};
use bulkhead_runtime::cluster::{Key, Resource};
use bulkhead_webhook::Identity;

const GROUP: &str = "rbac.authorization.k8s.io";
const ANY: &str = "*";

/// What running one plugin takes.
pub struct Needs {
    /// Of the host's own account.
    pub host: Vec<Rule>,
    /// The plugin's `serviceAccount`, and what that must be allowed.
    pub account: Option<(Key, Vec<Rule>)>,
}

impl Needs {
    pub fn of(plugin: &Loaded) -> Result<Self> {
        let granted = &plugin.grant.rules;
        let account = plugin.settings.account()?;
        let watches: Vec<_> = granted.iter().filter_map(watch_part).collect();
        let mut host = Vec::from_iter(reading_crds(&watches, &plugin.manifest.crds()?));
        host.extend(watches.iter().map(warning_rule));
        host.extend(plugin.settings.pull_secret()?.map(|secret| on_object("get", "secrets", &secret)));
        host.extend(for_credentials(&plugin.grant.http));
        host.extend(following_kubeconfigs(plugin));
        host.extend(plugin.manifest.webhooks.converters.iter().map(|converter| Rule {
            resource_names: vec![converter.crd.clone()],
            ..rule("apiextensions.k8s.io", "customresourcedefinitions", &["patch"])
        }));
        match &account {
            None => host.extend(granted.iter().cloned()),
            Some(account) => {
                host.extend(watches.into_iter().chain([on_object("impersonate", "serviceaccounts", account)]));
            }
        }
        Ok(Self { host: least(host), account: account.map(|account| (account, least(granted.clone()))) })
    }
}

/// What replicas need to share plugins through Leases in a namespace.
pub fn lease_rule(namespace: &str) -> Rule {
    let leases = rule("coordination.k8s.io", "leases", &["create", "delete", "get", "list", "update"]);
    Rule { namespaces: vec![namespace.into()], ..leases }
}

/// What the host needs to register its webhooks and, unless it is given files, to keep their certificate.
pub fn webhook_rules(identity: &Identity, keeps_certificate: bool) -> Vec<Rule> {
    let verbs = ["create", "delete", "get", "patch", "update"];
    let configurations = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"].map(|resource| Rule {
        resource_names: vec![identity.configuration()],
        ..rule("admissionregistration.k8s.io", resource, &verbs)
    });
    let secret = ["create", "get", "patch", "update"].map(|verb| on_object(verb, "secrets", &identity.0));
    configurations.into_iter().chain(secret.into_iter().filter(|_| keeps_certificate)).collect()
}

/// What the host needs to tell whether a bearer token may read its status.
pub fn review_rules() -> Vec<Rule> {
    vec![
        rule("authentication.k8s.io", "tokenreviews", &["create"]),
        rule("authorization.k8s.io", "subjectaccessreviews", &["create"]),
    ]
}

/// What a host with `--plugin-namespace` needs before there is any `Plugin`.
pub fn plugin_object_rules(namespace: &str) -> Vec<Rule> {
    let there = |rule| Rule { namespaces: vec![namespace.into()], ..rule };
    vec![
        there(rule("bulkhead.dev", "plugins", &["list", "watch"])),
        there(rule("bulkhead.dev", "plugins/status", &["patch"])),
        // It reads a plugin's CRDs before it runs the plugin, to see whose they are.
        rule("apiextensions.k8s.io", "customresourcedefinitions", &["get"]),
    ]
}

/// What the host needs to check that the API server has authorised a `bulkhead retry`.
pub fn retry_rule(namespace: &str) -> Rule {
    Rule { namespaces: vec![namespace.into()], ..rule("", "events", &["get"]) }
}

/// The host records Warning events on the objects that a plugin watches.
fn warning_rule(watch: &Rule) -> Rule {
    Rule { namespaces: watch.namespaces.clone(), ..rule("", "events", &["create"]) }
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Rule {
    let verbs = verbs.iter().map(|verb| (*verb).into()).collect();
    Rule { api_groups: vec![group.into()], resources: vec![resource.into()], verbs, ..Rule::default() }
}

fn on_object(verb: &str, resource: &str, key: &Key) -> Rule {
    let namespaces = key.namespace().into_iter().map(Into::into).collect();
    Rule { resource_names: vec![key.name().into()], namespaces, ..rule("", resource, &[verb]) }
}

/// The host gets credentials under its own account, so the plugin's gains no right to them.
fn for_credentials(grant: &HttpGrant) -> impl Iterator<Item = Rule> {
    let follow = |secret| ["list", "watch"].map(|verb| on_object(verb, "secrets", secret));
    let tokens = grant.accounts().into_iter().map(|account| on_object("create", "serviceaccounts/token", account));
    grant.secrets().into_iter().flat_map(follow).chain(tokens)
}

/// The host follows the Secrets that a plugin may open. To show it which there are takes all of their namespace.
fn following_kubeconfigs(plugin: &Loaded) -> Vec<Rule> {
    let secrets = Arc::new(Resource::new("v1", "Secret", "secrets", true));
    let watches = plugin.manifest.controllers.iter().flat_map(|controller| &controller.watches);
    let caches = watches.filter(|watch| watch.kind == secrets.kind).flat_map(|watch| watch.cache_specs(&secrets));
    let shown = caches.filter(|spec| plugin.grant.shows_clusters_in(spec)).map(|spec| (spec.namespace, Vec::new()));
    let opened = plugin.grant.clusters.iter().map(|entry| (Some(entry.namespace.clone()), entry.secret_names.clone()));
    let following = |(namespace, resource_names): (Option<String>, _)| Rule {
        namespaces: namespace.into_iter().collect(),
        resource_names,
        ..rule("", "secrets", &["list", "watch"])
    };
    let shown: Vec<_> = shown.map(following).collect();
    // A cluster's key gets its warnings on the Secret.
    let warnings: Vec<_> = shown.iter().map(warning_rule).collect();
    [shown, opened.map(following).collect(), warnings].concat()
}

/// Watches are the host's own requests, whichever account the plugin has.
fn watch_part(rule: &Rule) -> Option<Rule> {
    let resources: Vec<_> = rule.resources.iter().filter(|it| !it.contains('/')).cloned().collect();
    let watches = !resources.is_empty() && rule.verbs.iter().any(|verb| verb == "watch" || verb == ANY);
    watches.then(|| Rule { resources, verbs: vec!["list".into(), "watch".into()], ..rule.clone() })
}

/// The host compares a plugin's own CRDs with those installed, and reads a watched kind's when that is no longer served.
fn reading_crds(watches: &[Rule], own: &[Value]) -> Option<Rule> {
    let mut names: BTreeSet<_> =
        own.iter().filter_map(|crd| crd["metadata"]["name"].as_str().map(Into::into)).collect();
    for watch in watches {
        // A CRD's group has a dot.
        for group in watch.api_groups.iter().filter(|group| group.contains('.') || *group == ANY) {
            names.extend(watch.resources.iter().map(|resource| format!("{resource}.{group}")));
        }
    }
    let any = rule("apiextensions.k8s.io", "customresourcedefinitions", &["get"]);
    if names.iter().any(|name| name.contains(ANY)) {
        return Some(any);
    }
    (!names.is_empty()).then(|| Rule { resource_names: names.into_iter().collect(), ..any })
}

/// The same permissions in order, with nothing said twice.
pub fn least(rules: Vec<Rule>) -> Vec<Rule> {
    let mut all = Grant { rules: merged(rules), ..Grant::default() };
    for position in 0..all.rules.len() {
        let verbs = std::mem::take(&mut all.rules[position].verbs);
        for verb in verbs {
            let alone = Rule { verbs: vec![verb.clone()], ..all.rules[position].clone() };
            let alone = Grant { rules: vec![alone], ..Grant::default() };
            // `within` drops a rule that a plugin can do without, and does not fail for it.
            if alone.within(&all).as_ref() != Ok(&alone) {
                all.rules[position].verbs.push(verb);
            }
        }
    }
    all.rules.into_iter().filter(|rule| !rule.verbs.is_empty()).collect()
}

/// Makes one of the rules that differ only in their verbs.
pub(crate) fn merged(rules: Vec<Rule>) -> Vec<Rule> {
    let mut verbs = BTreeMap::<Rule, BTreeSet<String>>::new();
    for mut rule in rules {
        let own = std::mem::take(&mut rule.verbs);
        verbs.entry(rule).or_default().extend(own);
    }
    verbs.into_iter().map(|(scope, verbs)| Rule { verbs: verbs.into_iter().collect(), ..scope }).collect()
}

/// The ServiceAccount, and the roles and bindings that give it these rules.
pub fn objects(account: &Key, rules: &[Rule]) -> Vec<Value> {
    let home = account.namespace().unwrap_or_default();
    let name = account.name();
    let object = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": home, "name": name}});
    [object].into_iter().chain(roles(&format!("bulkhead:{home}:{name}"), account, rules)).collect()
}

/// The roles and bindings of this name that give an account these rules.
pub(crate) fn roles(role: &str, account: &Key, rules: &[Rule]) -> Vec<Value> {
    let mut by_namespace = BTreeMap::<Option<&str>, Vec<Rule>>::new();
    for rule in rules {
        let namespaces = rule.namespaces.iter().map(|it| Some(it.as_str()));
        for namespace in namespaces.chain(rule.namespaces.is_empty().then_some(None)) {
            by_namespace.entry(namespace).or_default().push(Rule { namespaces: Vec::new(), ..rule.clone() });
        }
    }
    let home = account.namespace().unwrap_or_default();
    let name = account.name();
    let api_version = format!("{GROUP}/v1");
    let mut objects = Vec::new();
    for (namespace, rules) in by_namespace {
        let (kind, metadata) = match namespace {
            None => ("ClusterRole", json!({"name": role})),
            Some(namespace) => ("Role", json!({"namespace": namespace, "name": role})),
        };
        objects.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}));
        objects.push(json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": role},
            "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": name}],
        }));
    }
    objects
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verb_that_a_wider_rule_gives_is_left_out() {
        let narrow = |verb| on_object(verb, "secrets", &Key::new(Some("a"), "b"));
        let wide = rule("*", "*", &["get"]);
        assert_eq!(least(vec![narrow("get"), narrow("update"), wide.clone()]), [narrow("update"), wide]);
    }

    #[test]
    fn a_rule_that_a_plugin_could_do_without_stays() {
        let finalizers = rule("", "secrets/finalizers", &["update"]);
        assert_eq!(least(vec![finalizers.clone()]), [finalizers]);
    }

    #[test]
    fn of_two_rules_that_say_the_same_one_stays() {
        let both =
            |resources: [&str; 2]| Rule { resources: resources.map(Into::into).into(), ..rule("", "", &["get"]) };
        assert_eq!(least(vec![both(["pods", "secrets"]), both(["secrets", "pods"])]).len(), 1);
    }

    #[test]
    fn the_host_gets_only_the_reading_part_of_a_watched_kind() {
        assert_eq!(watch_part(&rule("", "pods", &["*"])), Some(rule("", "pods", &["list", "watch"])));
        assert_eq!(watch_part(&rule("", "pods", &["get", "list"])), None);
        assert_eq!(watch_part(&rule("", "pods/status", &["*"])), None);
    }

    #[test]
    fn crds_are_read_by_name_unless_any_kind_may_be_watched() {
        let names = |group, resource| reading_crds(&[rule(group, resource, &[])], &[]).map(|it| it.resource_names);
        assert_eq!(names("example.com", "things"), Some(vec!["things.example.com".into()]));
        assert_eq!(names("example.com", "*"), Some(Vec::new()));
        assert_eq!(names("apps", "*"), None);
    }
}
