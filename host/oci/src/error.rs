//! What can go wrong, in words that are safe to show: no secret and no signed URL.

use std::{fmt::Display, io};

use bytesize::ByteSize;

/// A failed pull, push or read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The cases that a caller may branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The text is no image reference.
    BadReference,
    /// The registry lacks the image or a part of it, or an index lacks our platform.
    NotFound,
    /// The registry refused the credentials, or asked for them in an unsafe way.
    Denied,
    /// Something is past a limit.
    TooLarge,
    /// The content or the pull secret is malformed or ambiguous, or a digest does not match.
    Invalid,
    /// The registry, the network or the cache's disk failed.
    Unavailable,
}

impl Error {
    /// Which case this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn too_large(what: impl Display, limit: u64) -> Self {
        Self::new(ErrorKind::TooLarge, format!("{what} is larger than the limit of {}", ByteSize(limit)))
    }

    pub(crate) fn too_many(what: &str, limit: usize) -> Self {
        Self::new(ErrorKind::TooLarge, format!("more than {limit} {what}"))
    }

    pub(crate) fn disk(cause: io::Error) -> Self {
        Self::unavailable(format!("cannot use the image cache: {cause}"))
    }

    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind, format!("{subject}: {}", self.message))
    }

    /// Adds the failure of an earlier attempt by another route.
    pub(crate) fn after(self, earlier: &Self) -> Self {
        Self::new(self.kind, format!("{} (before that, {earlier})", self.message))
    }
}

/// Makes another party's text fit into one line of a message.
pub(crate) fn excerpt(text: impl Display) -> String {
    text.to_string().chars().map(|c| if c.is_control() { ' ' } else { c }).take(300).collect()
}
