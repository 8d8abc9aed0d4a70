//! Reads, compiles, describes and vets one plugin. None of it needs a cluster.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::settings::{read, read_component};
use crate::spelling::unknown_key;
use crate::{Files, Settings, Source, SourcePoller, Sources};
use bulkhead_budget::Account;
use bulkhead_capability::log::{PluginLog, cut};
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
pub struct Loaded {
    pub name: Arc<str>,
    pub settings: Settings,
    pub manifest: Manifest,
    pub grant: Grant,
    pub program: Program,
}

/// Why a plugin is not.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// Names the file at fault.
    pub cause: String,
    /// Whether its settings, as far as they could be read, say that the host needs it.
    pub required: bool,
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Refusal {}

impl Loader {
    pub async fn load(&self, files: &Files) -> Result<Loaded, Refusal> {
        self.load_polling(files, &mut SourcePoller::default()).await
    }

    /// Like [`load`](Self::load), and leaves `poller` to tell when the plugin's source calls for another.
    pub async fn load_polling(&self, files: &Files, poller: &mut SourcePoller) -> Result<Loaded, Refusal> {
        let mut required = false;
        poller.settle();
        let loaded = async {
            files.check_name()?;
            let settings = read_settings(files.settings()?, &mut required).await?;
            let name = &files.name;
            let file = files.settings()?.map(named).unwrap_or_default();
            let (origin, bytes) = match (files.component()?, &settings.source) {
                (Some(path), None) => (named(path), read_component(path).await?),
                (None, Some(source)) => {
                    let fetched = self.sources.fetch(source, settings.pull_secret()?, poller).await;
                    (format!("{file}: {source}"), fetched.with_context(|| format!("{file}: source"))?)
                }
                (Some(path), Some(_)) => bail!("{file}: it has a `source`, and {} exists: remove one", named(path)),
                (None, None) => bail!(
                    "{file}: these settings have no plugin: put {name}.wasm beside them, give a `source`, \
                     or rename or remove the file"
                ),
            };
            self.vet(name.as_str().into(), &origin, bytes, settings, files.settings()?).await
        };
        let loaded = loaded.await;
        loaded.map_err(|error| Refusal { cause: cut(&format!("{error:#}"), 4096).into(), required })
    }

    /// Loads what is at `source`, whichever one the settings name.
    pub async fn load_source(&self, source: &Source, settings_file: Option<&Path>) -> Result<Loaded> {
        let settings = read_settings(settings_file, &mut false).await?;
        let bytes = self.sources.fetch(source, settings.pull_secret()?, &mut SourcePoller::default()).await?;
        self.vet(source.stem().into(), &source.to_string(), bytes, settings, settings_file).await
    }

    /// `origin` says in a refusal where the component is from.
    async fn vet(
        &self,
        name: Arc<str>,
        origin: &str,
        bytes: Vec<u8>,
        settings: Settings,
        settings_file: Option<&Path>,
    ) -> Result<Loaded> {
        let settings_file = settings_file.map_or_else(|| format!("{origin} (with no settings file)"), named);
        let program = self.sandbox.load(bytes).await.with_context(|| origin.to_owned())?;

        let log = PluginLog::new(name.clone(), settings.log_level, &settings.limits).of(None);
        let guest = Guest::new(Account::new(self.sandbox.budget(), &name), program.clone(), settings.limits);
        let described = guest.describe(Session::describing(config_json(&settings), log)).await;
        let (manifest, verdict) = described.with_context(|| origin.to_owned())?;
        let schema = manifest.settings_schema().with_context(|| origin.to_owned())?;
        if let Some(mistake) =
            schema.and_then(|schema| unknown_key(&schema, &Value::Object(settings.config.clone()), "config"))
        {
            bail!("{settings_file}: {mistake}");
        }
        verdict.map_err(|refusal| anyhow!("{settings_file}: config: {refusal}"))?;
        manifest.check(&settings.limits).with_context(|| origin.to_owned())?;
        let grant = self.grant(&manifest.request()?, &settings).context(settings_file)?;
        Ok(Loaded { name, settings, manifest, grant, program })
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

/// Sets `required` even if the rest is wrong.
async fn read_settings(path: Option<&Path>, required: &mut bool) -> Result<Settings> {
    let Some(path) = path else { return Ok(Settings::default()) };
    let document = read(path, Settings::read).await?;
    *required = document["required"] == true;
    Settings::from_document(document).with_context(|| named(path))
}

fn named(path: &Path) -> String {
    path.display().to_string()
}
