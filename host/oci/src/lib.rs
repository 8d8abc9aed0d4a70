//! Reads container images and plugins from OCI registries.
//!
//! A request goes down one path: [`Image`] asks `flatten` for an answer, which names the layer that it lacks; `pull`
//! finds that in the `cache` or fetches it from a `repository`; `layer` unpacks it as it arrives.
//!
//! Every method may be awaited from any runtime. The work runs on the runtime that made [`Images`], and goes on if the
//! caller stops waiting, so a pull that outlasts one reconcile is there for the next.

mod cache;
mod cosign;
mod credentials;
mod digest;
mod error;
mod flatten;
mod image;
mod index;
mod layer;
mod manifest;
mod options;
mod pull;
mod reference;
mod repository;
mod sharing;
mod transport;
mod wasm;
mod window;

use std::{path::PathBuf, sync::Arc};

use bulkhead_budget::Account;
use bytes::Bytes;
pub use cosign::{KeyId, PublicKeys};
pub use credentials::Credentials;
pub use error::{Error, ErrorKind};
pub use flatten::{Entry, EntryKind};
pub use image::Image;
pub use options::{Mirror, Options, parse_registry};
pub use pull::TAG_LIFETIME;
use pull::{Puller, Service};
pub use reference::Reference;
pub use transport::opens_guarded_address;

type Result<T, E = Error> = std::result::Result<T, E>;

/// The host's access to registries. Clones share connections, downloads and the cache.
#[derive(Clone)]
pub struct Images {
    service: Arc<Service>,
    allowed: Arc<[String]>,
    account: Option<Arc<Account>>,
    /// The references of artifacts are not the admin's.
    guards_artifacts: bool,
}

impl Images {
    /// Keeps its files in a folder of its own below `cache_dir`, which it creates on the first pull.
    ///
    /// Fails outside a tokio runtime, or if a CA file is unusable.
    pub fn new(cache_dir: PathBuf, options: Options) -> anyhow::Result<Self> {
        let service = Arc::new(Service::new(&cache_dir, options)?);
        Ok(Self { service, allowed: Arc::default(), account: None, guards_artifacts: false })
    }

    /// The access of a plugin whose admin has allowed these registries. [`Self::open`] may then reach the addresses
    /// among them, even those that the address guard would refuse.
    #[must_use]
    pub fn allowing(&self, registries: &[String]) -> Self {
        Self { allowed: registries.into(), ..self.clone() }
    }

    /// Counts the components that it pulls, and the memory for decompressing layers, as this plugin's work.
    #[must_use]
    pub fn charged_to(self, account: &Arc<Account>) -> Self {
        Self { account: Some(account.clone()), ..self }
    }

    /// For artifacts that someone other than the admin names. The address guard then holds for their registries too.
    #[must_use]
    pub fn guarding_artifacts(self) -> Self {
        Self { guards_artifacts: true, ..self }
    }

    /// Resolves the reference and reads the image's labels. Layers are fetched when a path needs them.
    pub async fn open(&self, reference: &Reference, credentials: Credentials) -> Result<Image> {
        let open = |logins| {
            Puller::for_plugin(&self.service, reference, &logins, &self.allowed, self.account.clone())
                .detach(Image::open)
        };
        with_each_login(reference, credentials, open).await
    }

    /// An artifact's reference, with the digest that it resolves to now.
    pub async fn pin_wasm(&self, reference: &Reference, credentials: Credentials) -> Result<Reference> {
        let pin = |logins| self.artifact_puller(reference, &logins).detach(wasm::pin);
        with_each_login(reference, credentials, pin).await
    }

    /// Finds a cosign signature of an artifact by one of the keys, and returns that key. Pin the reference first.
    pub async fn verify(&self, reference: &Reference, logins: Credentials, keys: &Arc<PublicKeys>) -> Result<KeyId> {
        let verify = |logins| self.artifact_puller(reference, &logins).detach(|it| cosign::verify(it, keys.clone()));
        with_each_login(reference, logins, verify).await
    }

    /// Fetches the WebAssembly layer of an artifact, refusing one of more than `max_bytes`.
    pub async fn pull_wasm(&self, reference: &Reference, credentials: Credentials, max_bytes: u64) -> Result<Bytes> {
        let pull = |logins| self.artifact_puller(reference, &logins).detach(move |it| wasm::pull(it, max_bytes));
        with_each_login(reference, credentials, pull).await
    }

    /// Publishes a component and returns its manifest's digest, which is the same for the same bytes and name.
    pub async fn push_wasm(&self, reference: &Reference, credentials: Credentials, bytes: Vec<u8>) -> Result<String> {
        Puller::for_admin(&self.service, reference, &credentials).detach(|puller| wasm::push(puller, bytes)).await
    }

    fn artifact_puller(&self, reference: &Reference, logins: &Credentials) -> Puller {
        if self.guards_artifacts {
            return Puller::for_plugin(&self.service, reference, logins, &[], self.account.clone());
        }
        Puller::for_admin(&self.service, reference, logins).charged_to(self.account.clone())
    }
}

/// Tries the logins that cover an image in turn, as the kubelet does. If all are refused, the error is the first one's.
async fn with_each_login<T, F>(
    reference: &Reference,
    credentials: Credentials,
    attempt: impl Fn(Credentials) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    const MOST_LOGINS: usize = 8;
    let name = reference.name();
    let mut logins = credentials;
    let mut outcome = attempt(logins.clone()).await;
    for _ in 1..MOST_LOGINS {
        let is_denied = |outcome: &Result<T>| outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Denied);
        let Some(next) = is_denied(&outcome).then(|| logins.next_for(&name)).flatten() else { break };
        logins = next;
        outcome = Some(attempt(logins.clone()).await).filter(|next| !is_denied(next)).unwrap_or(outcome);
    }
    outcome
}
