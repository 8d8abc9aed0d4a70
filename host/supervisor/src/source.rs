//! Components that lie outside the plugin folder: in a registry, or in a file elsewhere.

use std::fmt::{self, Display};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::sleep;

use crate::TrustedKeys;
use crate::read::{read, read_counted, read_file};
use bulkhead_budget::Account;
use bulkhead_capability::oci::credentials;
use bulkhead_oci::{Credentials, Images, KeyId, Reference, TAG_LIFETIME};
use bulkhead_runtime::cluster::{Client, ErrorKind, Key, Request, Resource, Target, Verb};
use bulkhead_sandbox::LARGEST_COMPONENT;

const FILE_INTERVAL: Duration = Duration::from_secs(1);

/// The `source` of a settings file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Source {
    Registry(Reference),
    File(PathBuf),
}

impl Source {
    /// How often to look whether it holds something else. A digest never does.
    fn interval(&self) -> Option<Duration> {
        match self {
            Self::Registry(reference) => (!reference.is_pinned()).then_some(TAG_LIFETIME),
            Self::File(_) => Some(FILE_INTERVAL),
        }
    }

    pub(crate) fn reference(&self) -> Option<&Reference> {
        if let Self::Registry(reference) = self { Some(reference) } else { None }
    }

    /// A name for a plugin that has no file to give it one.
    pub fn stem(&self) -> String {
        match self {
            Self::Registry(reference) => reference.stem().into(),
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
        }
    }
}

impl FromStr for Source {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().split_once("://") {
            Some(("oci", reference)) => Ok(Self::Registry(reference.parse()?)),
            Some(("file", path)) if path.starts_with('/') => Ok(Self::File(path.into())),
            _ => bail!("write oci://registry/repository:tag, oci://registry/repository@digest or file:///path.wasm"),
        }
    }
}

impl TryFrom<String> for Source {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(reference) => write!(f, "oci://{reference}"),
            Self::File(path) => write!(f, "file://{}", path.display()),
        }
    }
}

/// Where the logins for registries come from.
#[derive(Clone)]
pub enum Logins {
    /// The host has the pull secret that a plugin's settings name, and nothing else.
    PullSecrets(Client),
    /// A command that has no cluster takes its user's.
    DockerConfig,
}

impl Logins {
    pub async fn for_reference(&self, reference: &Reference, pull_secret: Option<&Key>) -> Result<Credentials> {
        match (self, pull_secret) {
            (Self::PullSecrets(_), None) => Ok(Credentials::anonymous()),
            (Self::PullSecrets(client), Some(key)) => {
                let secrets = Resource::new("v1", "Secret", "secrets", true);
                match client.send(Request::new(Verb::Get, &Target::object(&secrets, key, None)?)?).await {
                    Ok(secret) => Ok(credentials(Some(&secret.body), reference)?),
                    Err(error) if error.kind == ErrorKind::NotFound => {
                        bail!(
                            "the pull secret {key} does not exist: create it with `kubectl create secret docker-registry`"
                        )
                    }
                    Err(error) => Err(error).with_context(|| format!("cannot read the pull secret {key}")),
                }
            }
            (Self::DockerConfig, _) => {
                let folder = std::env::var_os("DOCKER_CONFIG").filter(|it| !it.is_empty()).map(PathBuf::from);
                let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".docker")));
                let Some(file) = folder.map(|it| it.join("config.json")).filter(|it| it.exists()) else {
                    return Ok(Credentials::anonymous());
                };
                let config = read(&file, |file| read_file(file, 1 << 20)).await?;
                Credentials::from_docker_config(&config, reference).with_context(|| file.display().to_string())
            }
        }
    }
}

/// What a source holds at one time.
#[derive(Clone, PartialEq)]
enum Version {
    /// With its digest.
    Artifact(Reference),
    /// With its inode, its length and when it was changed.
    File(PathBuf, (u64, u64, i64, i64)),
}

/// What was pulled from a registry.
#[derive(Clone)]
pub struct Artifact {
    /// With its digest.
    pub reference: Reference,
    /// None if the host has no trusted keys.
    pub(crate) signer: Option<KeyId>,
}

impl Artifact {
    /// The one that `bulkhead push` printed.
    pub fn digest(&self) -> &str {
        self.reference.pinned_digest().unwrap_or_default()
    }
}

pub(crate) struct Component {
    /// They count against the memory budget.
    pub bytes: Bytes,
    pub artifact: Option<Artifact>,
}

/// The host's access to sources.
#[derive(Clone)]
pub struct Sources {
    pub images: Images,
    pub logins: Logins,
    /// If there are any, all that comes from a registry must be signed by one of them.
    pub trusted_keys: Option<Arc<TrustedKeys>>,
}

impl Sources {
    /// For what a `Plugin` object names, whose author is not the host's admin.
    pub(crate) fn guarded(&self) -> Self {
        Self { images: self.images.clone().guarding_artifacts(), ..self.clone() }
    }

    /// `poller` learns which version it is.
    pub(crate) async fn fetch(
        &self,
        source: &Source,
        pull_secret: Option<Key>,
        poller: &SourcePoller,
        account: &Arc<Account>,
    ) -> Result<Component> {
        // The cache has the last version, so a registry that is down does not keep its plugin from taking new settings.
        let last = poller.last.lock().as_ref().filter(|last| last.source == *source).map(|last| last.version.clone());
        let version = self.resolve(source, pull_secret.as_ref()).await.or_else(|error| last.ok_or(error))?;
        let component = match &version {
            Version::File(path, _) => Component { bytes: read_counted(path, account).await?, artifact: None },
            Version::Artifact(reference) => self.pull(reference, pull_secret.as_ref(), account).await?,
        };
        *poller.last.lock() = Some(Fetched { source: source.clone(), pull_secret, version });
        poller.is_new.store(true, Ordering::Relaxed);
        Ok(component)
    }

    /// The reference, with the digest that it resolves to now.
    pub(crate) async fn pin(&self, reference: &Reference, pull_secret: Option<&Key>) -> Result<Reference> {
        let credentials = self.logins.for_reference(reference, pull_secret).await?;
        Ok(self.images.pin_wasm(reference, credentials).await?)
    }

    /// The reference is pinned, so what is verified is what is pulled.
    async fn pull(
        &self,
        reference: &Reference,
        pull_secret: Option<&Key>,
        account: &Arc<Account>,
    ) -> Result<Component> {
        let images = self.images.clone().charged_to(account);
        let credentials = self.logins.for_reference(reference, pull_secret).await?;
        let signer = match &self.trusted_keys {
            Some(keys) => Some(images.verify(reference, credentials.clone(), &keys.current()).await?),
            None => None,
        };
        let bytes = images.pull_wasm(reference, credentials, LARGEST_COMPONENT).await?;
        Ok(Component { bytes, artifact: Some(Artifact { reference: reference.clone(), signer }) })
    }

    async fn resolve(&self, source: &Source, pull_secret: Option<&Key>) -> Result<Version> {
        match source {
            Source::Registry(reference) if reference.is_pinned() => Ok(Version::Artifact(reference.clone())),
            Source::Registry(reference) => self.pin(reference, pull_secret).await.map(Version::Artifact),
            Source::File(path) => {
                let file = read(path, |path| Ok(path.metadata()?)).await?;
                Ok(Version::File(path.clone(), (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
            }
        }
    }
}

/// Tells when a plugin's source holds another version than was fetched.
#[derive(Default)]
pub(crate) struct SourcePoller {
    last: Mutex<Option<Fetched>>,
    /// No one has waited for a change since that fetch.
    is_new: AtomicBool,
}

#[derive(Clone)]
struct Fetched {
    source: Source,
    pull_secret: Option<Key>,
    version: Version,
}

impl SourcePoller {
    /// Completes at most once for each fetch. A source that is out of reach counts as unchanged.
    pub async fn changed(&self, sources: &Sources) {
        let last = self.last.lock().clone().filter(|_| self.is_new.swap(false, Ordering::Relaxed));
        match last.as_ref().and_then(|last| Some((last, last.source.interval()?))) {
            Some((last, interval)) => last.outdated(interval, sources).await,
            None => std::future::pending().await,
        }
    }
}

impl Fetched {
    async fn outdated(&self, interval: Duration, sources: &Sources) {
        let mut failing = false;
        loop {
            sleep(interval).await;
            let latest = sources.resolve(&self.source, self.pull_secret.as_ref()).await;
            match &latest {
                Ok(version) if *version != self.version => return,
                Err(error) if !failing => {
                    tracing::warn!(source = %self.source, error = format!("{error:#}"), "cannot look for a new version");
                }
                _ => {}
            }
            failing = latest.is_err();
        }
    }
}
