//! Permissions.

use crate::selector::strings;
use crate::wit::manifest;
use crate::{Error, Key, Resource, ResourceType, Result};

const ANY: &str = "*";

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
pub struct Rule {
    group: String,
    resources: Vec<String>,
    verbs: Vec<Verb>,
    /// None stands for any.
    names: Option<Vec<String>>,
    /// None stands for the whole cluster.
    namespaces: Option<Vec<String>>,
}

impl Rule {
    /// Verbs on `T`.
    pub fn on<T: Resource>(verbs: &[Verb]) -> Self {
        let resource = T::resource_type();
        Self::new(resource.kind.group(), [resource.plural.clone()], verbs)
    }

    /// Verbs on resources of an API group, by their plural names. `*` stands for any group or resource.
    pub fn new(group: &str, resources: impl IntoIterator<Item: Into<String>>, verbs: &[Verb]) -> Self {
        Self { group: group.into(), resources: strings(resources), verbs: verbs.into(), names: None, namespaces: None }
    }

    /// On a subresource, such as `status`, instead of the objects themselves.
    pub fn subresource(mut self, name: &str) -> Self {
        self.resources.iter_mut().for_each(|resource| *resource = format!("{resource}/{name}"));
        self
    }

    /// Only for objects of these names. An empty list refuses the plugin at load.
    pub fn names(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { names: Some(strings(names)), ..self }
    }

    /// Only in these namespaces. An empty list refuses the plugin at load.
    pub fn namespaces(self, namespaces: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { namespaces: Some(strings(namespaces)), ..self }
    }

    /// None stands for the whole cluster.
    pub(crate) fn only_namespaces(&self) -> Option<&[String]> {
        self.namespaces.as_deref()
    }

    /// Whether it allows the verb on this object.
    pub(crate) fn allows(&self, verb: Verb, resource: &ResourceType, key: &Key) -> bool {
        let admits = |list: &Option<Vec<String>>, value: Option<&String>| {
            list.as_ref().is_none_or(|list| value.is_some_and(|value| list.contains(value)))
        };
        self.allows_some(verb, resource)
            && admits(&self.names, Some(&key.name))
            && admits(&self.namespaces, key.namespace.as_ref())
    }

    /// Whether it allows the verb on any object of the resource.
    pub(crate) fn allows_some(&self, verb: Verb, resource: &ResourceType) -> bool {
        self.has(verb, resource.kind.group()) && self.resources.iter().any(|it| it == ANY || *it == resource.plural)
    }

    /// Whether it allows patching the status of some objects of a resource; with no plural, of any in the group.
    pub(crate) fn allows_status(&self, group: &str, plural: Option<&str>) -> bool {
        let is_status = |resource: &String| match resource.strip_suffix("/status") {
            Some(parent) => parent == ANY || plural.is_none_or(|plural| plural == parent),
            None => resource == ANY,
        };
        self.has(Verb::Patch, group) && self.resources.iter().any(is_status)
    }

    fn has(&self, verb: Verb, group: &str) -> bool {
        self.verbs.contains(&verb) && (self.group == ANY || self.group == group)
    }

    /// To the host, as to RBAC, an empty list stands for all. So one that the plugin gave must not get there.
    pub(crate) fn to_wit(&self) -> Result<manifest::Rule> {
        let unless_empty = |what: &str, list: &Option<Vec<String>>| match list {
            Some(list) if list.is_empty() => Err(Error::msg(format!(
                "the rule on {} has an empty list of {what}: give one or more, or for all leave out `{what}`",
                self.resources.join(", ")
            ))),
            _ => Ok(list.clone().unwrap_or_default()),
        };
        Ok(manifest::Rule {
            api_groups: vec![self.group.clone()],
            resources: self.resources.clone(),
            verbs: self.verbs.iter().map(|verb| format!("{verb:?}").to_ascii_lowercase()).collect(),
            resource_names: unless_empty("names", &self.names)?,
            namespaces: unless_empty("namespaces", &self.namespaces)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Secret;

    const NONE: [&str; 0] = [];

    #[test]
    fn an_empty_list_never_stands_for_all() {
        let rule = Rule::on::<Secret>(&[Verb::Get]);
        assert!(rule.to_wit().unwrap().namespaces.is_empty());
        for (rule, what) in [(rule.clone().names(NONE), "names"), (rule.namespaces(NONE), "namespaces")] {
            let refusal = rule.to_wit().unwrap_err().to_string();
            assert!(refusal.starts_with(&format!("the rule on secrets has an empty list of {what}:")), "{refusal}");
        }
    }

    #[test]
    fn a_narrowed_rule_allows_only_its_own_objects() {
        let rule = Rule::on::<Secret>(&[Verb::Get]).namespaces(["shop"]).names(["login"]);
        let allows = |verb, namespace, name| rule.allows(verb, &Secret::resource_type(), &Key::new(namespace, name));
        assert!(allows(Verb::Get, "shop", "login"));
        assert!(!allows(Verb::List, "shop", "login"));
        assert!(!allows(Verb::Get, "bank", "login"));
        assert!(!allows(Verb::Get, "shop", "other"));
    }
}
