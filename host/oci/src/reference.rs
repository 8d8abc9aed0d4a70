//! Names of images: `[host[:port]/]repository[:tag][@digest]`, read as Docker reads them.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use oci_spec::image::Digest;
use url::Url;

use crate::{Error, ErrorKind, digest::Hasher, error::excerpt};

pub(crate) const DOCKER_HUB: &str = "docker.io";
pub(crate) const DOCKER_HUB_API: &str = "registry-1.docker.io";

/// A well-formed image reference. It displays in full, with Docker's defaults filled in.
//
// oci-spec's parser has no IPv6 hosts, and compiles a regular expression that stays in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

impl Reference {
    /// The registry's `host[:port]` in lower case. Every name of Docker Hub gives `docker.io`.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    /// The last part of the repository's path.
    pub fn stem(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it has a digest, and so always names the same content.
    pub fn is_pinned(&self) -> bool {
        self.digest.is_some()
    }

    /// As `sha256:…`, if it has one.
    pub fn pinned_digest(&self) -> Option<&str> {
        self.digest.as_ref().map(AsRef::as_ref)
    }

    pub(crate) fn pinned(&self, digest: Digest) -> Self {
        Self { digest: Some(digest), ..self.clone() }
    }

    /// `host[:port]/repository`.
    pub(crate) fn name(&self) -> String {
        format!("{}/{}", self.registry, self.repository)
    }

    pub(crate) fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    pub(crate) fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains("://") {
            return Err("leave out the scheme");
        }
        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let digest = digest
            .map(|digest| digest.parse().ok().filter(|digest| Hasher::like(digest).is_ok()))
            .map(|digest| digest.ok_or("a digest is sha256: and 64 lower-case hex digits, or sha512: and 128"))
            .transpose()?;
        let (registry, rest) = match rest.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => {
                (canonical_registry(host).ok_or("the registry is not host[:port]")?, rest)
            }
            _ => (DOCKER_HUB.to_owned(), rest),
        };
        let (repository, tag) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        if !is_repository(repository) {
            return Err("a repository is up to 255 lower-case letters and digits, joined by '/', '.', '_' or '-'");
        }
        if !tag.is_none_or(is_tag) {
            return Err(
                "a tag is up to 128 letters, digits, '_', '.' and '-', and starts with neither of the last two",
            );
        }
        let library = if registry == DOCKER_HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self { registry, repository: format!("{library}{repository}"), tag: tag.map(str::to_owned), digest })
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(|rule| {
            Error::new(ErrorKind::BadReference, format!("{:?} is not an image reference: {rule}", excerpt(text)))
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        if self.tag.is_some() || self.digest.is_none() {
            write!(f, ":{}", self.tag())?;
        }
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

/// The one spelling of `host[:port]`, or `None` if the text is anything else.
pub(crate) fn canonical_registry(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let host = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => port.parse::<u16>().ok().map(|_| host)?,
        _ => &text,
    };
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let well_formed = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => host.len() <= 253 && host.split('.').all(is_label),
    };
    if !well_formed || Url::parse(&format!("https://{text}")).is_err() {
        return None;
    }
    let is_hub = ["index.docker.io", "registry.hub.docker.com", DOCKER_HUB_API].contains(&text.as_str());
    Some(if is_hub { DOCKER_HUB.to_owned() } else { text })
}

/// What follows `prefix` in `name`, if the prefix ends where a segment does.
pub(crate) fn strip_name_prefix<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    name.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(crate) fn is_repository(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint = |joint: &str| matches!(joint, "/" | "." | "_" | "__") || joint.bytes().all(|b| b == b'-');
    text.len() <= 255 && text.starts_with(is_word) && text.ends_with(is_word) && text.split(is_word).all(is_joint)
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
}
