//! What a plugin may do: it requests, and the operator allows.

use std::fmt::{self, Display};

use bulkhead_oci::parse_registry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::some_names;
use crate::webhook::WebhookGrant;

use crate::clusters::ClusterGrant;
use crate::http::HttpGrant;

const ANY: &str = "*";

/// A permission, as in an RBAC role.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub verbs: Vec<String>,
    /// Any name, if left out.
    #[serde(default, deserialize_with = "some_names", skip_serializing_if = "Vec::is_empty")]
    pub resource_names: Vec<String>,
    /// The whole cluster, if left out.
    #[serde(default, deserialize_with = "some_names", skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
}

/// One verb on one resource.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Action<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// With its subresource, as in `deployments/scale`.
    pub resource: &'a str,
    /// None for every name.
    pub name: Option<&'a str>,
    /// None for every namespace, or for a resource that has none.
    pub namespace: Option<&'a str>,
}

impl Rule {
    fn allows(&self, action: &Action<'_>) -> bool {
        let has = |list: &[String], item: &str| list.iter().any(|it| it == item || it == ANY);
        let within = |list: &[String], item: Option<&str>| list.is_empty() || list.iter().any(|it| Some(&**it) == item);
        let of_any_resource =
            |it: &String| action.resource.split_once('/').is_some_and(|(_, sub)| it.strip_prefix("*/") == Some(sub));
        has(&self.verbs, action.verb)
            && has(&self.api_groups, action.group)
            && (has(&self.resources, action.resource) || self.resources.iter().any(of_any_resource))
            && within(&self.resource_names, action.name)
            && within(&self.namespaces, action.namespace)
    }

    fn is_for_finalizers(&self) -> bool {
        self.verbs == ["update"] && self.resources.iter().all(|resource| resource.ends_with("/finalizers"))
    }

    pub(crate) fn lists(&self) -> [&[String]; 5] {
        [&self.api_groups, &self.resources, &self.verbs, &self.resource_names, &self.namespaces]
    }

    /// How many actions it spells out.
    pub(crate) fn size(&self) -> usize {
        self.lists().iter().fold(1, |size: usize, list| size.saturating_mul(list.len().max(1)))
    }

    /// One rule for each action that it spells out.
    pub fn singles(&self) -> Vec<Self> {
        self.actions().iter().map(Self::from).collect()
    }

    pub(crate) fn actions(&self) -> Vec<Action<'_>> {
        fn each_or_all(list: &[String]) -> impl Iterator<Item = Option<&str>> {
            list.iter().map(|it| Some(it.as_str())).chain(list.is_empty().then_some(None))
        }
        let mut actions = Vec::new();
        for (group, resource) in
            self.api_groups.iter().flat_map(|group| self.resources.iter().map(move |it| (group, it)))
        {
            for (name, namespace) in each_or_all(&self.resource_names)
                .flat_map(|name| each_or_all(&self.namespaces).map(move |it| (name, it)))
            {
                actions.extend(self.verbs.iter().map(|verb| Action { verb, group, resource, name, namespace }));
            }
        }
        actions
    }
}

impl From<&Action<'_>> for Rule {
    fn from(action: &Action<'_>) -> Self {
        Self {
            api_groups: vec![action.group.into()],
            resources: vec![action.resource.into()],
            verbs: vec![action.verb.into()],
            resource_names: action.name.into_iter().map(Into::into).collect(),
            namespaces: action.namespace.into_iter().map(Into::into).collect(),
        }
    }
}

/// In YAML's flow style, ready to paste into a settings file.
impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{apiGroups: {:?}, resources: {:?}, verbs: {:?}", self.api_groups, self.resources, self.verbs)?;
        for (key, list) in [("resourceNames", &self.resource_names), ("namespaces", &self.namespaces)] {
            if !list.is_empty() {
                write!(f, ", {key}: {list:?}")?;
            }
        }
        f.write_str("}")
    }
}

/// What a plugin requests, what a settings file's `allow` holds, and what the plugin then gets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Grant {
    pub rules: Vec<Rule>,
    /// The registries, as `host[:port]`, that it may read images from; `*` for any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub oci: Vec<String>,
    /// The origins that it may send requests to, with their credentials.
    #[serde(skip_serializing_if = "HttpGrant::is_empty")]
    pub http: HttpGrant,
    /// Whether it may read and set the host's log level.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub verbosity: bool,
    /// The other clusters that it may open, and its rules there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterGrant>,
    /// The requests to the API server that its webhooks may see or change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<WebhookGrant>,
}

impl Grant {
    pub(crate) fn allows(&self, action: &Action<'_>) -> bool {
        self.rules.iter().any(|rule| rule.allows(action))
    }

    /// Whether `allowed` covers every watch that this does.
    pub fn watches_within(&self, allowed: &Self) -> bool {
        let actions = self.rules.iter().flat_map(Rule::actions);
        actions.filter(|action| ["list", "watch", ANY].contains(&action.verb)).all(|action| allowed.allows(&action))
    }

    pub(crate) fn allows_registry(&self, registry: &str) -> bool {
        let canonical = |registry: &str| parse_registry(registry).unwrap_or_else(|_| registry.to_owned());
        self.oci.iter().any(|allowed| allowed == ANY || canonical(allowed) == canonical(registry))
    }

    /// This request, if `allowed` covers it; else what it asks for beyond that. A request for any registry is one for
    /// those that are allowed, and a plugin can do without a rule that only lets children hold up their owner's deletion.
    pub fn within(&self, allowed: &Self) -> Result<Self, Vec<String>> {
        let is_needed = |rule: &&Rule| !rule.is_for_finalizers() || rule.actions().iter().all(|it| allowed.allows(it));
        let rules: Vec<_> = self.rules.iter().filter(is_needed).cloned().collect();
        let mut beyond: Vec<Rule> = Vec::new();
        for action in rules.iter().flat_map(Rule::actions).filter(|action| !allowed.allows(action)) {
            let rule = Rule::from(&action);
            match beyond.last_mut() {
                Some(last) if *last == (Rule { verbs: last.verbs.clone(), ..rule.clone() }) => {
                    last.verbs.extend(rule.verbs)
                }
                _ => beyond.push(rule),
            }
        }
        let mut excess: Vec<_> = beyond.iter().map(|rule| format!("rules: {rule}")).collect();
        let takes_allowed = self.oci.iter().any(|registry| registry == ANY) && !allowed.oci.is_empty();
        let registries = self.oci.iter().filter(|registry| !takes_allowed && !allowed.allows_registry(registry));
        excess.extend(registries.map(|registry| format!("oci: [{registry:?}]")));
        excess.extend((self.verbosity && !allowed.verbosity).then(|| "verbosity: true".into()));
        excess.extend(self.http.beyond(&allowed.http));
        let clusters = self.clusters_within(allowed, &mut excess);
        if !excess.is_empty() {
            return Err(excess);
        }
        Ok(Self { rules, clusters, oci: if takes_allowed { &allowed.oci } else { &self.oci }.clone(), ..self.clone() })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn grant(rule: Value) -> Grant {
        serde_json::from_value(json!({ "rules": [rule] })).unwrap()
    }

    fn secrets(verbs: &[&str], narrowed: &[(&str, &str)]) -> Grant {
        let mut rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": verbs});
        narrowed.iter().for_each(|(key, value)| rule[key] = json!([value]));
        grant(rule)
    }

    #[test]
    fn a_narrow_rule_allows_nothing_wider() {
        let narrow = secrets(&["get"], &[("namespaces", "a"), ("resourceNames", "x")]);
        let get = Action { verb: "get", group: "", resource: "secrets", name: Some("x"), namespace: Some("a") };
        assert!(narrow.allows(&get));
        for wider in [
            Action { name: None, ..get },
            Action { namespace: None, ..get },
            Action { namespace: Some("b"), ..get },
            Action { verb: "list", ..get },
            Action { resource: "secrets/status", ..get },
            Action { group: "other", ..get },
        ] {
            assert!(!narrow.allows(&wider), "{wider:?}");
        }
    }

    #[test]
    fn a_request_beyond_what_is_allowed_names_the_excess() {
        let excess = secrets(&["get", "list", "watch"], &[]).within(&secrets(&["get"], &[])).unwrap_err();
        assert_eq!(excess, [r#"rules: {apiGroups: [""], resources: ["secrets"], verbs: ["list", "watch"]}"#]);
        assert!(secrets(&["*"], &[]).within(&secrets(&["get", "list"], &[])).is_err());
        assert!(secrets(&["get"], &[]).within(&secrets(&["*"], &[("namespaces", "a")])).is_err());
        assert!(secrets(&["get"], &[("namespaces", "a")]).within(&secrets(&["*"], &[])).is_ok());
    }

    #[test]
    fn a_plugin_runs_without_the_right_to_block_a_deletion() {
        let request = grant(json!({"apiGroups": [""], "resources": ["secrets/finalizers"], "verbs": ["update"]}));
        assert_eq!(request.within(&Grant::default()), Ok(Grant::default()));
        assert_eq!(request.within(&request), Ok(request));
    }

    #[test]
    fn any_name_of_a_registry_allows_it() {
        let hub = Grant { oci: vec!["Index.Docker.io".into()], ..Grant::default() };
        assert!(hub.allows_registry("docker.io") && hub.allows_registry("registry-1.docker.io"));
        assert!(!hub.allows_registry("quay.io") && !hub.allows_registry(ANY));
    }

    #[test]
    fn a_request_for_any_registry_gets_the_allowed_ones() {
        let registries = |oci: &[&str]| Grant { oci: oci.iter().map(|it| (*it).into()).collect(), ..Grant::default() };
        assert_eq!(registries(&["*"]).within(&registries(&["a.example"])), Ok(registries(&["a.example"])));
        assert!(registries(&["*"]).within(&registries(&[])).is_err());
        assert!(registries(&["b.example"]).within(&registries(&["a.example"])).is_err());
    }

    #[test]
    fn watches_fit_until_a_right_to_list_or_watch_is_taken_away() {
        let old = secrets(&["list", "watch", "patch"], &[]);
        assert!(old.watches_within(&secrets(&["list", "watch"], &[])));
        assert!(!old.watches_within(&secrets(&["list", "patch"], &[])));
        assert!(!old.watches_within(&secrets(&["list", "watch"], &[("namespaces", "ops")])));
    }
}
