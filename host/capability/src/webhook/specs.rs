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
    /// `is_implied` says of one of the plugin's own kinds whether it needs no entry to be read, or to be mutated. A
    /// converter never needs one: it is asked only if whoever installs the CRD names it there.
    pub(crate) fn within(
        &self,
        allowed: &[WebhookGrant],
        own: &OwnKinds,
        is_implied: impl Fn(&str, &str, bool) -> bool,
    ) -> Result<Vec<WebhookGrant>, Vec<WebhookGrant>> {
        let mut granted = Vec::new();
        let mut excess = Vec::new();
        for wanted in self.request() {
            let mut kinds = wanted.api_groups.iter().zip(&wanted.resources);
            let needs_no_entry = kinds.all(|(group, resource)| {
                own.plural(group, resource).is_some_and(|plural| is_implied(group, plural, wanted.mutate))
            });
            match allowed.iter().find(|entry| !wanted.convert && entry.covers(&wanted)) {
                Some(WebhookGrant { namespaces, failure_policy, .. }) => {
                    granted.push(WebhookGrant {
                        namespaces: namespaces.clone(),
                        failure_policy: *failure_policy,
                        ..wanted
                    });
                }
                None if wanted.convert || needs_no_entry => granted.push(wanted),
                None => excess.push(wanted),
            }
        }
        if excess.is_empty() { Ok(granted) } else { Err(excess) }
    }
}
