//! From the JSON Schema of a Rust type to the structural schema that Kubernetes demands.
//!
//! In a structural schema each node has one type, and lists all fields that it may have. The API server drops the
//! fields that are not listed, and the nulls that are not `nullable`, before it validates an object.
//!
//! kube has such a rewriting too, but panics on enums whose variants share a field, as all with a tag do.

use serde_json::{Map, Value, json};

use super::node::{INT_OR_STRING, JUNCTORS, LIMITS, PRESERVE, Place, RULES};
use super::node::{anything, children, fields, keywords, list, push, requires, take};
use super::{defaults, union};
use crate::{Error, Result};

/// Copied as they are, beside the limits.
const KEPT: [&str; 11] = [
    "default",
    "description",
    "nullable",
    "type",
    "x-kubernetes-embedded-resource",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-list-type",
    "x-kubernetes-map-type",
    INT_OR_STRING,
    PRESERVE,
    RULES,
];
/// Dropping one of these would let in values that the type refuses.
const UNSUPPORTED: [&str; 6] =
    ["contains", "dependencies", "dependentRequired", "dependentSchemas", "if", "propertyNames"];

/// The schema of a whole object.
pub(super) fn of_object(mut raw: Value) -> Result<Value> {
    if raw["type"] != "object" {
        return Err(Error::msg("its type must be a struct"));
    }
    raw["properties"]["apiVersion"] = json!({"type": "string"});
    raw["properties"]["kind"] = json!({"type": "string"});
    raw["properties"]["metadata"] = json!({"type": "object", "additionalProperties": false});
    if let Some(Value::Array(required)) = raw.get_mut("required") {
        required.retain(|field| field != "metadata");
    }
    if requires(&raw, "status") {
        return Err(Error::msg("a new object has no status: make that field an Option, or add #[serde(default)]"));
    }
    let mut root = convert(raw, &Place::default())?;
    if root["properties"].get("status").is_some() && JUNCTORS.iter().any(|junctor| root.get(junctor).is_some()) {
        return Err(Error::msg("a CRD cannot have a flattened enum beside status: move it into spec"));
    }
    finish(&mut root);
    Ok(root)
}

/// Until `finish`, a struct that denies unknown fields keeps its `additionalProperties: false`.
fn convert(raw: Value, place: &Place) -> Result<Value> {
    let mut raw = match raw {
        Value::Object(_) => raw,
        Value::Bool(false) => return Ok(json!({PRESERVE: true, "not": {}})),
        _ => return Ok(anything()),
    };
    // With subschemas inlined, only a recursive one is still a reference.
    if raw.get("$ref").is_some() {
        return Err(place.cannot_describe("has a type that contains itself"));
    }
    if let Some(Value::Array(parts)) = take(&mut raw, "allOf") {
        let (limits, structures): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_only_limits);
        if !structures.is_empty() {
            let mut merged = structures.into_iter().fold(raw, intersect);
            limits.into_iter().for_each(|part| push(&mut merged, "allOf", part));
            return convert(merged, place);
        }
        limits.into_iter().for_each(|part| push(&mut raw, "allOf", part));
    }
    for junctor in ["oneOf", "anyOf"] {
        if let Some(Value::Array(variants)) = take(&mut raw, junctor) {
            return convert_variants(raw, junctor, variants, place);
        }
    }
    if let Value::Array(types) = &raw["type"] {
        let variants = types.iter().map(|type_| json!({"type": type_})).collect();
        return convert_variants(raw, "anyOf", variants, place);
    }
    convert_single(raw, place)
}

/// Each variant is converted together with what `shared` says of all of them.
fn convert_variants(mut shared: Value, junctor: &str, variants: Vec<Value>, place: &Place) -> Result<Value> {
    let annotations = ["description", "default"].map(|keyword| (keyword, take(&mut shared, keyword)));
    let (nulls, variants): (Vec<_>, Vec<_>) = variants.into_iter().partition(|variant| variant["type"] == "null");
    let has_several = variants.len() > 1;
    let mut converted = Vec::new();
    for variant in variants {
        let mut variant = convert(intersect(shared.clone(), variant), place)?;
        if has_several {
            describe_by_field(&mut variant);
        }
        converted.push(variant);
    }
    let mut node = match converted.len() {
        0 => convert(false.into(), place)?,
        1 => converted.remove(0),
        _ => union::of(junctor, &converted, place)?,
    };
    if !nulls.is_empty() {
        node["nullable"] = true.into();
    }
    for (keyword, value) in annotations {
        value.into_iter().for_each(|value| node[keyword] = value);
    }
    Ok(node)
}

/// A variant has no node of its own to bear its description. If it is one field, that can.
fn describe_by_field(variant: &mut Value) {
    if let Some(description) = take(variant, "description")
        && let Some(Value::Object(fields)) = variant.get_mut("properties")
        && fields.len() == 1
    {
        let holds_data = |field: &&mut Value| field.get("enum").is_none();
        fields.values_mut().filter(holds_data).for_each(|field| field["description"] = description.clone());
    }
}

/// A schema of the values that meet both. Of two limits of one keyword, the second is taken to be the narrower.
fn intersect(mut first: Value, second: Value) -> Value {
    let Value::Object(second) = second else { return if second == false { second } else { first } };
    if !first.is_object() {
        return if first == false { first } else { second.into() };
    }
    for (keyword, value) in second {
        first[&keyword] = match (keyword.as_str(), take(&mut first, &keyword), value) {
            ("properties", Some(mut all), Value::Object(more)) => {
                for (name, field) in more {
                    all[&name] = intersect(all[&name].take(), field);
                }
                all
            }
            ("required" | "allOf" | RULES, Some(Value::Array(mut all)), Value::Array(mut more)) => {
                more.retain(|item| !all.contains(item));
                all.append(&mut more);
                all.into()
            }
            ("oneOf" | "anyOf", Some(Value::Array(variants)), more) => {
                variants.into_iter().map(|variant| intersect(variant, json!({&keyword: more}))).collect()
            }
            (_, _, value) => value,
        };
    }
    first
}

fn is_only_limits(raw: &Value) -> bool {
    raw.is_object() && keywords(raw).all(|(keyword, _)| LIMITS.contains(&keyword))
}

fn convert_single(mut raw: Value, place: &Place) -> Result<Value> {
    if let Some(keyword) = UNSUPPORTED.iter().find(|keyword| raw.get(keyword).is_some()) {
        return Err(place.cannot_describe(&format!("uses {keyword:?}")));
    }
    let mut node = limits(&raw);
    for (keyword, value) in keywords(&raw).filter(|(keyword, _)| KEPT.contains(keyword) || *keyword == "allOf") {
        node[keyword] = value.clone();
    }
    if let Some(excluded) = raw.get("not") {
        if keywords(excluded).any(|(keyword, _)| !LIMITS.contains(&keyword) && keyword != "const") {
            return Err(place.cannot_describe(r#"uses "not" on a structure"#));
        }
        node["not"] = limits(excluded);
    }
    if raw.get("type").is_some() {
        take(&mut node, INT_OR_STRING);
    }
    match raw["type"].as_str() {
        Some("object") => convert_object(&mut raw, &mut node, place)?,
        Some("array") => convert_array(&mut raw, &mut node, place)?,
        Some("integer") => bound_integer(&mut node),
        Some("string") if raw["format"] == "ip" => {
            take(&mut node, "format");
            node["anyOf"] = json!([{"format": "ipv4"}, {"format": "ipv6"}]);
        }
        Some("null") => return Ok(json!({PRESERVE: true, "nullable": true, "not": {}})),
        None if node[INT_OR_STRING] != true => node = intersect(node, anything()),
        _ => {}
    }
    Ok(node)
}

/// The limits of a schema, as OpenAPI 3.0 spells them.
fn limits(raw: &Value) -> Value {
    let copied = keywords(raw).filter(|(keyword, _)| LIMITS.contains(keyword));
    let mut node: Value = copied.map(|(keyword, value)| (keyword, value.clone())).collect();
    if let Some(value) = raw.get("const") {
        node["enum"] = json!([value]);
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if raw[exclusive].is_number() {
            node[bound] = raw[exclusive].clone();
            node[exclusive] = true.into();
        }
    }
    node
}

/// schemars gives bounds only to integers of up to 16 bits. A `usize` has 32 in a plugin.
fn bound_integer(node: &mut Value) {
    let range = match node["format"].as_str() {
        Some("int32" | "int") => Some((i64::from(i32::MIN), i64::from(i32::MAX))),
        Some("uint32" | "uint") => Some((0, i64::from(u32::MAX))),
        _ => None,
    };
    if let Some((least, most)) = range {
        if node["minimum"].as_f64().is_none_or(|given| given < least as f64) {
            node["minimum"] = least.into();
        }
        if node["maximum"].as_f64().is_none_or(|given| given > most as f64) {
            node["maximum"] = most.into();
        }
    }
    // The API server warns of any other format.
    if node["format"] != "int32" && node["format"] != "int64" {
        take(node, "format");
    }
}

fn convert_array(raw: &mut Value, node: &mut Value, place: &Place) -> Result<()> {
    let mut positions = list(raw, "prefixItems").to_vec();
    match take(raw, "items") {
        Some(Value::Array(tuple)) => positions.extend(tuple),
        each => positions.extend(each),
    }
    let positions = positions.into_iter().map(|item| convert(item, &place.each())).collect::<Result<Vec<_>>>()?;
    if positions.windows(2).any(|pair| !is_same_schema(&pair[0], &pair[1])) {
        return Err(place.cannot_describe("is a tuple of different types"));
    }
    let items = positions.into_iter().next().unwrap_or_else(anything);
    let is_scalar = items["type"].as_str().is_some_and(|type_| type_ != "object" && type_ != "array");
    let is_set = raw["uniqueItems"] == true && is_scalar && items["nullable"] != true;
    if is_set && node.get("x-kubernetes-list-type").is_none() {
        node["x-kubernetes-list-type"] = "set".into();
    }
    node["items"] = items;
    Ok(())
}

fn convert_object(raw: &mut Value, node: &mut Value, place: &Place) -> Result<()> {
    if let Some(Value::Object(properties)) = take(raw, "properties") {
        for (name, field) in properties {
            // The API server drops a null that it may not keep, and for an Option absent is the same as null.
            let needs_null = requires(raw, &name) || field["nullable"] == true || !field["default"].is_null();
            let mut field = convert(field, &place.field(&name))?;
            if !needs_null {
                take(&mut field, "nullable");
            }
            node["properties"][name] = field;
        }
    }
    let others = take(raw, "unevaluatedProperties").or_else(|| take(raw, "additionalProperties"));
    // A map whose keys are numbers has a pattern for them.
    let patterns = raw["patternProperties"].as_object().cloned().unwrap_or_default();
    let has_only_patterns = others == Some(false.into()) && !patterns.is_empty();
    let others = patterns.values().next().cloned().or(others);
    let has_fields = node.get("properties").is_some();
    match others {
        None if has_fields => {}
        Some(Value::Bool(false)) => node["additionalProperties"] = false.into(),
        None | Some(Value::Bool(true)) => node[PRESERVE] = true.into(),
        Some(values) => {
            let values = convert(values, &place.each())?;
            if is_same_schema(&values, &anything()) {
                node[PRESERVE] = true.into();
            } else if fields(node).all(|(_, field)| is_same_schema(field, &values)) {
                // A node has either named fields or a map's values.
                take(node, "properties");
                // The API server would refuse the rule within a list or a map, for its cost.
                if has_only_patterns && !has_fields && !place.is_repeated && has_cel_type(&values) {
                    push(node, RULES, rule_on_keys(&patterns));
                }
                node["additionalProperties"] = values;
            } else {
                return Err(place.cannot_describe("has a flattened map beside fields of other types"));
            }
        }
    }
    Ok(())
}

fn rule_on_keys(patterns: &Map<String, Value>) -> Value {
    let pattern = patterns.keys().map(String::as_str).collect::<Vec<_>>().join("|");
    let rule = format!("self.all(key, key.matches({}))", json!(pattern));
    json!({"rule": rule, "message": format!("each key must match {pattern}")})
}

/// A rule cannot be about a map or a list of values that have no type.
fn has_cel_type(node: &Value) -> bool {
    match node.get("items").or(node.get("additionalProperties")).filter(|each| each.is_object()) {
        Some(each) => node.get("type").is_some() && has_cel_type(each),
        None => node.get("type").is_some() || node[INT_OR_STRING] == true,
    }
}

fn is_same_schema(one: &Value, other: &Value) -> bool {
    let matters = |(keyword, _): &(&str, &Value)| !["description", "nullable"].contains(keyword);
    keywords(one).filter(matters).count() == keywords(other).filter(matters).count()
        && keywords(one).filter(matters).all(|(keyword, value)| other[keyword] == *value)
}

fn finish(node: &mut Value) {
    children(node).for_each(finish);
    if node["additionalProperties"] == false {
        take(node, "additionalProperties");
    }
    defaults::keep_if_valid(node);
    // The API server holds a null against `enum`, which it never meets, but not against `allOf`.
    if node["nullable"] == true
        && let Some(values) = take(node, "enum")
    {
        push(node, "allOf", json!({"enum": values}));
    }
}
