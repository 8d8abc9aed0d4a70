//! A webhook as it runs, within its plugin's grant and namespaces.

use anyhow::{Context as _, Result, ensure};

use super::grant::{Match, OwnKinds, WebhookGrant};
use super::spec::WebhookSpec;
use crate::Confinement;
use crate::manifest::Manifest;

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
        specs.iter().map(narrowed).collect()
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
