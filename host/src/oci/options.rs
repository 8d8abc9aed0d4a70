//! The operator's settings for registries.

use std::{path::PathBuf, str::FromStr};

use bytesize::ByteSize;

use super::reference::{canonical_registry, is_repository, strip_name_prefix};

const DEFAULT_CACHE_SIZE: ByteSize = ByteSize::gib(4);

/// How the host reaches registries, and how much of their content it keeps.
#[derive(clap::Args, Clone, Debug)]
#[group(id = "registries")]
pub struct Options {
    /// Try MIRROR before SOURCE; each is host[:port][/path]
    #[arg(long = "registry-mirror", env = "BULKHEAD_REGISTRY_MIRROR", value_name = "SOURCE=MIRROR")]
    #[arg(value_delimiter = ',')]
    pub mirrors: Vec<Mirror>,

    /// PEM file of CAs to trust for registries, besides the system's
    #[arg(long = "registry-ca", env = "BULKHEAD_REGISTRY_CA", value_name = "FILE", value_delimiter = ',')]
    pub ca_files: Vec<PathBuf>,

    /// Registry to reach without TLS; loopback always may be
    #[arg(long = "registry-plain-http", env = "BULKHEAD_REGISTRY_PLAIN_HTTP", value_name = "HOST[:PORT]")]
    #[arg(value_delimiter = ',', value_parser = parse_registry)]
    pub plain_http: Vec<String>,

    /// Disk space for cached images
    #[arg(long = "image-cache-size", env = "BULKHEAD_IMAGE_CACHE_SIZE", value_name = "SIZE")]
    #[arg(default_value_t = DEFAULT_CACHE_SIZE)]
    pub image_cache_size: ByteSize,
}

impl Default for Options {
    fn default() -> Self {
        Self { mirrors: Vec::new(), ca_files: Vec::new(), plain_http: Vec::new(), image_cache_size: DEFAULT_CACHE_SIZE }
    }
}

/// Another place that serves a registry's repositories, or those below a path. Written `SOURCE=MIRROR`.
#[derive(Clone, Debug)]
pub struct Mirror {
    source: String,
    mirror: String,
}

impl Mirror {
    /// The mirror's `host/repository` for the given one, if it covers it.
    pub(super) fn rename(&self, name: &str) -> Option<String> {
        strip_name_prefix(name, &self.source).map(|rest| format!("{}{rest}", self.mirror))
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (source, mirror) =
            text.split_once('=').ok_or("write SOURCE=MIRROR, such as quay.io=mirror.example.com/quay")?;
        let (source, mirror) = (parse_prefix(source)?, parse_prefix(mirror)?);
        if source.contains('/') && !mirror.contains('/') {
            return Err(format!("{source} has a path, so its mirror needs one too"));
        }
        Ok(Self { source, mirror })
    }
}

fn parse_prefix(text: &str) -> Result<String, String> {
    let text = text.trim().trim_end_matches('/');
    match text.split_once('/') {
        None => parse_registry(text),
        Some((host, path)) if is_repository(path) => Ok(format!("{}/{path}", parse_registry(host)?)),
        Some(_) => Err(format!("{text:?} is not host[:port][/path], with no scheme or tag")),
    }
}

fn parse_registry(text: &str) -> Result<String, String> {
    canonical_registry(text.trim()).ok_or_else(|| format!("{text:?} is not host[:port], with no scheme or path"))
}
