//! Making and checking content digests.

use oci_spec::image::{Digest, DigestAlgorithm};
use sha2::{Digest as _, Sha256, Sha512};

use crate::{Error, Result, error::excerpt};

pub(crate) enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Hasher {
    /// A hasher of the digest's algorithm. A digest that passes here is lower-case hex, and so safe in a URL.
    pub fn like(digest: &Digest) -> Result<Self> {
        match digest.algorithm() {
            DigestAlgorithm::Sha256 => Ok(Self::Sha256(Sha256::new())),
            DigestAlgorithm::Sha512 => Ok(Self::Sha512(Sha512::new())),
            other => Err(Error::invalid(format!("the digest algorithm {} is not supported", excerpt(other)))),
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::Sha512(hasher) => hasher.update(bytes),
        }
    }

    pub fn verify(self, expected: &Digest) -> Result<()> {
        let actual = match self {
            Self::Sha256(hasher) => hex::encode(hasher.finalize()),
            Self::Sha512(hasher) => hex::encode(hasher.finalize()),
        };
        if actual != expected.digest() {
            return Err(Error::invalid(format!("the content does not match its digest {expected}")));
        }
        Ok(())
    }
}

pub(crate) fn of(bytes: &[u8]) -> Digest {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes))).parse().expect("64 hex digits are a SHA-256 digest")
}

pub(crate) fn verify(bytes: &[u8], expected: &Digest) -> Result<()> {
    let mut hasher = Hasher::like(expected)?;
    hasher.update(bytes);
    hasher.verify(expected)
}

/// One name for a list of texts, which gives none of them away and is safe as a file's name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(pub [u8; 32]);

impl Key {
    pub fn of(parts: &[&str]) -> Self {
        parts.iter().fold(Self([0; 32]), |key, part| key.and(part))
    }

    pub fn and(self, part: impl AsRef<str>) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(part.as_ref()).finalize().into())
    }
}
