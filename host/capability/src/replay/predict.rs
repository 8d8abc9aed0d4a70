//! What the API server would make of a write that was never sent. It knows no defaults, validation or admission.

use serde_json::{Map, Value, json};

use super::call::ReplayedCall;

/// What the server sets in `metadata`.
const ASSIGNED: [&str; 5] = ["name", "uid", "resourceVersion", "generation", "creationTimestamp"];

/// The object after a write, or null after a delete. None if that cannot be told.
///
/// `before` is the object as the plugin last saw it. `recorded` is the reply to the write that this one takes the place
/// of; its versions and UID let later calls equal their recorded selves.
pub(super) fn object_after(
    write: &ReplayedCall,
    before: Option<Value>,
    recorded: Option<Value>,
    time: jiff::Timestamp,
) -> Option<Value> {
    let arguments = &write.arguments;
    let body = &arguments["body"];
    // These are answered with something other than the object.
    if write.subresource().is_some_and(|name| name != "status") || write.subject.kind.ends_with("Review") {
        return None;
    }
    let base = before.or_else(|| recorded.clone());
    let mut object = match arguments["method"].as_str().unwrap_or("apply") {
        "delete" => return Some(Value::Null),
        "create" | "update" => body.clone(),
        "apply" => merged(base.clone().unwrap_or_default(), body),
        "json-patch" => body.as_array()?.iter().try_fold(base.clone()?, patched)?,
        "strategic-patch" if has_list(body) => return None,
        _ => merged(base.clone()?, body),
    };

    let fields = object.as_object_mut()?;
    fields.insert("apiVersion".into(), arguments["options"]["apiVersion"].clone());
    fields.insert("kind".into(), write.subject.kind.as_str().into());
    let metadata = fields.entry("metadata").or_insert(json!({})).as_object_mut()?;
    let (namespace, name) = write.subject.key.split_once('/').unwrap_or(("", &write.subject.key));
    if !namespace.is_empty() {
        metadata.insert("namespace".into(), namespace.into());
    }
    let is_generated = !metadata.contains_key("name") && metadata.contains_key("generateName");
    let made_up = json!({
        "name": if is_generated { format!("{name}xxxxx") } else { name.into() },
        "uid": "00000000-0000-0000-0000-000000000000",
        "resourceVersion": "1",
        "creationTimestamp": format!("{time:.0}"),
    });
    let assigned = recorded.or(base).map_or(made_up, |known| known["metadata"].clone());
    metadata.extend(ASSIGNED.iter().filter_map(|field| Some((field.to_string(), assigned.get(field)?.clone()))));
    Some(object)
}

/// RFC 7386.
fn merged(target: Value, patch: &Value) -> Value {
    let Value::Object(changes) = patch else { return patch.clone() };
    let mut fields = if let Value::Object(fields) = target { fields } else { Map::new() };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        if !change.is_null() {
            fields.insert(name.clone(), merged(old, change));
        }
    }
    Value::Object(fields)
}

/// One operation of RFC 6902. None if it does not apply.
fn patched(mut object: Value, operation: &Value) -> Option<Value> {
    let path = operation["path"].as_str()?;
    let from = || operation["from"].as_str();
    let value = match operation["op"].as_str()? {
        "test" => return (object.pointer(path) == Some(&operation["value"])).then_some(object),
        "remove" => return take(&mut object, path).map(|_| object),
        "add" => operation["value"].clone(),
        "replace" => take(&mut object, path).map(|_| operation["value"].clone())?,
        "copy" => object.pointer(from()?)?.clone(),
        "move" => take(&mut object, from()?)?,
        _ => return None,
    };
    match parent(&mut object, path)? {
        (Value::Object(fields), key) => drop(fields.insert(key, value)),
        (Value::Array(items), key) if key == "-" => items.push(value),
        (Value::Array(items), key) => items.insert(key.parse().ok().filter(|at| *at <= items.len())?, value),
        _ => return None,
    }
    Some(object)
}

fn take(object: &mut Value, path: &str) -> Option<Value> {
    match parent(object, path)? {
        (Value::Object(fields), key) => fields.remove(&key),
        (Value::Array(items), key) => Some(items.remove(key.parse().ok().filter(|at| *at < items.len())?)),
        _ => None,
    }
}

fn parent<'a>(object: &'a mut Value, path: &str) -> Option<(&'a mut Value, String)> {
    let (parent, key) = path.rsplit_once('/')?;
    Some((object.pointer_mut(parent)?, key.replace("~1", "/").replace("~0", "~")))
}

/// How a strategic patch merges a list depends on the kind's schema.
fn has_list(patch: &Value) -> bool {
    patch.is_array() || patch.as_object().is_some_and(|fields| fields.values().any(has_list))
}
