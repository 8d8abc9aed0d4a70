//! A webhook as it runs, within its plugin's grant and namespaces.

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::grant::{Match, OwnKinds, WebhookGrant};
use super::spec::WebhookSpec;
use crate::Confinement;
use crate::manifest::Manifest;

/// Of what one plugin registers. All plugins share two objects, and etcd stores none over 1.5 MiB.
const MOST_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct GrantedWebhook {
    /// With its watches narrowed.
    pub spec: WebhookSpec,
    /// At least one.
    pub matches: Vec<Match>,
}

impl GrantedWebhook {
    /// The plugin's validators and mutators. Fails for one that would never be asked.
    pub fn all(manifest: &Manifest, granted: &[WebhookGrant], confinement: Option<&Confinement>) -> Result<Vec<Self>> {
        let specs = &manifest.webhooks.admission;
        if specs.is_empty() {
            return Ok(Vec::new());
        }
        let own = OwnKinds::of(&manifest.crds()?);
        let narrowed = |spec: &WebhookSpec| {
            let whole = Self { spec: spec.clone(), matches: Match::of(spec, granted, &own) };
            whole.within(confinement).with_context(|| format!("webhook {:?}", spec.name))
        };
        let all = specs.iter().map(narrowed).collect::<Result<Vec<_>>>()?;
        Self::check_size(&all)?;
        Ok(all)
    }

    /// Each match is an entry of its own, which repeats the webhook's selectors and conditions.
    fn check_size(all: &[Self]) -> Result<()> {
        let mut bytes = 0;
        for Self { spec, matches } in all {
            for Match { rules, namespaces, .. } in matches {
                let entry =
                    json!([rules, namespaces, spec.namespace_labels, spec.object_labels, spec.match_conditions]);
                bytes += entry.to_string().len();
                ensure!(
                    bytes <= MOST_BYTES,
                    "the rules, selectors and match conditions of its webhooks have more than {} KiB: shorten them",
                    MOST_BYTES >> 10
                );
            }
        }
        Ok(())
    }

    fn within(mut self, confinement: Option<&Confinement>) -> Result<Self> {
        if let Some(confinement) = confinement {
            self.matches = self.matches.iter().flat_map(|it| confinement.narrow_match(it)).collect();
            self.spec.watches.iter_mut().try_for_each(|watch| confinement.narrow_watch(watch))?;
        }
        ensure!(
            !self.matches.is_empty(),
            "the settings leave it no request to review: compare `namespaces` with those in `allow.webhooks`"
        );
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::super::{FailurePolicy, WebhookType};
    use super::*;

    #[test]
    fn conditions_count_once_for_each_entry() {
        let mut spec = WebhookSpec::new("w".into(), WebhookType::Validator);
        spec.match_conditions = vec![("c".into(), "x".repeat(4096)); 10];
        let entry =
            Match { rules: Vec::new(), is_own: true, namespaces: Vec::new(), failure_policy: FailurePolicy::Fail };
        let webhook = |entries| GrantedWebhook { spec: spec.clone(), matches: vec![entry.clone(); entries] };
        assert!(GrantedWebhook::check_size(&[webhook(1)]).is_ok());
        assert!(GrantedWebhook::check_size(&[webhook(2)]).is_err());
        assert!(GrantedWebhook::check_size(&[webhook(1), webhook(1)]).is_err());
    }
}
