//! What the account of a `Plugin` must be allowed before its webhooks are served.
//!
//! The host registers webhooks with its own right, which the author of a `Plugin` must not gain. No ordinary verb is worth
//! seeing and denying others' writes. So, like RBAC's own `bind`, these are verbs that no request has.

use anyhow::Result;

use crate::Loaded;
use crate::rbac::{Needs, least};
use bulkhead_capability::Rule;
use bulkhead_capability::webhook::GrantedWebhook;

const VALIDATE: &str = "validate";
const MUTATE: &str = "mutate";
const CONVERT: &str = "convert";

/// What running it as a `Plugin` takes.
pub(super) fn needs_as_object(loaded: &Loaded) -> Result<Needs> {
    let mut needs = Needs::of(loaded)?;
    if let Some((_, rules)) = &mut needs.account {
        *rules = least(std::mem::take(rules).into_iter().chain(rules_for(loaded)).collect());
    }
    Ok(needs)
}

pub(super) fn is_for_webhooks(rule: &Rule) -> bool {
    rule.verbs.iter().any(|verb| [VALIDATE, MUTATE, CONVERT].contains(&verb.as_str()))
}

fn rules_for(loaded: &Loaded) -> Vec<Rule> {
    let rule = |verb: &str, api_groups: &[String], resources: &[String], namespaces: &[String]| Rule {
        api_groups: api_groups.into(),
        resources: resources.into(),
        verbs: vec![verb.into()],
        namespaces: namespaces.into(),
        ..Rule::default()
    };
    let converted = loaded.grant.webhooks.iter().filter(|grant| grant.convert);
    let mut rules: Vec<_> = converted.map(|it| rule(CONVERT, &it.api_groups, &it.resources, &[])).collect();
    for GrantedWebhook { spec, matches } in &loaded.webhooks {
        let verb = if spec.mutates() { MUTATE } else { VALIDATE };
        for match_ in matches {
            rules.extend(match_.rules.iter().map(|it| rule(verb, &it.api_groups, &it.resources, &match_.namespaces)));
        }
    }
    rules
}
