//! Components in the Wasm OCI artifact layout, which `wkg` and `oras` use too.

use bytes::Bytes;
use http::Method;
use oci_spec::image::Digest;
use serde_json::json;
use wasmparser::{Parser, Payload};

use crate::{
    Error, ErrorKind, Reference, Result, digest,
    manifest::{self, OCI_MANIFEST, Platform, WASM_LAYER},
    pull::Puller,
    repository::Repository,
    transport::location,
};

pub(crate) async fn pin(puller: Puller) -> Result<Reference> {
    let (digest, _) = puller.manifest(Platform::Wasm).await?;
    Ok(puller.reference.pinned(digest))
}

pub(crate) async fn pull(puller: Puller, max_bytes: u64) -> Result<Bytes> {
    let (_, manifest) = puller.manifest(Platform::Wasm).await?;
    let layer = manifest::wasm_layer(&manifest)?;
    // One that is too large is refused unread, and need not wait for memory.
    let size = if layer.size() > max_bytes { 0 } else { layer.size() };
    puller.counted(size, puller.blob(layer, max_bytes)).await.map(Bytes::from_owner)
}

pub(crate) async fn push(puller: Puller, component: Vec<u8>) -> Result<String> {
    if puller.reference.digest().is_some() {
        return Err(Error::new(ErrorKind::BadReference, "push to a tag; the digest follows from the content"));
    }
    let title = format!("{}.wasm", puller.reference.stem());
    let artifact = puller.blocking(move |_| Artifact::new(component, &title)).await??;
    upload(&puller.origin, artifact.component).await?;
    upload(&puller.origin, artifact.config).await?;
    let path = format!("manifests/{}", puller.reference.tag());
    puller.origin.send(Method::PUT, &path, Some((OCI_MANIFEST, artifact.manifest.bytes))).await?;
    puller.forget_tags();
    Ok(artifact.manifest.digest.to_string())
}

struct Blob {
    digest: Digest,
    bytes: Bytes,
}

impl Blob {
    fn new(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { digest: digest::of(&bytes), bytes }
    }
}

struct Artifact {
    component: Blob,
    config: Blob,
    manifest: Blob,
}

impl Artifact {
    fn new(component: Vec<u8>, title: &str) -> Result<Self> {
        if !Parser::is_component(&component) {
            return Err(Error::invalid("this is not a WebAssembly component"));
        }
        let world =
            world(&component).map_err(|cause| Error::invalid(format!("the component is malformed: {cause}")))?;
        let component = Blob::new(component);
        let config = json!({
            // Readers require a time. A fixed one lets the same component keep its digest.
            "created": "1970-01-01T00:00:00Z",
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [component.digest],
            "component": world,
        });
        let config = Blob::new(config.to_string());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_MANIFEST,
            "config": {
                "mediaType": "application/vnd.wasm.config.v0+json",
                "digest": config.digest,
                "size": config.bytes.len(),
            },
            "layers": [{
                "mediaType": WASM_LAYER,
                "digest": component.digest,
                "size": component.bytes.len(),
                "annotations": {"org.opencontainers.image.title": title},
            }],
        });
        Ok(Self { component, config, manifest: Blob::new(manifest.to_string()) })
    }
}

/// The names that the outermost component imports and exports.
fn world(component: &[u8]) -> wasmparser::Result<serde_json::Value> {
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|import| import.map(|import| imports.push(import.name.name)))?;
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|export| export.map(|export| exports.push(export.name.name)))?;
            }
            _ => {}
        }
    }
    Ok(json!({"imports": imports, "exports": exports}))
}

async fn upload(repository: &Repository, blob: Blob) -> Result<()> {
    const BINARY: &str = "application/octet-stream";
    let (started, _) = repository.send(Method::POST, "blobs/uploads/", Some((BINARY, Bytes::new()))).await?;
    let mut url = location(&started)?;
    url.query_pairs_mut().append_pair("digest", blob.digest.as_ref());
    repository.send(Method::PUT, url.as_str(), Some((BINARY, blob.bytes))).await.map(drop)
}
