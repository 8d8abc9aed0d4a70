//! The annotation that tells which fields an apply had, so that dropping one is seen as a change.
//!
//! It says nothing of their values. The digest is in its name, so each of an object's managers has its own, which the
//! server removes when that manager applies another.

use serde_json::Value;

const PREFIX: &str = "applied.bulkhead.dev/";

pub(crate) fn mark_layout(object: &mut Value) {
    let mut annotations = object["metadata"]["annotations"].as_object_mut().map(std::mem::take).unwrap_or_default();
    // One that was copied from a stored object would lead to a further one with each apply.
    annotations.retain(|name, _| !name.starts_with(PREFIX));
    object["metadata"]["annotations"] = annotations.into();
    // Any crate of a plugin's can make serde_json keep the order of insertion.
    object.sort_all_objects();
    let name = format!("{PREFIX}{:016x}", digest(0xcbf2_9ce4_8422_2325, object));
    object["metadata"]["annotations"][name] = "".into();
}

/// It is stored, so it must never change: 64-bit FNV-1a.
fn digest(hash: u64, value: &Value) -> u64 {
    fn feed(hash: u64, bytes: &[u8]) -> u64 {
        bytes.iter().fold(hash, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
    }
    let hash = match value {
        Value::Object(fields) => {
            fields.iter().fold(feed(hash, b"{"), |hash, (field, value)| digest(feed(hash, field.as_bytes()), value))
        }
        Value::Array(items) => items.iter().fold(feed(hash, b"["), digest),
        _ => hash,
    };
    feed(hash, b";")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn marked(mut object: Value) -> Value {
        mark_layout(&mut object);
        object
    }

    #[test]
    fn the_mark_follows_fields_and_not_values() {
        let mark = |data| marked(json!({ "data": data }))["metadata"].take();
        assert_eq!(mark(json!({"a": "1", "b": "2"})), mark(json!({"b": "3", "a": "4"})));
        assert_ne!(mark(json!({"a": "1", "b": "2"})), mark(json!({"a": "1"})));
    }

    #[test]
    fn a_copy_of_a_marked_object_gets_the_same_mark_and_no_other() {
        let once = marked(json!({"metadata": {"name": "a"}, "data": {"k": "v"}}));
        assert_eq!(marked(once.clone()), once);
    }

    #[test]
    fn the_mark_is_the_one_that_clusters_have_stored() {
        let object = marked(json!({"spec": {"ports": [{"port": 80}]}, "metadata": {"name": "a"}}));
        assert_eq!(object["metadata"]["annotations"], json!({"applied.bulkhead.dev/b9ca520d0c5d1af5": ""}));
    }
}
