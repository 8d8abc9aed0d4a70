//! The fields that name an object.

use anyhow::{Context, Result};
use serde_json::{Value, json};

/// An object with only what names it. An empty namespace is none.
pub fn named(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// An object's kind, namespace and name, as far as it has them.
pub fn describe(object: &Value) -> String {
    let kind = required(object, "kind").unwrap_or("an object");
    match (namespace(object), name(object)) {
        (Some(namespace), Ok(name)) => format!("{kind} {namespace}/{name}"),
        (None, Ok(name)) => format!("{kind} {name}"),
        (_, Err(_)) => kind.to_owned(),
    }
}

/// The text at a dotted path, which may not be empty.
pub fn required<'a>(object: &'a Value, path: &str) -> Result<&'a str> {
    let field = path.split('.').fold(object, |parent, name| &parent[name]);
    field.as_str().filter(|text| !text.is_empty()).with_context(|| format!("`{path}` is missing or not text"))
}

pub(crate) fn name(object: &Value) -> Result<&str> {
    required(object, "metadata.name")
}

pub(crate) fn namespace(object: &Value) -> Option<&str> {
    required(object, "metadata.namespace").ok()
}
