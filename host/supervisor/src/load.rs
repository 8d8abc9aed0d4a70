//! Reads, compiles, describes and vets one plugin. None of it needs a cluster.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::declaration::Declaration;
use crate::folder::check_name;
use crate::objects::spec::{Spec, Tag};
use crate::read::read_counted;
use crate::refusal::transient;
use crate::settings::SettingsFile;
use crate::source::{Artifact, Component, SourcePoller};
use crate::spelling::unknown_key;
use crate::{Files, Refusal, Settings, Source, Sources};
use bulkhead_budget::Account;
use bulkhead_capability::log::PluginLog;
use bulkhead_capability::manifest::Manifest;
use bulkhead_capability::webhook::GrantedWebhook;
use bulkhead_capability::{Confinement, Grant, Session};
use bulkhead_oci::KeyId;
use bulkhead_runtime::controller::ControllerSpec;
use bulkhead_runtime::redact::redact;
use bulkhead_sandbox::{Guest, Program, Sandbox};
use bulkhead_webhook::Endpoint;

pub struct Loader {
    pub sandbox: Sandbox,
    pub sources: Sources,
    /// Refuses a plugin whose settings have no `allow`.
    pub require_grants: bool,
    /// Lets a plugin pass that lacks what only an explicit `allow` can give, to show what it requests.
    pub describes_only: bool,
}

/// A plugin that is fit to run.
#[derive(Clone)]
pub struct Loaded {
    pub name: Arc<str>,
    pub settings: Settings,
    pub manifest: Arc<Manifest>,
    pub grant: Grant,
    pub program: Program,
    /// None unless it comes from a registry.
    pub artifact: Option<Artifact>,
    /// None unless its settings have `namespaces`. The grant, the controllers and the webhooks are narrowed by it.
    pub confinement: Option<Confinement>,
    pub controllers: Vec<ControllerSpec>,
    /// Its validators and mutators.
    pub webhooks: Vec<GrantedWebhook>,
    /// Those of the CRDs that it carries.
    pub crd_names: Vec<String>,
}

impl Loaded {
    pub(crate) fn signer(&self) -> Option<KeyId> {
        self.artifact.as_ref()?.signer
    }

    /// Its CRDs as they are to be installed, for a host whose webhooks are at `endpoint`.
    pub fn crds(&self, endpoint: &Endpoint) -> Result<Vec<Value>> {
        let mut crds = self.manifest.crds()?;
        for crd in crds.iter_mut().filter(|crd| self.manifest.webhooks.converts(crd)) {
            endpoint.declare_conversion(&self.name, crd);
        }
        Ok(crds)
    }
}

impl Loader {
    pub async fn load(&self, files: &Files) -> Result<Loaded, Refusal> {
        let file = SettingsFile::read_from(files).await.map_err(|error| Refusal::new(&error, false))?;
        let account = Account::new(self.sandbox.budget(), &files.name);
        let loaded = async { self.load_files(files, file.parse()?, &SourcePoller::default(), &account).await };
        loaded.await.map_err(|error| Refusal::new(&error, file.is_required()))
    }

    /// Takes settings that have been read, and leaves `poller` to tell when their source holds something new.
    ///
    /// `account` is the one that the plugin runs under, since a second one would shrink every plugin's share.
    pub(crate) async fn load_with(
        &self,
        declaration: &Declaration,
        settings: Settings,
        poller: &SourcePoller,
        account: &Arc<Account>,
    ) -> Result<Loaded> {
        match declaration {
            Declaration::Files(files) => self.load_files(files, settings, poller, account).await,
            Declaration::Object(spec) => self.load_object(spec, settings, account).await,
        }
    }

    async fn load_files(
        &self,
        files: &Files,
        settings: Settings,
        poller: &SourcePoller,
        account: &Arc<Account>,
    ) -> Result<Loaded> {
        check_name(&files.name)?;
        let name = &files.name;
        let settings_file = files.settings()?.map(named);
        let file = settings_file.clone().unwrap_or_default();
        let (origin, component) = match (files.component()?, &settings.source) {
            (Some(path), None) => {
                (named(path), Component { bytes: read_counted(path, account).await?, artifact: None })
            }
            (None, Some(source)) => {
                let fetched = self.sources.fetch(source, settings.pull_secret()?, poller, account).await;
                (format!("{file}: {source}"), fetched.map_err(transient).with_context(|| format!("{file}: source"))?)
            }
            (Some(path), Some(_)) => bail!("{file}: it has a `source`, and {} exists: remove one", named(path)),
            (None, None) => bail!(
                "{file}: these settings have no plugin: put {name}.wasm beside them, give a `source`, \
                 or rename or remove the file"
            ),
        };
        self.vet(account, &origin, component, settings, settings_file).await
    }

    async fn load_object(&self, spec: &Spec, settings: Settings, account: &Arc<Account>) -> Result<Loaded> {
        let source = settings.source.clone().context("spec: it has no source")?;
        if source.reference().is_some_and(|reference| !reference.is_pinned()) {
            match &spec.tag {
                // Its digest comes as a change of the declaration, which ends this attempt.
                Tag::Pending => std::future::pending().await,
                Tag::Failed(cause) => bail!("spec: source: {cause}"),
                Tag::Settled => {}
            }
        }
        let sources = self.sources.guarded();
        let fetched = sources.fetch(&source, settings.pull_secret()?, &SourcePoller::default(), account).await;
        let component = fetched.map_err(transient).context("spec: source")?;
        self.vet(account, &source.to_string(), component, settings, Some("spec".into())).await
    }

    /// Loads what is at `source`, whichever one the settings name.
    pub async fn load_source(&self, source: &Source, settings_file: Option<&Path>) -> Result<Loaded> {
        let settings = SettingsFile::read(settings_file).await?.parse()?;
        let account = Account::new(self.sandbox.budget(), &source.stem());
        let component = self.sources.fetch(source, settings.pull_secret()?, &SourcePoller::default(), &account).await?;
        self.vet(&account, &source.to_string(), component, settings, settings_file.map(named)).await
    }

    /// `origin` says in a refusal where the component is from, and `settings_file` where the settings are.
    async fn vet(
        &self,
        account: &Arc<Account>,
        origin: &str,
        component: Component,
        settings: Settings,
        settings_file: Option<String>,
    ) -> Result<Loaded> {
        let settings_file = settings_file.unwrap_or_else(|| format!("{origin} (with no settings file)"));
        let described = self.describe(account, origin, component, settings.clone(), &settings_file).await?;
        self.within_bounds(&described, &settings).context(settings_file)
    }

    /// The result is granted nothing and has no controllers, until it is put [`within_bounds`](Self::within_bounds).
    pub(crate) async fn describe(
        &self,
        account: &Arc<Account>,
        origin: &str,
        Component { bytes, artifact }: Component,
        settings: Settings,
        settings_file: &str,
    ) -> Result<Loaded> {
        let name = Arc::<str>::from(account.usage.plugin());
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
        ensure!(
            manifest.webhooks.is_empty() || program.can_review(),
            "{origin}: it declares webhooks, and does not export `reviewer`: build it for the world plugin-with-webhooks"
        );
        let crds = manifest.crds()?;
        Ok(Loaded {
            name,
            settings,
            manifest: Arc::new(manifest),
            grant: Grant::default(),
            program,
            artifact,
            confinement: None,
            controllers: Vec::new(),
            webhooks: Vec::new(),
            crd_names: crds.iter().filter_map(|crd| crd["metadata"]["name"].as_str().map(Into::into)).collect(),
        })
    }

    /// The same version under settings that differ only in their bounds, if it fits those and is still trusted.
    pub(crate) fn within_bounds(&self, loaded: &Loaded, settings: &Settings) -> Result<Loaded> {
        if let Some((keys, signer)) = self.sources.trusted_keys.as_ref().zip(loaded.signer()) {
            ensure!(keys.current().contains(signer), "the key that signed it is no longer trusted");
        }
        let manifest = &loaded.manifest;
        manifest.check(&settings.limits)?;
        let confinement = settings.confinement(manifest)?;
        let mut request = manifest.request()?;
        if let Some(confinement) = &confinement {
            request = confinement.narrow_request(request);
        }
        if !self.describes_only {
            request.webhooks = manifest.webhook_grants(settings.allow.as_ref())?;
        }
        let mut grant = self.grant(&request, settings)?;
        if let Some(request) = manifest.http_request()?.filter(|_| !self.describes_only) {
            grant.http = request.within(&settings.allow.clone().unwrap_or_default().http)?;
        }
        // After the grant, whose refusal says more: the watch of its clusters is outside only while `allow` lacks them.
        let controllers = match &confinement {
            Some(confinement) => confinement.narrow_controllers(manifest, &settings.limits)?,
            None => manifest.controllers.clone(),
        };
        let webhooks = GrantedWebhook::all(manifest, &grant.webhooks, confinement.as_ref())?;
        Ok(Loaded { settings: settings.clone(), grant, confinement, controllers, webhooks, ..loaded.clone() })
    }

    fn grant(&self, request: &Grant, settings: &Settings) -> Result<Grant> {
        let Some(allowed) = &settings.allow else {
            ensure!(
                !self.require_grants,
                "--require-grants wants an `allow`; `bulkhead inspect` shows what the plugin requests"
            );
            if let Some(entry) = request.clusters.first().filter(|_| !self.describes_only) {
                bail!(
                    "the plugin opens other clusters, so it needs an `allow` with clusters: [{}]; \
                     `bulkhead inspect` shows all that it requests",
                    entry.template()
                );
            }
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
