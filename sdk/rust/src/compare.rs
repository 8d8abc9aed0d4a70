//! Comparing the wanted form of an object with the stored one.

use serde_json::{Map, Value};

/// The JSON merge patch that turns `before` into `after`, if they differ. Null counts as absent.
pub(crate) fn merge_patch(before: &Value, after: &Value) -> Option<Value> {
    match (before, after) {
        _ if before == after => None,
        (Value::Object(before), Value::Object(after)) => {
            let changed = after.iter().filter_map(|(field, new)| {
                Some((field.clone(), merge_patch(before.get(field).unwrap_or(&Value::Null), new)?))
            });
            let removed = before.iter().filter(|(field, _)| !after.contains_key(*field));
            let removed = removed.filter_map(|(field, old)| Some((field.clone(), removal(field, old)?)));
            let patch: Map<_, _> = changed.chain(removed).collect();
            (!patch.is_empty()).then(|| patch.into())
        }
        _ => Some(after.clone()),
    }
}

fn removal(field: &str, old: &Value) -> Option<Value> {
    match (field, old) {
        (_, Value::Null) => None,
        // A watch of named fields shows only some entries of these maps, and the unseen ones must stay.
        ("labels" | "annotations", Value::Object(_)) => merge_patch(old, &Map::new().into()),
        _ => Some(Value::Null),
    }
}

/// Whether `stored` has all that `wanted` sets. The server adds defaults, and drops what is empty.
pub(crate) fn contains(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (Value::Object(stored), Value::Object(wanted)) => {
            wanted.iter().all(|(field, wanted)| contains(stored.get(field).unwrap_or(&Value::Null), wanted))
        }
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len() && stored.iter().zip(wanted).all(|(stored, wanted)| contains(stored, wanted))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => stored == wanted,
    }
}

/// Removes the fields that an `Option` left as null.
pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_has_only_what_changed() {
        let before = json!({"a": {"kept": 1, "gone": 2, "list": [1]}, "unset": null});
        let after = json!({"a": {"kept": 1, "new": 3, "list": [1, 2]}});
        assert_eq!(merge_patch(&before, &after), Some(json!({"a": {"gone": null, "new": 3, "list": [1, 2]}})));
        assert_eq!(merge_patch(&json!({"unset": null}), &json!({"other": null})), None);
    }

    #[test]
    fn removing_the_last_known_label_leaves_unseen_ones() {
        let patch = merge_patch(&json!({"metadata": {"labels": {"ours": "x"}}}), &json!({"metadata": {}}));
        assert_eq!(patch, Some(json!({"metadata": {"labels": {"ours": null}}})));
    }

    #[test]
    fn defaults_are_no_difference_but_another_value_or_item_is() {
        let stored = json!({"ports": [{"port": 80, "protocol": "TCP"}], "type": "ClusterIP"});
        assert!(contains(&stored, &json!({"ports": [{"port": 80}], "externalIPs": []})));
        assert!(!contains(&stored, &json!({"ports": [{"port": 81}]})));
        assert!(!contains(&stored, &json!({"ports": []})));
    }
}
