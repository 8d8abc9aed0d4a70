//! Small operations on one node of a schema, which is a JSON object.

use serde_json::{Value, json};

use crate::Error;

pub(super) const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
pub(super) const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub(super) const RULES: &str = "x-kubernetes-validations";

/// The keywords that limit a value and say nothing of its structure, so that they may stand within `anyOf` or `not`.
pub(super) const LIMITS: [&str; 15] = [
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "pattern",
    "required",
];
pub(super) const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "not", "oneOf"];

/// Where in the object a node is.
#[derive(Default)]
pub(super) struct Place {
    path: String,
    /// Within a list or a map.
    pub is_repeated: bool,
}

impl Place {
    pub fn field(&self, name: &str) -> Self {
        Self { path: format!("{}.{name}", self.path), is_repeated: self.is_repeated }
    }

    /// Each item of a list, or each value of a map.
    pub fn each(&self) -> Self {
        Self { path: format!("{}[*]", self.path), is_repeated: true }
    }

    pub fn cannot_describe(&self, what: &str) -> Error {
        let subject = self.path.strip_prefix('.').unwrap_or("the object");
        let advice = r#"Change its type, or let it hold anything with #[schemars(with = "serde_json::Value")]"#;
        Error::msg(format!("{subject} {what}, which a CRD cannot describe. {advice}"))
    }
}

/// Admits and keeps any value.
pub(super) fn anything() -> Value {
    json!({PRESERVE: true, "nullable": true})
}

pub(super) fn take(node: &mut Value, keyword: &str) -> Option<Value> {
    node.as_object_mut()?.remove(keyword)
}

pub(super) fn push(node: &mut Value, keyword: &str, item: Value) {
    match &mut node[keyword] {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

/// Adds a limit, beside one of the same keyword if need be.
pub(super) fn limit(node: &mut Value, keyword: &str, value: Value) {
    match node.get(keyword) {
        Some(_) => push(node, "allOf", json!({keyword: value})),
        None => node[keyword] = value,
    }
}

pub(super) fn list<'a>(node: &'a Value, keyword: &str) -> &'a [Value] {
    node[keyword].as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn keywords(node: &Value) -> impl Iterator<Item = (&str, &Value)> {
    node.as_object().into_iter().flatten().map(|(keyword, value)| (keyword.as_str(), value))
}

pub(super) fn fields(node: &Value) -> impl Iterator<Item = (&String, &Value)> {
    node["properties"].as_object().into_iter().flatten()
}

pub(super) fn requires(node: &Value, field: &str) -> bool {
    list(node, "required").iter().any(|required| required == field)
}

/// The nodes of its fields, its items and its map's values.
pub(super) fn children(node: &mut Value) -> impl Iterator<Item = &mut Value> {
    node.as_object_mut().into_iter().flatten().flat_map(|(keyword, value)| match keyword.as_str() {
        "properties" => value.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).collect(),
        "items" | "additionalProperties" if value.is_object() => vec![value],
        _ => Vec::new(),
    })
}
