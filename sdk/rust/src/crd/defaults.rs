//! Which defaults go into a CRD.
//!
//! The API server refuses a CRD with a default that its own schema refuses, such as the 0 of `#[serde(default)]` beside
//! a minimum of 1. Such a default is left out. The plugin still gets it, from serde.

use serde_json::Value;

use super::node::{PRESERVE, list, take};

pub(super) fn keep_if_valid(node: &mut Value) {
    let Some(mut default) = take(node, "default") else { return };
    drop_null_fields(&mut default);
    if !default.is_null() && is_valid(&default, node) {
        node["default"] = default;
    }
}

fn drop_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_null_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_fields),
        _ => {}
    }
}

/// Variants, rules and the patterns of text that is not empty are taken on trust.
fn is_valid(value: &Value, node: &Value) -> bool {
    let is_within = |size: f64, least: &str, most: &str| {
        node[least].as_f64().is_none_or(|least| size >= least) && node[most].as_f64().is_none_or(|most| size <= most)
    };
    let is_of = |type_: &str| node.get("type").is_none_or(|given| given == type_);
    if node.get("enum").is_some() && !list(node, "enum").contains(value) {
        return false;
    }
    match value {
        Value::Null => node["nullable"] == true,
        Value::Bool(_) => is_of("boolean"),
        Value::Number(number) => {
            let is_excluded = |flag: &str, bound: &str| node[flag] == true && node[bound].as_f64() == number.as_f64();
            (is_of("number") || is_of("integer"))
                && is_within(number.as_f64().unwrap_or_default(), "minimum", "maximum")
                && !is_excluded("exclusiveMinimum", "minimum")
                && !is_excluded("exclusiveMaximum", "maximum")
        }
        Value::String(text) => {
            let has_form = node.get("pattern").is_some() || node.get("format").is_some();
            is_of("string")
                && is_within(text.chars().count() as f64, "minLength", "maxLength")
                && !(text.is_empty() && has_form)
        }
        Value::Array(items) => {
            is_of("array")
                && is_within(items.len() as f64, "minItems", "maxItems")
                && node.get("items").is_none_or(|each| items.iter().all(|item| is_valid(item, each)))
        }
        Value::Object(fields) => {
            let is_valid_field = |(name, field): (&String, &Value)| {
                let schema = node["properties"].get(name).or(node.get("additionalProperties"));
                schema.map_or(node[PRESERVE] == true, |schema| is_valid(field, schema))
            };
            is_of("object")
                && is_within(fields.len() as f64, "minProperties", "maxProperties")
                && list(node, "required").iter().filter_map(Value::as_str).all(|name| fields.contains_key(name))
                && fields.iter().all(is_valid_field)
        }
    }
}
