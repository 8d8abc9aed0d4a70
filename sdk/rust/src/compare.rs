//! Comparing the wanted form of an object with the stored one.

use serde_json::Value;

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
    fn defaults_are_no_difference_but_another_value_or_item_is() {
        let stored = json!({"ports": [{"port": 80, "protocol": "TCP"}], "type": "ClusterIP"});
        assert!(contains(&stored, &json!({"ports": [{"port": 80}], "externalIPs": []})));
        assert!(!contains(&stored, &json!({"ports": [{"port": 81}]})));
        assert!(!contains(&stored, &json!({"ports": []})));
    }
}
