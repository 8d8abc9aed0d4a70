//! The operator's settings for registries.

use std::{path::PathBuf, str::FromStr};

use bytesize::ByteSize;

use crate::reference::{canonical_registry, is_repository, strip_name_prefix};

const DEFAULT_CACHE_SIZE: ByteSize = ByteSize::gib(4);

/// How the host reaches registries, and how much of their content it keeps.
#[derive(Clone, Debug)]
pub struct Options {
    pub mirrors: Vec<Mirror>,
    /// PEM files of CAs to trust besides the system's.
    pub ca_files: Vec<PathBuf>,
    /// The registries to reach without TLS, as [`parse_registry`] spells them. Loopback always may be.
    pub plain_http: Vec<String>,
    /// Disk space for cached images.
    pub image_cache_size: ByteSize,
}

impl Default for Options {
    fn default() -> Self {
        Self { mirrors: Vec::new(), ca_files: Vec::new(), plain_http: Vec::new(), image_cache_size: DEFAULT_CACHE_SIZE }
    }
}

impl Options {
    /// Each `host[:port]` that the operator has named as a place to connect to.
    pub(crate) fn registries(&self) -> impl Iterator<Item = &str> {
        let mirrors = self.mirrors.iter().filter_map(|it| it.mirror.split('/').next());
        mirrors.chain(self.plain_http.iter().map(String::as_str))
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
    pub(crate) fn rename(&self, name: &str) -> Option<String> {
        strip_name_prefix(name, &self.source).map(|rest| format!("{}{rest}", self.mirror))
    }
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (source, mirror) =
            text.split_once('=').ok_or("write SOURCE=MIRROR, such as quay.io=mirror.example.com/quay")?;
        let source = parse_prefix(source)?;
        let mirror = parse_prefix(mirror)?;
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

/// The canonical spelling of `host[:port]`.
pub fn parse_registry(text: &str) -> Result<String, String> {
    canonical_registry(text.trim()).ok_or_else(|| format!("{text:?} is not host[:port], with no scheme or path"))
}
