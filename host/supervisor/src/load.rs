//! Reads, compiles, describes and vets one plugin. None of it needs a cluster.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::read::read_component;
use crate::redact::redact;
use crate::refusal::transient;
use crate::settings::SettingsFile;
use crate::source::SourcePoller;
use crate::spelling::unknown_key;
use crate::{Files, Refusal, Settings, Source, Sources};
use bulkhead_budget::Account;
use bulkhead_capability::log::PluginLog;
use bulkhead_capability::manifest::Manifest;
use bulkhead_capability::{Grant, Session};
use bulkhead_sandbox::{Guest, Program, Sandbox};

pub struct Loader {
    pub sandbox: Sandbox,
    pub sources: Sources,
    /// Refuses a plugin whose settings have no `allow`.
    pub require_grants: bool,
}

/// A plugin that is fit to run.
#[derive(Clone)]
pub struct Loaded {
    pub name: Arc<str>,
    pub settings: Settings,
    pub manifest: Arc<Manifest>,
    pub grant: Grant,
    pub program: Program,
}

impl Loader {
    pub async fn load(&self, files: &Files) -> Result<Loaded, Refusal> {
        let file = SettingsFile::read_from(files).await.map_err(|error| Refusal::new(&error, false))?;
        let account = Account::new(self.sandbox.budget(), &files.name);
        let loaded = async { self.load_with(files, file.parse()?, &SourcePoller::default(), &account).await };
        loaded.await.map_err(|error| Refusal::new(&error, file.is_required()))
    }

    /// Takes settings that have been read, and leaves `poller` to tell when their source holds something new.
    ///
    /// `account` is the one that the plugin runs under, since a second one would shrink every plugin's share.
    pub(crate) async fn load_with(
        &self,
        files: &Files,
        settings: Settings,
        poller: &SourcePoller,
        account: &Arc<Account>,
    ) -> Result<Loaded> {
        files.check_name()?;
        let name = &files.name;
        let file = files.settings()?.map(named).unwrap_or_default();
        let (origin, bytes) = match (files.component()?, &settings.source) {
            (Some(path), None) => (named(path), read_component(path).await?),
            (None, Some(source)) => {
                let fetched = self.sources.fetch(source, settings.pull_secret()?, poller).await.map_err(transient);
                (format!("{file}: {source}"), fetched.with_context(|| format!("{file}: source"))?)
            }
            (Some(path), Some(_)) => bail!("{file}: it has a `source`, and {} exists: remove one", named(path)),
            (None, None) => bail!(
                "{file}: these settings have no plugin: put {name}.wasm beside them, give a `source`, \
                 or rename or remove the file"
            ),
        };
        self.vet(account, &origin, bytes, settings, files.settings()?).await
    }

    /// Loads what is at `source`, whichever one the settings name.
    pub async fn load_source(&self, source: &Source, settings_file: Option<&Path>) -> Result<Loaded> {
        let settings = SettingsFile::read(settings_file).await?.parse()?;
        let bytes = self.sources.fetch(source, settings.pull_secret()?, &SourcePoller::default()).await?;
        let account = Account::new(self.sandbox.budget(), &source.stem());
        self.vet(&account, &source.to_string(), bytes, settings, settings_file).await
    }

    /// `origin` says in a refusal where the component is from.
    async fn vet(
        &self,
        account: &Arc<Account>,
        origin: &str,
        bytes: Vec<u8>,
        settings: Settings,
        settings_file: Option<&Path>,
    ) -> Result<Loaded> {
        let name = Arc::<str>::from(account.usage.plugin());
        let settings_file = settings_file.map_or_else(|| format!("{origin} (with no settings file)"), named);
        let program = self.sandbox.load(bytes).await.with_context(|| origin.to_owned())?;

        let log = PluginLog::new(name.clone(), settings.log_level, &settings.limits).of(None);
        let guest = Guest::new(account.clone(), program.clone(), settings.limits);
        let described = guest.describe(Session::describing(config_json(&settings), log)).await;
        let described = described.map_err(|error| {
            let redacted = anyhow!(redact(&format!("{error:#}"), &settings.config));
            if error.is::<io::Error>() { transient(redacted) } else { redacted }
        });
        let (manifest, verdict) = described.with_context(|| origin.to_owned())?;
        let schema = manifest.settings_schema().with_context(|| origin.to_owned())?;
        if let Some(mistake) =
            schema.and_then(|schema| unknown_key(&schema, &Value::Object(settings.config.clone()), "config"))
        {
            bail!("{settings_file}: {mistake}");
        }
        verdict.map_err(|refusal| anyhow!("{settings_file}: config: {}", redact(&refusal, &settings.config)))?;
        manifest.check(&settings.limits).with_context(|| origin.to_owned())?;
        let grant = self.grant(&manifest.request()?, &settings).context(settings_file)?;
        Ok(Loaded { name, settings, manifest: Arc::new(manifest), grant, program })
    }

    /// The same version under settings that differ only in their bounds, if it fits those.
    pub(crate) fn within_bounds(&self, loaded: &Loaded, settings: &Settings) -> Result<Loaded> {
        loaded.manifest.check(&settings.limits)?;
        let grant = self.grant(&loaded.manifest.request()?, settings)?;
        Ok(Loaded { settings: settings.clone(), grant, ..loaded.clone() })
    }

    fn grant(&self, request: &Grant, settings: &Settings) -> Result<Grant> {
        let Some(allowed) = &settings.allow else {
            ensure!(
                !self.require_grants,
                "--require-grants wants an `allow`; `bulkhead inspect` shows what the plugin requests"
            );
            return Ok(request.clone());
        };
        request
            .within(allowed)
            .map_err(|excess| anyhow!("the plugin requests more than `allow` gives: {}", excess.join("; ")))
    }
}

pub(crate) fn config_json(settings: &Settings) -> Arc<str> {
    Value::Object(settings.config.clone()).to_string().into()
}

fn named(path: &Path) -> String {
    path.display().to_string()
}
