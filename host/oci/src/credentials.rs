//! Registry logins from a pull secret.

use std::{collections::BTreeMap, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use crate::{
    Error, Reference, Result,
    reference::{canonical_registry, strip_name_prefix},
};

/// The logins of one pull secret. All are kept, because a mirror gets the one for its own name.
#[derive(Clone, Debug, Default)]
pub struct Credentials(Arc<BTreeMap<String, Login>>);

impl Credentials {
    /// No login for any registry.
    pub fn anonymous() -> Self {
        Self::default()
    }

    /// Reads a `.dockerconfigjson` that is meant for `reference`. An empty one is anonymous; unusable entries are skipped.
    pub fn from_docker_config(json: &[u8], reference: &Reference) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
        if json.is_empty() {
            return Ok(Self::anonymous());
        }
        let malformed = |why: &str| Error::invalid(format!("the pull secret is malformed: {why}")).about(reference);
        // Parsing into a `Value` can only fail on syntax, and those messages quote nothing.
        let config: Value = serde_json::from_slice(json).map_err(|cause| malformed(&cause.to_string()))?;
        let auths = match config.as_object().ok_or_else(|| malformed("it must be a JSON object"))?.get("auths") {
            None | Some(Value::Null) => return Ok(Self::anonymous()),
            Some(auths) => auths.as_object().ok_or_else(|| malformed("\"auths\" must be an object"))?,
        };
        let mut logins = BTreeMap::new();
        for (key, entry) in auths {
            if let (Some(prefix), Some(login)) = (name_prefix(key), Login::from_entry(entry)) {
                // Among spellings of one name, the plain one wins.
                if prefix == *key || !logins.contains_key(&prefix) {
                    logins.insert(prefix, login);
                }
            }
        }
        Ok(Self(Arc::new(logins)))
    }

    /// The login with the longest key that covers `host[:port]/repository`.
    pub(crate) fn login(&self, name: &str) -> Option<Login> {
        let covering = self.0.iter().filter(|(prefix, _)| strip_name_prefix(name, prefix).is_some());
        covering.max_by_key(|(prefix, _)| prefix.len()).map(|(_, login)| login.clone())
    }
}

/// Turns a key of `auths` into `host[:port][/path]`.
fn name_prefix(key: &str) -> Option<String> {
    let bare = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
    let name = bare.unwrap_or(key).trim_end_matches('/');
    let (host, path) = name.split_once('/').unwrap_or((name, ""));
    let registry = canonical_registry(host)?;
    // Older clients wrote the URL of the API, which stands for the whole registry.
    let is_api = matches!(path, "v1" | "v2") && (bare.is_some() || host == "index.docker.io");
    Some(if path.is_empty() || is_api { registry } else { format!("{registry}/{path}") })
}

#[derive(Clone)]
pub(crate) struct Login {
    user: String,
    password: String,
}

impl Login {
    fn from_entry(entry: &Value) -> Option<Self> {
        let decoded = entry["auth"].as_str().and_then(|auth| {
            String::from_utf8(BASE64_STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?).ok()
        });
        let (user, password) = decoded
            .as_deref()
            .and_then(|pair| pair.split_once(':'))
            .or_else(|| entry["username"].as_str().zip(entry["password"].as_str()))
            .filter(|pair| *pair != ("", ""))?;
        Some(Self { user: user.to_owned(), password: password.to_owned() })
    }

    /// The secret part of a Basic `Authorization` header.
    pub fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.user, self.password))
    }

    /// Takes this login out of text from a server that has seen it.
    pub fn redact(&self, text: &str) -> String {
        let text = text.replace(&self.encoded(), "***");
        if self.password.is_empty() { text } else { text.replace(&self.password, "***") }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}
