//! A few values that the plugin's reconciles share for a while, such as the token that a login gave.
//!
//! A value can be gone at any time, and does go when a credential changes that its reconcile had used.
//!
//! ```no_run
//! # use std::time::Duration;
//! # use bulkhead_sdk::{http, prelude::*, store};
//! #[derive(Deserialize)]
//! struct Login {
//!     access_token: String,
//!     expires_in: u64,
//! }
//!
//! fn token() -> Result<String> {
//!     store::get_or_make("token", || {
//!         let request = http::post("https://api.example/token").form(&[("grant_type", "client_credentials")]);
//!         let login: Login = request.credential("client").send()?.success()?.json()?;
//!         Ok((login.access_token, Duration::from_secs(login.expires_in / 2)))
//!     })
//! }
//! ```

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{decode_as, encode};
use crate::wit::store;
use crate::{ApiError, Result};

/// The value of a key, if there is one.
pub fn get<T: DeserializeOwned>(key: &str) -> Result<Option<T>, ApiError> {
    store::get(key)?.map(|json| decode_as("a stored value", &json)).transpose()
}

/// The value of a key, or else the one that `make` returns with its lifetime. While one reconcile makes it, the others
/// wait, so hundreds of keys cause one login.
pub fn get_or_make<T: Serialize + DeserializeOwned>(
    key: &str,
    make: impl FnOnce() -> Result<(T, Duration)>,
) -> Result<T> {
    if let Some(json) = store::get_or_claim(key).map_err(ApiError::from)? {
        return Ok(decode_as("a stored value", &json)?);
    }
    // Deleting the key ends the claim, so the others need not wait for the rest of this reconcile.
    let (value, lifetime) = make().inspect_err(|_| _ = store::delete(key))?;
    set(key, &value, lifetime)?;
    Ok(value)
}

/// Keeps a value for this long, and at most for a day.
pub fn set(key: &str, value: &impl Serialize, lifetime: Duration) -> Result<(), ApiError> {
    Ok(store::set(key, &encode(value)?, lifetime.as_millis().try_into().unwrap_or(u64::MAX))?)
}

/// Removes a value, such as a token that the server no longer takes.
pub fn delete(key: &str) -> Result<(), ApiError> {
    Ok(store::delete(key)?)
}
