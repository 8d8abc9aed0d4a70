//! Converting an object that lacks fields which its type requires.
//!
//! It is converted twice, with other stand-ins for those fields each time. What differs between the two results has
//! been worked out from a missing field, and so is missing too.

use serde_json::{Map, Value, json};

use crate::json::{decode, encode};
use crate::{Result, ResultExt};

/// None if the object lacks nothing.
pub(super) fn convert(
    json: &[u8],
    schema: &Value,
    convert: &dyn Fn(&[u8]) -> Result<Vec<u8>>,
) -> Option<Result<Vec<u8>>> {
    let object: Value = decode(json).ok()?;
    let [with_zeros, with_others] = [StandIn::Zero, StandIn::Other].map(|stand_in| {
        let mut filled = object.clone();
        if let Some(fields) = filled.as_object_mut() {
            fields.entry("metadata").or_insert(json!({}));
        }
        fill(&mut filled, schema, stand_in);
        filled
    });
    if with_zeros == object {
        return None;
    }
    let convert = |filled: &Value| -> Result<Value> { Ok(decode(&convert(&encode(filled)?)?)?) };
    let both = || -> Result<Vec<u8>> {
        let mut result = convert(&with_zeros)?;
        keep_what_is_given(&mut result, &convert(&with_others)?, &object, &object);
        Ok(encode(&result)?)
    };
    Some(both().context("with stand-ins for the required fields that it lacks"))
}

#[derive(Clone, Copy, PartialEq)]
enum StandIn {
    Zero,
    Other,
}

fn fill(value: &mut Value, schema: &Value, stand_in: StandIn) {
    match value {
        Value::Object(fields) => {
            for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                fields.entry(name).or_insert_with(|| stand_in.of(&schema["properties"][name]));
            }
            for (name, field) in fields {
                fill(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]), stand_in);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, &schema["items"], stand_in)),
        _ => {}
    }
}

impl StandIn {
    fn of(self, schema: &Value) -> Value {
        let pick = |zero: Value, other: Value| if self == Self::Zero { zero } else { other };
        if let Some([first, rest @ ..]) = schema["enum"].as_array().map(Vec::as_slice) {
            return pick(first.clone(), rest.iter().rfind(|it| !it.is_null()).unwrap_or(first).clone());
        }
        let least = schema["minimum"].as_f64().unwrap_or(0.0).max(0.0).ceil() as u64;
        match schema["type"].as_str() {
            Some("object") => json!({}),
            Some("array") => json!([]),
            Some("boolean") => pick(json!(false), json!(true)),
            Some("integer" | "number") => pick(json!(least), json!(least.saturating_add(1))),
            _ if schema["format"] == "date-time" => pick(json!("2000-01-01T00:00:00Z"), json!("2001-02-03T04:05:06Z")),
            _ => pick(json!(""), json!("0000")),
        }
    }
}

/// Removes from `result` what the original `object` has not given. `given` is the part of that at the same path.
fn keep_what_is_given(result: &mut Value, other: &Value, given: &Value, object: &Value) {
    match result {
        Value::Object(fields) => fields.retain(|name, field| {
            let is_nested = field.is_object() || field.is_array();
            keep_what_is_given(field, &other[name], &given[name], object);
            let is_from_stand_in = !is_nested && *field != other[name];
            // An empty string splits into empty strings, as does any other stand-in in part.
            let is_made_up = is_empty(field) && given.get(name).is_none() && (is_nested || !has(object, field));
            !is_from_stand_in && !is_made_up
        }),
        Value::Array(items) => {
            (0..).zip(items).for_each(|(at, item)| keep_what_is_given(item, &other[at], &given[at], object));
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    *value == ""
        || *value == 0
        || *value == false
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

fn has(tree: &Value, leaf: &Value) -> bool {
    match tree {
        Value::Object(fields) => fields.values().any(|field| has(field, leaf)),
        Value::Array(items) => items.iter().any(|item| has(item, leaf)),
        _ => tree == leaf,
    }
}
