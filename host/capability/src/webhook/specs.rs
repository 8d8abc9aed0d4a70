//! All the webhooks and converters of one plugin: whether they fit its CRDs, and what they request.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::grant::{OwnKinds, WebhookGrant};
use super::spec::{ConverterSpec, WebhookSpec};
use bulkhead_runtime::controller::WatchSpec;

/// Of either sort. The webhooks of all plugins share two objects at the API server.
const MOST_WEBHOOKS: usize = 32;

#[derive(Debug, Default)]
pub struct WebhookSpecs {
    pub admission: Vec<WebhookSpec>,
    pub converters: Vec<ConverterSpec>,
}

impl WebhookSpecs {
    pub fn is_empty(&self) -> bool {
        self.admission.is_empty() && self.converters.is_empty()
    }

    pub fn watches(&self) -> impl Iterator<Item = &WatchSpec> {
        self.admission.iter().flat_map(|webhook| &webhook.watches)
    }

    /// Whether one of the converters is for this CRD.
    pub fn converts(&self, crd: &Value) -> bool {
        self.converters.iter().any(|converter| crd["metadata"]["name"] == *converter.crd)
    }

    pub(crate) fn check(&self, crds: &[Value]) -> Result<()> {
        let most = self.admission.len().max(self.converters.len());
        ensure!(most <= MOST_WEBHOOKS, "it declares more than {MOST_WEBHOOKS} webhooks");
        let mut names = BTreeSet::new();
        for webhook in &self.admission {
            webhook.check().with_context(|| format!("webhook {:.63?}", webhook.name))?;
            ensure!(names.insert(&webhook.name), "two webhooks are named {:?}", webhook.name);
        }
        for converter in &self.converters {
            let name = &converter.crd;
            let crd = crds.iter().find(|crd| crd["metadata"]["name"] == **name);
            let crd = crd.with_context(|| format!("it converts {name:.253}, but does not carry that CRD"))?;
            converter.check(crd).with_context(|| format!("the converter of {name}"))?;
            ensure!(names.insert(name), "it has two converters for {name}");
        }
        Ok(())
    }

    /// One entry for each resource of each rule, and for each converter.
    pub(crate) fn request(&self) -> Vec<WebhookGrant> {
        let mut request = BTreeSet::new();
        for webhook in &self.admission {
            for rule in &webhook.rules {
                request.extend(rule.singles().map(|(group, it)| WebhookGrant::for_rule(webhook, rule, group, it)));
            }
        }
        for (plural, group) in self.converters.iter().filter_map(|converter| converter.crd.split_once('.')) {
            let api_groups = vec![group.into()];
            request.insert(WebhookGrant {
                api_groups,
                resources: vec![plural.into()],
                convert: true,
                ..Default::default()
            });
        }
        request.into_iter().collect()
    }

    /// The request, with the namespaces and failure policies of `allowed`; else the entries that are not allowed.
    ///
    /// One of the plugin's own kinds needs no entry if `may_write` the very resource that is mutated or converted. For a
    /// validator, which can block writes but not change them, the kind or its status is enough.
    pub(crate) fn within(
        &self,
        allowed: &[WebhookGrant],
        own: &OwnKinds,
        may_write: impl Fn(&str, &str) -> bool,
    ) -> Result<Vec<WebhookGrant>, Vec<WebhookGrant>> {
        let mut granted = Vec::new();
        let mut excess = Vec::new();
        for wanted in self.request() {
            let mut kinds = wanted.api_groups.iter().zip(&wanted.resources);
            let needs_no_entry = kinds.all(|(group, resource)| {
                own.plural(group, resource).is_some_and(|plural| {
                    if wanted.mutate || wanted.convert {
                        return may_write(group, resource);
                    }
                    may_write(group, plural) || may_write(group, &format!("{plural}/status"))
                })
            });
            match allowed.iter().find(|entry| entry.covers(&wanted)) {
                Some(WebhookGrant { namespaces, failure_policy, .. }) => {
                    granted.push(WebhookGrant {
                        namespaces: namespaces.clone(),
                        failure_policy: *failure_policy,
                        ..wanted
                    });
                }
                None if needs_no_entry => granted.push(wanted),
                None => excess.push(wanted),
            }
        }
        if excess.is_empty() { Ok(granted) } else { Err(excess) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{Operation, RuleScope, WebhookRule, WebhookType};
    use super::*;

    #[test]
    fn a_webhook_on_a_carried_kind_needs_a_like_right_or_an_entry() {
        let rule = WebhookRule {
            api_groups: vec!["a.b".into()],
            api_versions: vec!["v1".into()],
            resources: vec!["cs".into()],
            operations: vec![Operation::Create],
            scope: RuleScope::Any,
        };
        let webhook = |type_| WebhookSpec { rules: vec![rule.clone()], ..WebhookSpec::new("w".into(), type_) };
        let specs = WebhookSpecs {
            admission: vec![webhook(WebhookType::Validator), webhook(WebhookType::Mutator)],
            converters: vec![ConverterSpec { crd: "cs.a.b".into(), versions: Vec::new() }],
        };
        let own = OwnKinds::of(&[json!({"metadata": {"name": "cs.a.b"}, "spec": {"group": "a.b"}})]);
        let lacking = |allowed: &[WebhookGrant], written: &str| {
            specs.within(allowed, &own, |_, resource| resource == written).err().unwrap_or_default()
        };
        let all = specs.request();
        let changing: Vec<_> = all.iter().filter(|it| it.mutate || it.convert).cloned().collect();
        assert_eq!(changing.len(), 2);
        assert_eq!(lacking(&[], "others"), all);
        assert_eq!(lacking(&[], "cs/status"), changing);
        assert!(lacking(&[], "cs").is_empty() && lacking(&all, "others").is_empty());

        let (converting, reviewing): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.convert);
        assert_eq!(lacking(&reviewing, "others"), converting);
    }
}
