//! Gets content from the cache or a registry: once, and only for those whom the registry would give it to.
//!
//! Knowing a digest is no right to the content. So the cache serves an asker only against a *receipt*, which says that
//! the registry has offered this digest, in this repository, to these logins or to anyone. Without one, a `HEAD` request
//! earns it. Content is kept apart by registry, since any server could claim to have a digest.

use std::{
    collections::HashMap,
    io::{self, Read},
    path::Path,
    sync::Arc,
    time::Duration,
};

use bulkhead_budget::{Account, Counted, Reservation, Shortage};
use bulkhead_net::Guard;
use bytes::{Buf, Bytes};
use http::Method;
use oci_spec::image::{Descriptor, Digest, ImageManifest};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
    task::JoinError,
    time::{Instant, timeout},
};

use crate::{
    Credentials, Error, ErrorKind, Mirror, Options, Reference, Result,
    cache::{Cache, FileKind},
    digest::{self, Hasher, Key},
    layer::Layer,
    manifest::{self, Platform, Step},
    repository::{Registries, Repository, ServedTo},
    sharing::{Flights, Gates},
    transport::{Body, Response, Transport},
    window::short_of_memory,
};

const MAX_LAYER: u64 = 8 << 30;
const MAX_NESTED_INDEXES: usize = 4;
/// How long a tag is taken to mean what the registry last said.
pub const TAG_LIFETIME: Duration = Duration::from_secs(30);
const DOWNLOADS: usize = 12;
/// Fewer than all, so that a registry that stalls leaves room for the others.
const DOWNLOADS_PER_REGISTRY: usize = 4;
const DISK_THREADS: usize = 4;
/// How long to wait for a document that is being fetched with other credentials. Refusals must not queue up.
const DOCUMENT_WAIT: Duration = Duration::from_secs(2);

/// What all pulls share.
pub(crate) struct Service {
    runtime: Handle,
    cache: Cache,
    mirrors: Vec<Mirror>,
    registries: Arc<Registries>,
    tags: Mutex<HashMap<Key, (Instant, Digest)>>,
    tag_flights: Flights<Digest>,
    document_flights: Flights<Bytes>,
    layer_flights: Flights<Arc<Layer>>,
    /// Askers with different credentials cannot share an outcome, so they take turns at one digest.
    turns: Gates,
    registry_downloads: Gates,
    downloads: Semaphore,
    disk_threads: Semaphore,
}

impl Service {
    pub fn new(cache_dir: &Path, options: Options) -> anyhow::Result<Self> {
        Ok(Self {
            runtime: Handle::try_current()?,
            cache: Cache::new(cache_dir, options.image_cache_size.as_u64()),
            registries: Registries::new(Transport::new(&options)?),
            mirrors: options.mirrors,
            tags: Mutex::default(),
            tag_flights: Flights::new(),
            document_flights: Flights::new(),
            layer_flights: Flights::new(),
            turns: Gates::new(1),
            registry_downloads: Gates::new(DOWNLOADS_PER_REGISTRY),
            downloads: Semaphore::new(DOWNLOADS),
            disk_threads: Semaphore::new(DISK_THREADS),
        })
    }
}

/// The service as one asker sees it: for one reference, with one pull secret.
#[derive(Clone)]
pub(crate) struct Puller {
    service: Arc<Service>,
    pub reference: Arc<Reference>,
    mirrors: Arc<[Repository]>,
    pub origin: Arc<Repository>,
    /// Stands for the registry.
    registry: Key,
    /// Stands for the repository, asked with no login.
    anyone: Key,
    /// Stands for the repository, asked with our logins.
    asker: Key,
    /// That of the plugin who asks.
    account: Option<Arc<Account>>,
}

impl Puller {
    /// For a reference that the admin gave.
    pub fn for_admin(service: &Arc<Service>, reference: &Reference, credentials: &Credentials) -> Self {
        let guard = service.registries.transport.guard_for_admin(reference.registry());
        Self::new(service, reference, credentials, &guard)
    }

    /// Counts the memory of its larger reads as this plugin's work.
    pub fn charged_to(self, account: Option<Arc<Account>>) -> Self {
        Self { account, ..self }
    }

    /// For a reference that a plugin gave, whose admin has `allowed` these registries.
    pub fn for_plugin(
        service: &Arc<Service>,
        reference: &Reference,
        credentials: &Credentials,
        allowed: &[String],
        account: Option<Arc<Account>>,
    ) -> Self {
        let guard = service.registries.transport.guard_for_plugin(reference.registry(), allowed);
        Self { account, ..Self::new(service, reference, credentials, &guard) }
    }

    fn new(service: &Arc<Service>, reference: &Reference, credentials: &Credentials, guard: &Guard) -> Self {
        let repository = |name: String| {
            let login = credentials.login(&name);
            Repository::new(&service.registries, name, login, guard.clone())
        };
        let origin = Arc::new(repository(reference.name()));
        let mirrors: Arc<[_]> =
            service.mirrors.iter().filter_map(|it| it.rename(&origin.name)).map(repository).collect();
        let anyone = Key::of(&[&origin.name]);
        let asker = mirrors.iter().chain([&*origin]).fold(anyone, |key, source| {
            source.login.as_ref().map_or(key, |login| key.and(&source.name).and(login.encoded()))
        });
        let registry = Key::of(&[reference.registry()]);
        Self {
            service: service.clone(),
            reference: Arc::new(reference.clone()),
            mirrors,
            origin,
            registry,
            anyone,
            asker,
            account: None,
        }
    }

    /// The bytes of its logins, which a pull secret can make large.
    pub fn memory(&self) -> usize {
        let logins = self.sources().filter_map(|source| source.login.as_ref());
        logins.map(|login| login.encoded().len()).sum()
    }

    /// The mirrors, and then the registry itself.
    pub fn sources(&self) -> impl Iterator<Item = &Repository> {
        self.mirrors.iter().chain([&*self.origin])
    }

    /// Runs `read` once the memory budget has room for so many bytes.
    pub async fn counted<T>(&self, bytes: u64, read: impl Future<Output = Result<T>>) -> Result<Counted<T>> {
        match &self.account {
            Some(account) => Counted::read(account, bytes, read).await.map_err(short_of_memory)?,
            None => read.await.map(Counted::exempt),
        }
    }

    /// Runs a job on the service's runtime, to its end even if nobody waits for it. The other async methods are for
    /// such jobs.
    pub async fn detach<T, F>(self, job: impl FnOnce(Self) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let outcome = self.service.runtime.spawn(job(self.clone())).await;
        outcome.map_err(interrupted).flatten().map_err(|error| error.about(&self.reference))
    }

    /// Runs short disk or CPU work off the runtime's thread.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Cache) -> T + Send + 'static) -> Result<T> {
        let _thread = self.service.disk_threads.acquire().await;
        let service = self.service.clone();
        tokio::task::spawn_blocking(move || work(&service.cache)).await.map_err(interrupted)
    }

    /// The digest that the reference resolves to, and the platform's manifest below it.
    pub async fn manifest(&self, platform: Platform) -> Result<(Digest, ImageManifest)> {
        let limit = platform.largest_manifest();
        let top = match self.reference.digest() {
            Some(digest) => digest.clone(),
            None => {
                self.service.tag_flights.join(self.tag_key().and(limit.to_string()), self.resolve_tag(limit)).await?
            }
        };
        let mut next = top.clone();
        for _ in 0..=MAX_NESTED_INDEXES {
            let document = self.document("manifests", &next, limit).await?;
            match self.blocking(move |_| manifest::read(&document, platform)).await?? {
                Step::Manifest(manifest) => return Ok((top, *manifest)),
                Step::Follow(entry) => next = entry.digest().clone(),
            }
        }
        Err(Error::too_many("nested indexes", MAX_NESTED_INDEXES))
    }

    /// A blob that is held in memory whole.
    pub async fn blob(&self, blob: &Descriptor, limit: u64) -> Result<Bytes> {
        if blob.size() > limit {
            return Err(Error::too_large(format_args!("blob {}", blob.digest()), limit));
        }
        self.document("blobs", blob.digest(), blob.size()).await
    }

    /// A layer with its pack.
    pub async fn layer(&self, layer: &Descriptor) -> Result<Arc<Layer>> {
        let digest = layer.digest();
        let size = layer.size();
        if size > MAX_LAYER {
            return Err(Error::too_large(format_args!("layer {digest}"), MAX_LAYER));
        }
        let key = self.registry.and(digest);
        let load = move |cache: &Cache| Layer::open_whole(cache, key).map(Arc::new);
        let job = self.obtain("blobs", digest, Duration::MAX, load, |source| self.download_layer(source, digest, size));
        // Plugins take turns and share no outcome, so that one does not fail for another's lack of memory.
        let plugin = self.account.as_ref().map_or("", |account| account.usage.plugin());
        let flight = self.asker.and(digest).and(size.to_string()).and(plugin);
        let outcome = self.service.layer_flights.join(flight, job).await;
        outcome.map_err(|error| error.about(format_args!("layer {digest}")))
    }

    /// A layer's index, if it is cached for this asker. This blocks.
    pub fn cached_index(&self, layer: &Descriptor) -> Option<Layer> {
        let key = self.registry.and(layer.digest());
        self.has_receipt(layer.digest()).then(|| Layer::open_index(&self.service.cache, key))?
    }

    pub async fn discard(&self, layer: &Descriptor) -> Result<()> {
        let key = self.registry.and(layer.digest());
        self.blocking(move |cache| cache.remove(FileKind::Index, key)).await
    }

    /// After a push, when no asker's idea of the tag holds any more.
    pub fn forget_tags(&self) {
        self.service.tags.lock().clear();
    }

    fn tag_key(&self) -> Key {
        self.asker.and(self.reference.tag())
    }

    async fn resolve_tag(&self, limit: u64) -> Result<Digest> {
        let key = self.tag_key();
        let asked = Instant::now();
        let recent = self.service.tags.lock().get(&key).filter(|(at, _)| at.elapsed() < TAG_LIFETIME).cloned();
        if let Some((_, digest)) = recent {
            return Ok(digest);
        }
        let last = self.blocking(move |cache| cache.read(FileKind::Tag, key, 256)).await?;
        let last = last.and_then(|text| String::from_utf8(text).ok()?.parse().ok());
        let digest = self.first_source(|source| self.ask_for_tag(source, last.as_ref(), limit)).await?;
        let mut tags = self.service.tags.lock();
        tags.retain(|_, (at, _)| at.elapsed() < TAG_LIFETIME);
        tags.insert(key, (asked, digest.clone()));
        Ok(digest)
    }

    async fn ask_for_tag(&self, source: &Repository, last: Option<&Digest>, limit: u64) -> Result<Digest> {
        let path = format!("manifests/{}", self.reference.tag());
        let claim = |response: &Response| -> Option<Digest> {
            response.headers.get("docker-content-digest")?.to_str().ok()?.parse().ok()
        };
        // Registries count a GET against their pull limits, and a HEAD not.
        if let Some(last) = last {
            match source.send(Method::HEAD, &path, None).await {
                Ok((response, _)) if claim(&response).as_ref() == Some(last) => return Ok(last.clone()),
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                _ => {}
            }
        }
        let (response, served_to) = source.send(Method::GET, &path, None).await?;
        let claimed = claim(&response);
        let document = Body::new(response, limit).collect().await?;
        let puller = self.clone();
        self.blocking(move |cache| {
            let digest = claimed.unwrap_or_else(|| digest::of(&document));
            puller.store_document(&digest, &document)?;
            puller.store_receipt(&digest, served_to)?;
            cache.write(FileKind::Tag, puller.tag_key(), digest.to_string().as_bytes()).map_err(Error::disk)?;
            Ok(digest)
        })
        .await?
    }

    /// A manifest or a blob, held in memory whole.
    pub async fn document(&self, route: &str, digest: &Digest, limit: u64) -> Result<Bytes> {
        let key = self.registry.and(digest);
        let expected = digest.clone();
        let load = move |cache: &Cache| {
            let document = cache.read(FileKind::Document, key, limit)?;
            digest::verify(&document, &expected).is_ok().then(|| document.into())
        };
        let job = self.obtain(route, digest, DOCUMENT_WAIT, load, |source| async move {
            let (response, served_to) = source.send(Method::GET, &format!("{route}/{digest}"), None).await?;
            let document = Body::new(response, limit).collect().await?;
            let puller = self.clone();
            let digest = digest.clone();
            self.blocking(move |_| puller.store_document(&digest, &document).map(|()| (document, served_to))).await?
        });
        self.service.document_flights.join(self.asker.and(digest).and(limit.to_string()), job).await
    }

    /// Takes content from the cache by `load` if the asker may have it, and else from the first source that delivers.
    async fn obtain<'a, T, F>(
        &'a self,
        route: &str,
        digest: &Digest,
        wait: Duration,
        load: impl Fn(&Cache) -> Option<T> + Clone + Send + 'static,
        download: impl Fn(&'a Repository) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<(T, ServedTo)>>,
    {
        Hasher::like(digest)?;
        let look = || {
            let puller = self.clone();
            let digest = digest.clone();
            let load = load.clone();
            self.blocking(move |cache| load(cache).map(|content| (content, puller.has_receipt(&digest))))
        };
        let mut cached = look().await?;
        let mut turn = None;
        if cached.is_none() {
            turn = timeout(wait, self.service.turns.enter(self.registry.and(digest))).await.ok();
            cached = look().await?;
        }
        let path = format!("{route}/{digest}");
        let (content, served_to) = match cached {
            Some((content, true)) => return Ok(content),
            Some((content, false)) => {
                turn = None;
                match self.first_source(|source| source.send(Method::HEAD, &path, None)).await {
                    Ok((_, served_to)) => (content, served_to),
                    // Not every store answers HEAD, and only a GET is told why it is refused.
                    Err(_) => self.first_source(download).await?,
                }
            }
            None => self.first_source(download).await?,
        };
        let puller = self.clone();
        let digest = digest.clone();
        self.blocking(move |_| puller.store_receipt(&digest, served_to)).await??;
        drop(turn);
        Ok(content)
    }

    /// Tries each mirror, then the registry itself.
    async fn first_source<'a, T, F>(&'a self, attempt: impl Fn(&'a Repository) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut failures = Vec::new();
        for mirror in self.mirrors.iter() {
            match attempt(mirror).await {
                Ok(value) => return Ok(value),
                Err(error) => failures.push(error.about(format_args!("mirror {}", mirror.name))),
            }
        }
        attempt(&self.origin).await.map_err(|error| failures.iter().fold(error, Error::after))
    }

    async fn download_layer(&self, source: &Repository, digest: &Digest, size: u64) -> Result<(Arc<Layer>, ServedTo)> {
        let _registry_slot = self.service.registry_downloads.enter(Key::of(&[source.registry()])).await;
        let _slot = self.service.downloads.acquire().await;
        let (response, served_to) = source.send(Method::GET, &format!("blobs/{digest}"), None).await?;

        let (sender, receiver) = mpsc::channel(2);
        let service = self.service.clone();
        let key = self.registry.and(digest);
        let expected = digest.clone();
        let reservation = self.account.as_ref().map(Reservation::new);
        let revoked = reservation.as_ref().map(|it| it.revoked().clone()).unwrap_or_default();
        let unpacking = tokio::task::spawn_blocking(move || {
            Layer::unpack(&service.cache, key, &expected, size, Chunks { receiver, current: Bytes::new() }, reservation)
        });
        let fed = revoked.run_until_cancelled(feed(Body::new(response, size), sender)).await;
        let fed = fed.unwrap_or_else(|| Err(short_of_memory(Shortage::Revoked)));
        let unpacked = unpacking.await.map_err(interrupted)?;
        // A broken download also breaks the archive, and is the real cause.
        let layer = fed.and(unpacked)?;
        tracing::info!(repository = source.name, %digest, bytes = size, "downloaded a layer");
        Ok((Arc::new(layer), served_to))
    }

    fn has_receipt(&self, digest: &Digest) -> bool {
        [self.asker, self.anyone]
            .iter()
            .any(|who| self.service.cache.open(FileKind::Receipt, who.and(digest)).is_some())
    }

    fn store_receipt(&self, digest: &Digest, served_to: ServedTo) -> Result<()> {
        let who = match served_to {
            ServedTo::Anyone => self.anyone,
            ServedTo::ThisLogin => self.asker,
        };
        self.service.cache.write(FileKind::Receipt, who.and(digest), &[]).map_err(Error::disk)
    }

    fn store_document(&self, digest: &Digest, document: &[u8]) -> Result<()> {
        digest::verify(document, digest)?;
        self.service.cache.write(FileKind::Document, self.registry.and(digest), document).map_err(Error::disk)
    }
}

fn interrupted(cause: JoinError) -> Error {
    Error::unavailable(if cause.is_panic() { "the pull ended in an internal error" } else { "the host is stopping" })
}

/// Passes a body on until it ends or the reader gives up.
async fn feed(mut body: Body, reader: mpsc::Sender<Bytes>) -> Result<()> {
    loop {
        let waiting = Instant::now();
        let Ok(room) = reader.reserve().await else { return Ok(()) };
        body.excuse(waiting.elapsed());
        let chunk = tokio::select! {
            chunk = body.chunk() => chunk?,
            () = reader.closed() => None,
        };
        let Some(chunk) = chunk else { return Ok(()) };
        room.send(chunk);
    }
}

/// The blocking end of [`feed`].
struct Chunks {
    receiver: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.receiver.blocking_recv() else { return Ok(0) };
            self.current = chunk;
        }
        (&mut self.current).reader().read(buffer)
    }
}
