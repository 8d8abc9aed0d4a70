//! Lists of names in a settings file, where leaving the list out allows every name.

use serde::{Deserialize, Deserializer, de};

/// A template that renders an empty list must not allow every name or namespace by that.
pub(crate) fn some_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    if names.is_empty() {
        return Err(de::Error::custom("it is empty: name some, or leave it out to allow all"));
    }
    if names.iter().any(|name| name.trim().is_empty()) {
        return Err(de::Error::custom("it has a blank entry: fill that in, or remove it"));
    }
    Ok(names)
}
