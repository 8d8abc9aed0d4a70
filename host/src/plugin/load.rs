//! Reads, compiles, describes and vets one plugin. None of it needs a cluster.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::settings::read_file;
use super::spelling::unknown_key;
use super::{Files, Settings};
use crate::capability::log::{PluginLog, cut};
use crate::capability::manifest::Manifest;
use crate::capability::{Grant, Session};
use crate::sandbox::{Guest, LARGEST_COMPONENT, Program, Sandbox};

pub struct Loader {
    pub sandbox: Sandbox,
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
        let mut required = false;
        let loaded = async {
            files.check_name()?;
            let settings = match files.settings()? {
                None => Settings::default(),
                Some(path) => {
                    let document = read(path, Settings::read).await?;
                    required = document["required"] == true;
                    Settings::from_document(document).with_context(|| named(path))?
                }
            };
            self.load_with(files, settings).await
        };
        let loaded = loaded.await;
        loaded.map_err(|error| Refusal { cause: cut(&format!("{error:#}"), 4096).into(), required })
    }

    async fn load_with(&self, files: &Files, settings: Settings) -> Result<Loaded> {
        let name: Arc<str> = files.name.as_str().into();
        let Some(path) = files.component()? else {
            let settings = files.settings()?.map(named).unwrap_or_default();
            bail!(
                "{settings}: these settings have no plugin: put {name}.wasm beside them, or rename or remove the file"
            );
        };
        let settings_file = files.settings()?.map_or_else(|| format!("{} (with no settings file)", named(path)), named);
        let bytes = read(path, |path| read_file(path, LARGEST_COMPONENT)).await?;
        let program = self.sandbox.load(bytes).await.with_context(|| named(path))?;

        let log = PluginLog::new(name.clone(), settings.log_level, &settings.limits).of(None);
        let guest = Guest::new(name.clone(), program.clone(), settings.limits);
        let described = guest.describe(Session::describing(config_json(&settings), log)).await;
        let (manifest, verdict) = described.with_context(|| named(path))?;
        let schema = manifest.settings_schema().with_context(|| named(path))?;
        if let Some(mistake) =
            schema.and_then(|schema| unknown_key(&schema, &Value::Object(settings.config.clone()), "config"))
        {
            bail!("{settings_file}: {mistake}");
        }
        verdict.map_err(|refusal| anyhow!("{settings_file}: config: {refusal}"))?;
        manifest.check(&settings.limits).with_context(|| named(path))?;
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

pub(super) fn config_json(settings: &Settings) -> Arc<str> {
    Value::Object(settings.config.clone()).to_string().into()
}

/// On a thread that may block, so that a slow disk holds up no watch.
async fn read<T: Send + 'static>(path: &Path, read: fn(&Path) -> Result<T>) -> Result<T> {
    let owned = path.to_owned();
    tokio::task::spawn_blocking(move || read(&owned)).await?.with_context(|| named(path))
}

fn named(path: &Path) -> String {
    path.display().to_string()
}
