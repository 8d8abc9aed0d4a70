//! Reads manifests, indexes and configs, and chooses among what they list: by platform and media type, never by position.

use std::collections::{BTreeMap, BTreeSet};

use oci_spec::image::{Arch, Descriptor, ImageIndex, ImageManifest};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Error, ErrorKind, Result, error::excerpt};

pub(crate) const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const MANIFEST_TYPES: [&str; 4] = [
    OCI_MANIFEST,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];
pub(crate) const WASM_LAYER: &str = "application/wasm";
const WASM_LAYERS: [&str; 2] = [WASM_LAYER, "application/vnd.wasm.content.layer.v1+wasm"];

/// For a manifest, an index or a config.
pub(crate) const MAX_DOCUMENT: u64 = 4 << 20;
const MAX_LAYERS: usize = 256;

#[derive(Clone, Copy)]
pub(crate) enum Platform {
    /// On the host's architecture.
    Linux,
    Wasm,
}

impl Platform {
    /// Many plugins load at once, and their manifests are read before the memory budget is asked.
    pub fn largest_manifest(self) -> u64 {
        match self {
            Self::Linux => MAX_DOCUMENT,
            Self::Wasm => 128 << 10,
        }
    }
}

pub(crate) enum Step {
    Manifest(Box<ImageManifest>),
    /// The document was an index, and this is its entry for the platform.
    Follow(Box<Descriptor>),
}

pub(crate) fn read(document: &[u8], platform: Platform) -> Result<Step> {
    #[derive(Deserialize)]
    struct Shape {
        manifests: Option<IgnoredAny>,
        layers: Option<IgnoredAny>,
        #[serde(rename = "fsLayers")]
        schema_1: Option<IgnoredAny>,
    }
    // The content decides, since the digest does not cover the Content-Type header.
    match parse("manifest", document)? {
        Shape { schema_1: Some(_), .. } => Err(Error::invalid("schema 1 manifests are obsolete; push the image anew")),
        Shape { manifests: Some(_), layers: Some(_), .. } => {
            Err(Error::invalid("the manifest is ambiguous: it has both manifests and layers"))
        }
        Shape { manifests: Some(_), .. } => {
            choose(&parse("index", document)?, platform).map(|entry| Step::Follow(Box::new(entry.clone())))
        }
        Shape { .. } => parse("manifest", document).map(Step::Manifest),
    }
}

fn choose(index: &ImageIndex, wanted: Platform) -> Result<&Descriptor> {
    let name = match wanted {
        Platform::Linux => format!("linux/{}", Arch::default()),
        Platform::Wasm => "wasm".to_owned(),
    };
    let ranked = || index.manifests().iter().filter_map(|entry| Some((rank(entry, wanted)?, entry)));
    let Some((best, chosen)) = ranked().min_by_key(|(rank, _)| *rank) else {
        let platforms = index.manifests().iter().filter_map(|entry| entry.platform().as_ref());
        let offered: BTreeSet<_> = platforms.map(|it| format!("{}/{}", it.os(), it.architecture())).collect();
        let offered = excerpt(Vec::from_iter(offered).join(", "));
        return Err(Error::new(ErrorKind::NotFound, format!("the index has nothing for {name} among [{offered}]")));
    };
    if ranked().any(|(rank, entry)| rank == best && entry.digest() != chosen.digest()) {
        return Err(Error::invalid(format!("the index has several entries for {name}; name one by its digest")));
    }
    Ok(chosen)
}

/// How well an entry suits; lower is better.
fn rank(entry: &Descriptor, wanted: Platform) -> Option<u8> {
    if !MANIFEST_TYPES.contains(&entry.media_type().to_string().as_str()) {
        return None;
    }
    // It may be a further index, or an artifact.
    let Some(platform) = entry.platform() else { return Some(u8::MAX) };
    let suits = match (wanted, platform.os().to_string().as_str()) {
        (Platform::Linux, "linux") => *platform.architecture() == Arch::default(),
        (Platform::Wasm, "wasip1" | "wasip2" | "wasi") => platform.architecture().to_string().starts_with("wasm"),
        _ => false,
    };
    // One image may be listed again for newer processors, or in another compression.
    let is_tuned = !matches!(platform.variant().as_deref(), None | Some("" | "v1" | "v8"));
    let is_copy =
        entry.annotations().as_ref().is_some_and(|it| it.contains_key("io.github.containers.compression.zstd"));
    suits.then_some(2 * u8::from(is_tuned) + u8::from(is_copy))
}

/// The layers that hold files, the top one first.
pub(crate) fn file_layers(manifest: &ImageManifest) -> Result<Vec<Descriptor>> {
    if manifest.layers().len() > MAX_LAYERS {
        return Err(Error::too_many("layers", MAX_LAYERS));
    }
    // One that we cannot unpack, such as an encrypted one, must fail the read and not pass for empty.
    let holds_files = |layer: &&Descriptor| {
        let media_type = layer.media_type().to_string();
        ["application/vnd.oci.image.layer.", "application/vnd.docker.image.rootfs."]
            .iter()
            .any(|family| media_type.starts_with(family))
    };
    let layers: Vec<_> = manifest.layers().iter().rev().filter(holds_files).cloned().collect();
    match manifest.layers().first() {
        Some(other) if layers.is_empty() => {
            Err(Error::invalid(format!("this is no image, but an artifact of {}", excerpt(other.media_type()))))
        }
        _ => Ok(layers),
    }
}

pub(crate) fn wasm_layer(manifest: &ImageManifest) -> Result<&Descriptor> {
    let mut layers = manifest.layers().iter().filter(|it| WASM_LAYERS.contains(&it.media_type().to_string().as_str()));
    match (layers.next(), layers.next()) {
        (Some(layer), None) => Ok(layer),
        (None, _) => Err(Error::invalid(format!("no layer has the media type {WASM_LAYER}"))),
        _ => Err(Error::invalid("the artifact has several WebAssembly layers; publish one for each plugin")),
    }
}

pub(crate) fn labels(config: &[u8]) -> Result<BTreeMap<String, String>> {
    #[derive(Deserialize)]
    struct Config {
        config: Option<Container>,
    }
    #[derive(Deserialize)]
    struct Container {
        #[serde(rename = "Labels")]
        labels: Option<BTreeMap<String, Option<String>>>,
    }
    let labels = parse::<Config>("config", config)?.config.and_then(|container| container.labels);
    Ok(labels.into_iter().flatten().map(|(name, value)| (name, value.unwrap_or_default())).collect())
}

fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|cause| Error::invalid(format!("the {what} is malformed: {}", excerpt(cause))))
}
