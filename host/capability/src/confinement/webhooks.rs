//! What is left of a webhook within a plugin's namespaces.

use super::Confinement;
use crate::webhook::{Match, RuleScope, WebhookRule};

impl Confinement {
    /// As with its rules, a plugin keeps a resource that it names and that is known to have no namespace.
    pub(crate) fn narrow_match(&self, match_: &Match) -> impl Iterator<Item = Match> {
        let is_cluster_scoped = |rule: &&WebhookRule| {
            rule.singles().all(|(group, resource)| self.is_cluster_scoped(group, resource))
                && match_.namespaces.is_empty()
        };
        let (cluster_scoped, namespaced) = match_.rules.iter().partition::<Vec<_>, _>(is_cluster_scoped);
        // With the scope in the rule, it gains nothing by calling a namespaced kind cluster-scoped.
        let part = |rules: Vec<&WebhookRule>, scope, namespaces| {
            let rules = rules.into_iter().filter(|rule| [RuleScope::Any, scope].contains(&rule.scope));
            let rules: Vec<_> = rules.map(|rule| WebhookRule { scope, ..rule.clone() }).collect();
            (!rules.is_empty()).then_some(Match { rules, namespaces, ..*match_ })
        };
        let inside = part(namespaced, RuleScope::Namespaced, self.keep(&match_.namespaces));
        inside.filter(|it| !it.namespaces.is_empty()).into_iter().chain(part(
            cluster_scoped,
            RuleScope::Cluster,
            Vec::new(),
        ))
    }
}
