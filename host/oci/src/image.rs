//! An opened image: its labels, and the files of its flattened layers.

use std::{collections::BTreeMap, fmt, sync::Arc};

use oci_spec::image::{Descriptor, Digest, MediaType};

use crate::{
    Entry, Error, Result,
    cache::Cache,
    error::excerpt,
    flatten::{Flattened, Stop, Target},
    index,
    layer::{Layer, MAX_FILE, Pack},
    manifest::{self, Platform},
    pull::Puller,
};

/// Roughly what a label takes besides its text: its place in the map, and two allocations.
const LABEL_OVERHEAD: usize = 160;

/// One version of an image, as seen with the credentials that opened it. A tag that moves later does not affect it.
#[derive(Clone)]
pub struct Image(Arc<Opened>);

struct Opened {
    puller: Puller,
    digest: Digest,
    labels: BTreeMap<String, String>,
    /// The top one first.
    layers: Vec<Descriptor>,
    memory: usize,
}

impl Image {
    pub(crate) async fn open(puller: Puller) -> Result<Self> {
        let (digest, manifest) = puller.manifest(Platform::Linux).await?;
        // Annotations and inline data can be large, and are of no use here.
        let bare = |layer: &Descriptor| Descriptor::new(MediaType::ImageLayer, layer.size(), layer.digest().clone());
        let layers: Vec<_> = manifest::file_layers(&manifest)?.iter().map(bare).collect();
        let config = puller.blob(manifest.config(), manifest::MAX_DOCUMENT).await?;
        let labels = puller.blocking(move |_| manifest::labels(&config)).await??;
        let of_labels = labels.iter().map(|(name, value)| LABEL_OVERHEAD + name.len() + value.len());
        let of_layers = layers.iter().map(|layer| size_of::<Descriptor>() + layer.digest().as_ref().len());
        let memory = puller.memory() + of_labels.chain(of_layers).sum::<usize>();
        Ok(Self(Arc::new(Opened { puller, digest, labels, layers, memory })))
    }

    /// Roughly the bytes that it holds while it is open.
    pub fn memory(&self) -> usize {
        self.0.memory
    }

    /// The digest that the reference resolved to; for a multi-platform image, that of its index.
    pub fn digest(&self) -> &str {
        self.0.digest.as_ref()
    }

    /// The labels of the image's config.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.0.labels
    }

    /// A directory's entries, sorted by name and without dangling links. `None` if no directory is there.
    pub async fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        self.ask(path, |image, _, path| image.list(path)).await
    }

    /// `None` if no file is there.
    pub async fn file_size(&self, path: &str) -> Result<Option<u64>> {
        self.ask(path, |image, _, path| match image.resolve("", path)? {
            Some(Target::File(_, extent)) => Ok(Some(extent.size)),
            _ => Ok(None),
        })
        .await
    }

    /// A file's content. `None` if no file is there.
    pub async fn read(&self, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        let limit = max_bytes.min(MAX_FILE);
        self.ask(path, move |image, cache, path| {
            let Some(Target::File(depth, extent)) = image.resolve("", path)? else { return Ok(None) };
            if extent.size > limit {
                return Err(Stop::Failed(Error::too_large(excerpt(path), limit)));
            }
            let layer = image.layer(depth)?;
            let content = match &layer.pack {
                Some(pack) => pack.read(extent),
                None => Pack::open(cache, &layer.index).ok_or(Stop::Missing(depth))?.read(extent),
            };
            content.map(Some).map_err(|cause| Stop::Damaged(depth, cause))
        })
        .await
    }

    /// Puts a question to the cached layers, and fetches those that it turns out to need.
    async fn ask<T, Q>(&self, path: &str, question: Q) -> Result<T>
    where
        T: Send + 'static,
        Q: Fn(&mut Flattened, &Cache, &str) -> Result<T, Stop> + Copy + Send + 'static,
    {
        index::check_path(path)?;
        let image = self.0.clone();
        let path = Arc::<str>::from(path);
        let search = |puller: Puller| async move {
            // What was fetched is held open, so no layer is missing twice, however small the cache.
            let mut fetched: Vec<Option<Arc<Layer>>> = vec![None; image.layers.len()];
            loop {
                let opened = image.clone();
                let held = fetched.clone();
                let path = path.clone();
                let answer = puller.blocking(move |cache| {
                    let load = |depth: usize| {
                        held[depth].clone().or_else(|| opened.puller.cached_index(&opened.layers[depth]).map(Arc::new))
                    };
                    question(&mut Flattened::new(held.len(), &load), cache, &path)
                });
                let depth = match answer.await? {
                    Ok(answer) => return Ok(answer),
                    Err(Stop::Failed(error)) => return Err(error),
                    Err(Stop::Missing(depth)) => depth,
                    Err(Stop::Damaged(depth, cause)) => {
                        puller.discard(&image.layers[depth]).await?;
                        if fetched[depth].is_some() {
                            return Err(Error::disk(cause));
                        }
                        depth
                    }
                };
                fetched[depth] = Some(puller.layer(&image.layers[depth]).await?);
            }
        };
        self.0.puller.clone().detach(search).await
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("digest", &self.digest()).finish_non_exhaustive()
    }
}
