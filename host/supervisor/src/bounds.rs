//! The settings by which the admin bounds a plugin. They hold for whichever version runs, unlike `config` and `source`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::Settings;
use bulkhead_capability::Limits;

impl Settings {
    /// This version's own settings, with the bounds of `newer`, which has been refused.
    ///
    /// A pause or a dry run goes on, since it was to end for a version that is not in force.
    pub(crate) fn with_bounds_of(&self, newer: &Self) -> Self {
        Self {
            paused: newer.paused || self.paused,
            dry_run: newer.dry_run || self.dry_run,
            source: self.source.clone(),
            pull_secret: self.pull_secret.clone(),
            config: self.config.clone(),
            ..newer.clone()
        }
    }

    /// These settings, with each bound that `document` spells out correctly, whatever is wrong with the rest of it.
    ///
    /// It ends no pause and no dry run, since the admin may count on another line of the file for that.
    pub(crate) fn with_bounds_in(&self, document: &Value) -> Self {
        let alone = |key: &str| Self::from_document(json!({key: document.get(key)?})).ok();
        let limits = alone("limits").filter(|_| !document["limits"].is_null());
        Self {
            allow: alone("allow").map_or(self.allow.clone(), |it| it.allow),
            service_account: alone("serviceAccount").map_or(self.service_account.clone(), |it| it.service_account),
            namespaces: alone("namespaces").map_or(self.namespaces.clone(), |it| it.namespaces),
            limits: limits.map_or(self.limits, |it| it.limits),
            paused: self.paused || alone("paused").is_some_and(|it| it.paused),
            dry_run: self.dry_run || alone("dryRun").is_some_and(|it| it.dry_run),
            ..self.clone()
        }
    }

    /// Whether `document` says nothing of a bound that these settings have.
    pub(crate) fn has_bound_missing_from(&self, document: &Value) -> bool {
        let bounds = [
            ("allow", self.allow.is_some()),
            ("serviceAccount", self.service_account.is_some()),
            ("namespaces", self.namespaces.is_some()),
            ("limits", self.limits != Limits::default()),
            ("paused", self.paused),
            ("dryRun", self.dry_run),
        ];
        bounds.iter().any(|(key, is_set)| *is_set && document[key].is_null())
    }

    /// Refuses settings that would give the plugin more rights by leaving something out.
    pub(crate) fn check_successor(&self, newer: &Self) -> Result<()> {
        for (key, had, has) in [
            ("allow", self.allow.is_some(), newer.allow.is_some()),
            ("serviceAccount", self.service_account.is_some(), newer.service_account.is_some()),
            ("namespaces", self.namespaces.is_some(), newer.namespaces.is_some()),
        ] {
            ensure!(
                has || !had,
                "{key}: it is gone, which would give the plugin more rights: put it back, or else restart the host"
            );
        }
        Ok(())
    }
}
