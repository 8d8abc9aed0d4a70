//! Finds an artifact's signatures: among its referrers, in the index that stands in for those, and under its `.sig` tag.
//!
//! Whoever may push can attach anything, so what is malformed or too large is passed over, and all else is bounded.

use bytes::Bytes;
use http::{HeaderMap, Method, header};
use oci_spec::image::{Descriptor, Digest};
use serde::Deserialize;

use super::signature::Signature;
use crate::{Error, ErrorKind, Result, pull::Puller, repository::Repository, transport::Body};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";

const LARGEST_INDEX: u64 = 1 << 20;
const MOST_PAGES: usize = 4;
/// Of referrers, and again of signatures, in each of the three places.
const MOST_TRIED: usize = 32;
/// Of a referrer's manifest, and of a signature.
const LARGEST_PART: u64 = 32 << 10;
/// Roughly the most that a search holds at once.
pub(super) const SEARCH_MEMORY: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct Found {
    /// Those that are about the artifact, whoever made them.
    pub signatures: Vec<Signature>,
    /// Why there may be more.
    pub failure: Option<Error>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    manifests: Vec<Descriptor>,
    layers: Vec<Descriptor>,
}

struct Search<'a> {
    puller: &'a Puller,
    digest: &'a Digest,
    found: Found,
}

/// Asks the mirrors and the registry alike, since a mirror may have an artifact without its signatures.
pub(super) async fn search(puller: &Puller, digest: &Digest) -> Found {
    let mut search = Search { puller, digest, found: Found::default() };
    let tag = format!("manifests/{}-{}", digest.algorithm(), digest.digest());
    for source in puller.sources() {
        for path in [format!("referrers/{digest}"), tag.clone()] {
            let referrers = search.referrers(source, path).await;
            let layers = search.layers_of(referrers).await;
            search.read_signatures(layers).await;
        }
        if let Some((manifest, _)) = search.get(source, &format!("{tag}.sig")).await {
            // cosign appends, so the newest come last.
            search.read_signatures(manifest.layers.into_iter().rev().filter(may_be_signature).collect()).await;
        }
    }
    search.found
}

impl Search<'_> {
    async fn referrers(&mut self, source: &Repository, path: String) -> Vec<Descriptor> {
        let mut referrers = Vec::new();
        let mut next = Some(path);
        for _ in 0..MOST_PAGES {
            let Some(path) = next else { break };
            let Some((page, headers)) = self.get(source, &path).await else { break };
            referrers.extend(page.manifests);
            // The type in an index is only a hint: cosign 3 gives that of the empty config.
            referrers.sort_by_key(|referrer| !hints_at_signature(referrer));
            if referrers.len() > MOST_TRIED {
                referrers.truncate(MOST_TRIED);
                self.fail(Error::too_many("referrers", MOST_TRIED));
            }
            next = next_page(&headers);
        }
        referrers
    }

    async fn layers_of(&mut self, referrers: Vec<Descriptor>) -> Vec<Descriptor> {
        let mut layers = Vec::new();
        for referrer in referrers.iter().filter(|referrer| referrer.size() <= LARGEST_PART) {
            let manifest = self.puller.document("manifests", referrer.digest(), LARGEST_PART).await;
            layers.extend(self.keep(manifest).into_iter().flat_map(|it| parse(&it).layers).filter(may_be_signature));
        }
        layers
    }

    async fn read_signatures(&mut self, layers: Vec<Descriptor>) {
        if layers.len() > MOST_TRIED {
            self.fail(Error::too_many("signatures", MOST_TRIED));
        }
        for layer in layers.iter().take(MOST_TRIED) {
            let content = self.puller.blob(layer, LARGEST_PART).await;
            let Some(content) = self.keep(content) else { continue };
            let signature = match layer.annotations().as_ref().and_then(|all| all.get(SIGNATURE_ANNOTATION)) {
                Some(signature) if layer.media_type().to_string() == SIMPLE_SIGNING => {
                    Some(Signature::from_simple_signing(&content, signature))
                }
                _ => Signature::from_bundle(&content),
            };
            let is_new = |signature: &Signature| !self.found.signatures.contains(signature);
            let signature = signature.filter(|signature| signature.is_about(self.digest) && is_new(signature));
            self.found.signatures.extend(signature);
        }
    }

    /// What can change is never taken from the cache.
    async fn get(&mut self, source: &Repository, path: &str) -> Option<(Document, HeaderMap)> {
        let fetch = async {
            let (response, _) = source.send(Method::GET, path, None).await?;
            let headers = response.headers.clone();
            Ok((parse(&Body::new(response, LARGEST_INDEX).collect().await?), headers))
        };
        self.keep(fetch.await)
    }

    fn keep<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(error)).ok()
    }

    fn fail(&mut self, error: Error) {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) {
            self.found.failure.get_or_insert(error);
        }
    }
}

fn parse(document: &Bytes) -> Document {
    serde_json::from_slice(document).unwrap_or_default()
}

fn may_be_signature(layer: &Descriptor) -> bool {
    let media_type = layer.media_type().to_string();
    layer.size() <= LARGEST_PART && (media_type.starts_with(BUNDLE) || media_type == SIMPLE_SIGNING)
}

fn hints_at_signature(referrer: &Descriptor) -> bool {
    let hint = referrer.artifact_type().as_ref().map(ToString::to_string);
    hint.is_none_or(|hint| ["sigstore", "cosign", "oci.empty"].iter().any(|word| hint.contains(word)))
}

fn next_page(headers: &HeaderMap) -> Option<String> {
    let (target, parameters) = headers.get(header::LINK)?.to_str().ok()?.trim().strip_prefix('<')?.split_once('>')?;
    parameters.contains("next").then(|| target.into())
}
