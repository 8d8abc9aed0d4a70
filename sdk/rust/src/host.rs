//! The clock, randomness and the host's log level.

use jiff::Timestamp;

use crate::log::Level;
use crate::{ApiError, wit};

/// The wall clock, in milliseconds' precision.
pub fn now() -> Timestamp {
    i64::try_from(wit::clock::now())
        .ok()
        .and_then(|now| Timestamp::from_millisecond(now).ok())
        .unwrap_or(Timestamp::MAX)
}

/// Cryptographically secure bytes, at most 65,536.
pub fn random_bytes(count: u32) -> Vec<u8> {
    wit::random::bytes(count)
}

/// A random version 4 UUID, in lower case with hyphens.
pub fn random_uuid() -> String {
    let mut bytes = [0; 16];
    bytes.copy_from_slice(&random_bytes(16));
    uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
}

/// The log level of the whole host. Needs [`Plugin::may_set_verbosity`](crate::Plugin::may_set_verbosity).
pub fn verbosity() -> Result<Level, ApiError> {
    Ok(wit::verbosity::get()?)
}

/// Sets the log level of the whole host. Needs [`Plugin::may_set_verbosity`](crate::Plugin::may_set_verbosity).
pub fn set_verbosity(level: Level) -> Result<(), ApiError> {
    Ok(wit::verbosity::set(level)?)
}
