//! The patch that turns one object into another.

use serde_json::{Map, Value, json};

#[derive(Debug, PartialEq)]
pub enum Patch {
    /// RFC 7386. It needs no knowledge of the fields that it leaves alone.
    Merge(Value),
    /// RFC 6902, for a list with a null in it, which the API server would drop from a merge patch. It is right only
    /// if it was made from the whole stored object.
    Json(Vec<Value>),
}

impl Patch {
    /// None if the two do not differ. Outside lists, null counts as absent.
    pub fn between(stored: &Value, wanted: &Value) -> Option<Self> {
        let patch = merge_patch(stored, wanted)?;
        if !has_null_in_list(&patch) {
            return Some(Self::Merge(patch));
        }
        let mut operations = Vec::new();
        add_operations(&mut operations, "", stored, &patch);
        Some(Self::Json(operations))
    }
}

fn merge_patch(stored: &Value, wanted: &Value) -> Option<Value> {
    match (stored, wanted) {
        _ if stored == wanted => None,
        (Value::Object(old), Value::Object(new)) => {
            let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
            let patch: Map<_, _> =
                keys.filter_map(|key| Some((key.clone(), merge_patch(&stored[key], &wanted[key])?))).collect();
            (!patch.is_empty()).then(|| patch.into())
        }
        _ => Some(wanted.clone()),
    }
}

fn has_null_in_list(patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.values().any(has_null_in_list),
        Value::Array(items) => items.iter().any(has_null),
        _ => false,
    }
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        _ => value.is_null(),
    }
}

fn add_operations(operations: &mut Vec<Value>, path: &str, stored: &Value, patch: &Value) {
    match patch {
        Value::Object(fields) if stored.is_object() => {
            for (key, patch) in fields {
                let path = [path, &pointer(std::slice::from_ref(key))].concat();
                add_operations(operations, &path, &stored[key], patch);
            }
        }
        Value::Null => operations.push(json!({"op": "remove", "path": path})),
        value => operations.push(json!({"op": "add", "path": path, "value": value})),
    }
}

/// The JSON pointer of a path.
pub(super) fn pointer(path: &[String]) -> String {
    path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_has_only_what_changed() {
        let stored = json!({"a": {"kept": 1, "gone": 2, "list": [1]}, "unset": null});
        let wanted = json!({"a": {"kept": 1, "new": 3, "list": [1, 2]}});
        let patch = json!({"a": {"gone": null, "new": 3, "list": [1, 2]}});
        assert_eq!(Patch::between(&stored, &wanted), Some(Patch::Merge(patch)));
        assert_eq!(Patch::between(&json!({"unset": null}), &json!({"other": null})), None);
    }

    #[test]
    fn a_list_with_a_null_goes_as_a_json_patch() {
        let stored = json!({"spec": {"a/b": [{"n": 1, "none": null}], "gone": 1, "kept": 1}});
        let wanted = json!({"spec": {"a/b": [{"n": 2, "none": null}], "kept": 1}});
        let operations = vec![
            json!({"op": "add", "path": "/spec/a~1b", "value": [{"n": 2, "none": null}]}),
            json!({"op": "remove", "path": "/spec/gone"}),
        ];
        assert_eq!(Patch::between(&stored, &wanted), Some(Patch::Json(operations)));
    }
}
