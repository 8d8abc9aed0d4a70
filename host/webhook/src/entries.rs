//! A route as entries of a webhook configuration, written as the API server stores them so that the two compare equal.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::endpoint::{Endpoint, Identity, slug_in};
use crate::route::{Purpose, Route};
use bulkhead_capability::webhook::{FailurePolicy, Match, WebhookSpec};
use bulkhead_runtime::cluster::LabelTest;

/// The API server sets it on every namespace, and no user can change it.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// A webhook that hangs holds up each request for its whole timeout, even if the failure is then ignored.
const LONGEST_IGNORED_TIMEOUT: u32 = 3;

/// What the host needs in order to mend or remove a webhook. A namespace does not cover all of it.
const NEVER_MATCHED: &str =
    "request.resource.group != 'coordination.k8s.io' && request.resource.group != 'bulkhead.dev'";
/// The host patches its CRDs and has its rights reviewed, so these are matched only by a rule that names their group.
const NOT_BY_WILDCARD: [&str; 3] = ["apiextensions.k8s.io", "authentication.k8s.io", "authorization.k8s.io"];

/// What the entries of all routes have in common.
pub struct Template {
    pub endpoint: Endpoint,
    pub identity: Identity,
    exempt_namespaces: Vec<String>,
}

impl Template {
    /// `lease_namespace` is the host's too.
    pub fn new(endpoint: Endpoint, identity: Identity, lease_namespace: Option<&str>) -> Self {
        let mut exempt = BTreeSet::from_iter(lease_namespace.into_iter().chain(["kube-system", identity.namespace()]));
        // A host outside the cluster has that namespace by its kubeconfig, and nothing in it but its Secret.
        if matches!(endpoint, Endpoint::Url(_)) {
            exempt.remove("default");
        }
        Self { exempt_namespaces: exempt.into_iter().map(Into::into).collect(), endpoint, identity }
    }

    /// They have no `caBundle` yet. A converter has none.
    pub fn entries(&self, route: &Route) -> Vec<Value> {
        let Purpose::Admission { spec, matches } = &route.purpose else { return Vec::new() };
        let entry = |(position, match_)| {
            let part = if position == 0 { String::new() } else { format!("{position}.") };
            let mut entry = self.entry(spec, match_);
            entry["name"] = format!("{}.{part}{}.bulkhead.dev", spec.name, slug_in(&route.path)).into();
            entry["clientConfig"] = self.endpoint.client_config(&route.path);
            entry
        };
        matches.iter().enumerate().map(entry).collect()
    }

    fn entry(&self, spec: &WebhookSpec, match_: &Match) -> Value {
        let mut namespaces = spec.namespace_labels.requirements().to_vec();
        let mut conditions = spec.match_conditions.clone();
        if !match_.namespaces.is_empty() {
            namespaces.push((NAME_LABEL.into(), LabelTest::OneOf(match_.namespaces.clone())));
        }
        if !match_.is_own {
            namespaces.push((NAME_LABEL.into(), LabelTest::NoneOf(self.exempt_namespaces.clone())));
            conditions.insert(0, ("bulkhead.dev/exempt".into(), self.is_not_exempt(match_)));
        }
        let conditions = conditions.iter().map(|(name, expression)| json!({"name": name, "expression": expression}));
        let conditions: Vec<_> = conditions.collect();
        let timeout = match match_.failure_policy {
            FailurePolicy::Fail => spec.timeout_seconds,
            FailurePolicy::Ignore => spec.timeout_seconds.min(LONGEST_IGNORED_TIMEOUT),
        };
        let mut entry = json!({
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": match_.rules,
            "failurePolicy": match_.failure_policy,
            "matchPolicy": if spec.exact_match { "Exact" } else { "Equivalent" },
            "timeoutSeconds": timeout,
            "namespaceSelector": selector(&namespaces),
            "objectSelector": selector(spec.object_labels.requirements()),
        });
        if !conditions.is_empty() {
            entry["matchConditions"] = conditions.into();
        }
        if spec.mutates() {
            entry["reinvocationPolicy"] = if spec.reinvoke { "IfNeeded" } else { "Never" }.into();
        }
        entry
    }

    /// A CEL expression. The names in it are DNS names, which need no escapes.
    fn is_not_exempt(&self, match_: &Match) -> String {
        let is_named = |group: &&str| match_.rules.iter().flat_map(|rule| &rule.api_groups).any(|it| it == group);
        let unnamed: Vec<_> = NOT_BY_WILDCARD.into_iter().filter(|group| !is_named(group)).collect();
        let secret = &self.identity.0;
        format!(
            "{NEVER_MATCHED} && !(request.resource.group in {}) && !(request.resource.resource == 'secrets' \
             && has(request.name) && request.name == '{}' && has(request.namespace) && request.namespace == '{}')",
            json!(unnamed),
            secret.name(),
            self.identity.namespace(),
        )
    }
}

fn selector(requirements: &[(String, LabelTest)]) -> Value {
    let expression = |(label, test): &(String, LabelTest)| match test {
        LabelTest::OneOf(values) => json!({"key": label, "operator": "In", "values": values}),
        LabelTest::NoneOf(values) => json!({"key": label, "operator": "NotIn", "values": values}),
        LabelTest::Present => json!({"key": label, "operator": "Exists"}),
        LabelTest::Absent => json!({"key": label, "operator": "DoesNotExist"}),
    };
    if requirements.is_empty() {
        return json!({});
    }
    json!({"matchExpressions": Value::from_iter(requirements.iter().map(expression))})
}

/// Whether the stored entries say what the wanted ones do. A newer API server may add fields of its own.
pub fn are_stored_as(wanted: &[Value], stored: &[Value]) -> bool {
    let agree = |(wanted, stored): (&Value, &Value)| {
        let mut fields = wanted.as_object().into_iter().flatten();
        fields.all(|(name, value)| stored[name] == *value) && stored["matchConditions"] == wanted["matchConditions"]
    };
    wanted.len() == stored.len() && wanted.iter().zip(stored).all(agree)
}
