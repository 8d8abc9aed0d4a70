//! Components that lie outside the plugin folder: in a registry, or in a file elsewhere.

use std::fmt::{self, Display};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::sleep;

use crate::read::{read, read_component, read_file};
use bulkhead_capability::oci::credentials;
use bulkhead_oci::{Credentials, Images, Reference, TAG_LIFETIME};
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

    /// A name for a plugin that has no file to give it one.
    pub(crate) fn stem(&self) -> String {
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

/// The host's access to sources.
pub struct Sources {
    pub images: Images,
    pub logins: Logins,
}

impl Sources {
    /// The component. `poller` learns which version that is.
    pub(crate) async fn fetch(
        &self,
        source: &Source,
        pull_secret: Option<Key>,
        poller: &SourcePoller,
    ) -> Result<Vec<u8>> {
        // The cache has the last version, so a registry that is down does not keep its plugin from taking new settings.
        let last = poller.last.lock().as_ref().filter(|last| last.source == *source).map(|last| last.version.clone());
        let version = self.resolve(source, pull_secret.as_ref()).await.or_else(|error| last.ok_or(error))?;
        let bytes = match &version {
            Version::File(path, _) => read_component(path).await?,
            Version::Artifact(reference) => {
                let credentials = self.logins.for_reference(reference, pull_secret.as_ref()).await?;
                self.images.pull_wasm(reference, credentials, LARGEST_COMPONENT).await?
            }
        };
        *poller.last.lock() = Some(Fetched { source: source.clone(), pull_secret, version });
        poller.is_new.store(true, Ordering::Relaxed);
        Ok(bytes)
    }

    async fn resolve(&self, source: &Source, pull_secret: Option<&Key>) -> Result<Version> {
        match source {
            Source::Registry(reference) if reference.is_pinned() => Ok(Version::Artifact(reference.clone())),
            Source::Registry(reference) => {
                let credentials = self.logins.for_reference(reference, pull_secret).await?;
                Ok(Version::Artifact(self.images.pin_wasm(reference, credentials).await?))
            }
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
