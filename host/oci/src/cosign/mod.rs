//! Verifies the signatures that `cosign sign --key` makes. It asks the artifact's registry, and no other service.
//!
//! The cache keeps signatures and never a verdict, so each load is judged by the keys of that moment, offline too.

mod keys;
mod search;
mod signature;

pub use keys::{KeyId, PublicKeys};

use std::sync::Arc;

use oci_spec::image::Digest;

use self::search::{Found, SEARCH_MEMORY, search};
use self::signature::Signature;
use crate::{Error, Result, cache::FileKind, digest::Key, manifest::Platform, pull::Puller};

/// Returns the key that has signed the artifact. An index is signed as a whole.
pub(crate) async fn verify(puller: Puller, keys: Arc<PublicKeys>) -> Result<KeyId> {
    keys.ensure_some().map_err(Error::invalid)?;
    let (digest, _) = puller.manifest(Platform::Wasm).await?;
    let entry = Key::of(&[&puller.origin.name, digest.as_ref()]);
    let cached = puller.blocking(move |cache| cache.read(FileKind::Signatures, entry, SEARCH_MEMORY)).await?;
    let cached = cached.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
    if let Some(signer) = signer(&puller, &keys, &digest, cached).await? {
        return Ok(signer);
    }

    let searching = async { Ok(search(&puller, &digest).await) };
    let Found { signatures, failure } = puller.counted(SEARCH_MEMORY, searching).await?.into_inner();
    let is_signed = !signatures.is_empty();
    let text = serde_json::json!(signatures).to_string();
    if let Some(signer) = signer(&puller, &keys, &digest, signatures).await? {
        let store = puller.blocking(move |cache| cache.write(FileKind::Signatures, entry, text.as_bytes()));
        return store.await?.map(|()| signer).map_err(Error::disk);
    }
    Err(match failure {
        Some(failure) => failure.about("no signature by a trusted key was found, and the search failed"),
        None if is_signed => Error::invalid(format!("it is signed, but by none of {keys}")),
        None => Error::invalid(format!("it is not signed: sign it with `cosign sign --key`, for one of {keys}")),
    })
}

async fn signer(
    puller: &Puller,
    keys: &Arc<PublicKeys>,
    digest: &Digest,
    signatures: Vec<Signature>,
) -> Result<Option<KeyId>> {
    let keys = keys.clone();
    let digest = digest.clone();
    puller.blocking(move |_| signatures.iter().find_map(|signature| signature.signer(&digest, &keys))).await
}
