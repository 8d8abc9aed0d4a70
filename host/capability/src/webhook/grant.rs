//! Which requests a plugin's webhooks may be asked about. A webhook reads all that it matches, and a mutator can write it.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::request::AdmissionRequest;
use super::spec::{Operation, RuleScope, WebhookRule, WebhookSpec};
use crate::names::some_names;

const ANY: &str = "*";

/// What becomes of a request when its webhook fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum FailurePolicy {
    Fail,
    Ignore,
}

/// An entry of `allow.webhooks`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WebhookGrant {
    pub api_groups: Vec<String>,
    /// As in a webhook's rule, `*` covers no subresource, and `*/*` covers all.
    pub resources: Vec<String>,
    /// The operations that it may see. There are none, if this is left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<Operation>,
    /// Whether it may change the objects too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub mutate: bool,
    /// It converts this kind of its own, so the host must be able to patch the CRD.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub convert: bool,
    /// The whole cluster, if left out.
    #[serde(default, deserialize_with = "some_names", skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// If left out, it is `Fail` for the plugin's own kinds and `Ignore` for others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure_policy: Option<FailurePolicy>,
}

impl WebhookGrant {
    /// What a rule needs for one of its resources.
    pub(super) fn for_rule(webhook: &WebhookSpec, rule: &WebhookRule, group: &str, resource: &str) -> Self {
        Self {
            api_groups: vec![group.into()],
            resources: vec![resource.into()],
            operations: BTreeSet::from_iter(rule.operations.iter().copied()).into_iter().collect(),
            mutate: webhook.mutates(),
            ..Self::default()
        }
    }

    pub(super) fn covers(&self, wanted: &Self) -> bool {
        wanted.api_groups.iter().all(|group| self.api_groups.iter().any(|own| own == ANY || own == group))
            && wanted.resources.iter().all(|resource| self.resources.iter().any(|own| covers_resource(own, resource)))
            && wanted.operations.iter().all(|operation| self.operations.contains(operation))
            && (self.mutate || !wanted.mutate)
            // A CRD has one converter for the whole cluster.
            && (!wanted.convert || (self.convert && self.namespaces.is_empty()))
    }

    /// Whether it is `wanted`, but for what the operator adds.
    fn answers(&self, wanted: &Self) -> bool {
        *wanted == Self { namespaces: Vec::new(), failure_policy: None, ..self.clone() }
    }
}

/// In YAML's flow style, ready to paste into a settings file.
impl Display for WebhookGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{apiGroups: {:?}, resources: {:?}", self.api_groups, self.resources)?;
        let fields = json!(self);
        for key in ["operations", "mutate", "convert", "namespaces", "failurePolicy"] {
            fields.get(key).iter().try_for_each(|value| write!(f, ", {key}: {value}"))?;
        }
        f.write_str("}")
    }
}

/// As the API server matches a rule. The resource may itself have a `*`.
fn covers_resource(pattern: &str, resource: &str) -> bool {
    let (parent, subresource) = split(resource);
    covers_parts(pattern, parent, subresource)
}

fn covers_parts(pattern: &str, resource: &str, subresource: &str) -> bool {
    let (own_resource, own_subresource) = split(pattern);
    (own_resource == ANY || own_resource == resource) && (own_subresource == ANY || own_subresource == subresource)
}

fn split(resource: &str) -> (&str, &str) {
    resource.split_once('/').unwrap_or((resource, ""))
}

/// The names of a plugin's CRDs. The groups of Kubernetes and of Bulkhead are no plugin's own, whatever it carries.
pub struct OwnKinds(BTreeSet<String>);

impl OwnKinds {
    pub fn of(crds: &[Value]) -> Self {
        let is_reserved = |crd: &Value| {
            let group = crd["spec"]["group"].as_str().unwrap_or_default();
            group == "bulkhead.dev" || [".k8s.io", ".kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(it))
        };
        let names = crds.iter().filter(|crd| !is_reserved(crd)).filter_map(|crd| crd["metadata"]["name"].as_str());
        Self(names.map(Into::into).collect())
    }

    /// The resource's plural, if it is of one of these kinds or a subresource of one.
    pub(super) fn plural<'a>(&self, group: &str, resource: &'a str) -> Option<&'a str> {
        let (plural, _) = split(resource);
        // Otherwise a part of the group could pass for a part of the plural.
        (!plural.contains('.') && self.0.contains(&format!("{plural}.{group}"))).then_some(plural)
    }
}

/// Rules of one webhook that are registered alike, each for one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub rules: Vec<WebhookRule>,
    /// They are for the plugin's own kinds.
    pub is_own: bool,
    /// All, if empty.
    pub namespaces: Vec<String>,
    pub failure_policy: FailurePolicy,
}

impl Match {
    /// What a webhook is to be asked about. A rule that `granted` lacks is left out.
    pub fn of(webhook: &WebhookSpec, granted: &[WebhookGrant], own: &OwnKinds) -> Vec<Self> {
        let mut matches = Vec::<Self>::new();
        for (rule, (group, resource)) in webhook.rules.iter().flat_map(|it| it.singles().map(move |one| (it, one))) {
            let wanted = WebhookGrant::for_rule(webhook, rule, group, resource);
            let Some(grant) = granted.iter().find(|grant| grant.answers(&wanted)) else { continue };
            if rule.scope == RuleScope::Cluster && !grant.namespaces.is_empty() {
                continue;
            }
            let is_own = own.plural(group, resource).is_some();
            let usual = if is_own && !webhook.fail_open { FailurePolicy::Fail } else { FailurePolicy::Ignore };
            let failure_policy = grant.failure_policy.unwrap_or(usual);
            let namespaces = grant.namespaces.clone();
            let rule = WebhookRule {
                api_groups: wanted.api_groups,
                api_versions: rule.api_versions.clone(),
                resources: wanted.resources,
                operations: wanted.operations,
                // A selector of namespaces lets every cluster-scoped object through.
                scope: if namespaces.is_empty() { rule.scope } else { RuleScope::Namespaced },
            };
            let is_alike = |it: &&mut Self| {
                it.is_own == is_own && it.failure_policy == failure_policy && it.namespaces == namespaces
            };
            match matches.iter_mut().find(is_alike) {
                Some(alike) => alike.rules.push(rule),
                None => matches.push(Self { rules: vec![rule], is_own, namespaces, failure_policy }),
            }
        }
        matches
    }

    /// Its rules that are about this request, in whichever version.
    pub fn rules_for(&self, request: &AdmissionRequest) -> impl Iterator<Item = &WebhookRule> {
        let is_in_scope =
            self.namespaces.is_empty() || self.namespaces.iter().any(|it| Some(&**it) == request.key.namespace());
        let subresource = request.subresource.as_deref().unwrap_or_default();
        self.rules.iter().filter(move |rule| {
            is_in_scope
                && rule.operations.contains(&request.operation)
                && rule.api_groups.iter().any(|group| group == ANY || *group == request.resource.group)
                && rule.resources.iter().any(|it| covers_parts(it, &request.resource.resource, subresource))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pattern_with_a_subresource_covers_one() {
        for (pattern, resource, is_covered) in [
            ("pods", "pods", true),
            ("pods", "pods/ephemeralcontainers", false),
            ("*", "pods/exec", false),
            ("*", "*", true),
            ("pods", "*", false),
            ("pods/*", "pods/exec", true),
            ("*/scale", "deployments/scale", true),
            ("*/scale", "deployments/*", false),
            ("*/*", "pods/*", true),
        ] {
            assert_eq!(covers_resource(pattern, resource), is_covered, "{pattern} and {resource}");
        }
    }

    #[test]
    fn carrying_a_crd_does_not_make_a_built_in_kind_ones_own() {
        let crd = |plural: &str, group: &str| json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {"group": group}});
        let rbac = "rbac.authorization.k8s.io";
        let own = OwnKinds::of(&[crd("roles", rbac), crd("plugins", "bulkhead.dev"), crd("sets", "a.x-k8s.io")]);
        assert_eq!(own.plural(rbac, "roles"), None);
        assert_eq!(own.plural("bulkhead.dev", "plugins"), None);
        assert_eq!(own.plural("a.x-k8s.io", "sets/status"), Some("sets"));
    }
}
