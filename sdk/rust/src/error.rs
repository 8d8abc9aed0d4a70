//! How host calls and reconciles fail.

use std::fmt::{self, Display};
use std::time::Duration;

pub use crate::wit::types::ErrorKind;

/// The result of a reconcile, or of anything that it calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The failure of a host call. Branch on its [`kind`](Self::kind), or pass it on with `?`.
#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The server's HTTP status, or 0 if the error is not the server's.
    pub code: u16,
    /// The server's reason, such as `AlreadyExists`, or empty.
    pub reason: String,
    /// For people.
    pub message: String,
    details: Option<Vec<u8>>,
}

impl ApiError {
    pub(crate) fn local(kind: ErrorKind, message: String) -> Self {
        Self { kind, code: 0, reason: String::new(), message, details: None }
    }

    /// The `details` of the server's `Status`, such as its `causes` and `retryAfterSeconds`, or null.
    pub fn details(&self) -> serde_json::Value {
        self.details.as_ref().and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default()
    }

    /// Whether an HTTP request was held back because the plugin is in dry run.
    pub fn is_dry_run(&self) -> bool {
        self.kind == ErrorKind::Other && self.reason == "DryRun"
    }

    /// Whether the host is still connecting to [another cluster](crate::Cluster), or filling its caches. That says
    /// nothing of the cluster's health, so pass it on with `?` and report nothing.
    pub fn is_pending(&self) -> bool {
        self.code == 0 && self.reason == "ClusterPending"
    }

    /// Whether the call lost a race with another writer, so that reading again and redoing it may succeed.
    pub fn is_race(&self) -> bool {
        matches!(self.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists)
    }
}

impl From<crate::wit::types::Error> for ApiError {
    fn from(error: crate::wit::types::Error) -> Self {
        let crate::wit::types::Error { kind, code, reason, message, details } = error;
        Self { kind, code, reason, message, details }
    }
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ApiError {}

/// Why a reconcile failed. Any error converts into it with `?`, and the host retries with backoff.
///
/// ```
/// # use bulkhead_sdk::prelude::*;
/// fn port(text: &str) -> Result<u16> {
///     text.parse().context("spec.port").map_err(Error::terminal)
/// }
/// assert_eq!(port("http").unwrap_err().to_string(), "spec.port: invalid digit found in string");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub(crate) message: String,
    pub(crate) terminal: bool,
    pub(crate) max_delay: Option<Duration>,
}

impl Error {
    /// An error with this message. It reaches the log and the status page, so keep Secret data out of it.
    pub fn msg(message: impl Display) -> Self {
        Self { message: message.to_string(), terminal: false, max_delay: None }
    }

    /// Gives up until something that the key depends on changes.
    #[must_use]
    pub fn terminal(self) -> Self {
        Self { terminal: true, ..self }
    }

    /// Caps the backoff before the next attempt.
    #[must_use]
    pub fn retry_within(self, delay: Duration) -> Self {
        Self { max_delay: Some(delay), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::msg(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

/// Adds to an error what was being done.
pub trait ResultExt<T> {
    /// Puts `doing` before the error's message.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { message: format!("{doing}: {}", error.message), ..error }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_keeps_how_the_error_is_retried() {
        let failed: Result<()> = Err(Error::msg("no such region").terminal());
        assert_eq!(
            failed.context("choosing an image"),
            Err(Error::msg("choosing an image: no such region").terminal())
        );
    }
}
