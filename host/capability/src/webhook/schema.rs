//! Compares the schemas of two CRDs.

use serde_json::Value;

/// Adds to `found` the fields below `path` that an object of the schema `own` would lose under the schema `installed`.
pub fn dropped_fields(own: &Value, installed: &Value, path: &str, found: &mut Vec<String>) {
    let keeps_unknown = installed["x-kubernetes-preserve-unknown-fields"] == true;
    let is_whole_object = path.is_empty() || installed["x-kubernetes-embedded-resource"] == true;
    let mut compare = |own: &Value, theirs: Option<&Value>, path: String| match theirs {
        Some(theirs) => dropped_fields(own, theirs, &path, found),
        None if keeps_unknown => {}
        None => found.push(path),
    };
    let of_any_key = installed.get("additionalProperties");
    for (key, field) in own["properties"].as_object().into_iter().flatten() {
        if !(is_whole_object && ["apiVersion", "kind", "metadata"].contains(&key.as_str())) {
            compare(field, installed["properties"].get(key).or(of_any_key), format!("{path}.{key}"));
        }
    }
    if let Some(values) = own.get("additionalProperties") {
        compare(values, of_any_key, format!("{path}.*"));
    }
    if let Some(items) = own.get("items") {
        compare(items, installed.get("items"), format!("{path}[]"));
    }
    if own["x-kubernetes-preserve-unknown-fields"] == true && !keeps_unknown && of_any_key.is_none() {
        found.push(format!("{path}.*"));
    }
}
