//! Why a request got no response, in words that hold no path, query or credential.

use std::fmt::Display;
use std::iter::successors;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The address guard does not let the host go there.
    Refused,
    /// The server's certificate leads to no trusted CA.
    Untrusted,
    /// No connection was made, for another reason.
    Unreachable,
    /// The connection broke, so the server may have seen the request.
    Broken,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn unreachable(message: impl Display) -> Self {
        Self::new(ErrorKind::Unreachable, message)
    }

    /// For a connection that failed after it was made, such as in the middle of a body.
    pub fn broken(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(ErrorKind::Broken, root_cause(error))
    }
}

/// The outer errors only name the layers that passed it on.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    // OpenSSL's own text has its error codes and source files.
    let reason = cause.downcast_ref::<openssl::error::ErrorStack>().and_then(|stack| stack.errors().first()?.reason());
    reason.map_or_else(|| cause.to_string(), str::to_owned)
}
