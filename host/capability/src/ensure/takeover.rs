//! Makes the plugin the only manager of its fields.
//!
//! An apply that sets the value that is already there shares the field with its earlier writer, and the server removes a
//! field only when its last manager drops it.

use bulkhead_runtime::cluster::Mark;
use serde_json::{Map, Value};

use super::existing::{Entry, Existing};
use super::tree::TreeSize;

/// What the entries take as trees, with one copy for the patch.
pub(super) fn bytes_to_reserve(existing: &Existing) -> usize {
    2 * existing.managed_fields.iter().map(|entry| TreeSize::of(&entry.json).bytes).sum::<usize>()
}

/// The object's `managedFields` with ours taken out of the others' entries, if that changes any.
///
/// Another apply that comes later shares a field on purpose, and so does another `ensure` at any time.
pub(super) fn without_shared_fields(existing: &Existing, mark: Mark) -> Option<Vec<Value>> {
    let is_taking_over = mark.fields == 0;
    let gives_way =
        |entry: &Entry| !entry.is_of_status && (!entry.is_apply || is_taking_over && !entry.applied(Mark::PREFIX));
    let annotation = Mark::annotation(mark.id);
    let has_string_data = |entry: &Entry| entry.json.contains("\"f:stringData\"") && !entry.applied(&annotation);
    if !existing.managed_fields.iter().any(|entry| gives_way(entry) || has_string_data(entry)) {
        return None;
    }
    let ours = existing.managed_fields.iter().find(|entry| entry.applied(&annotation))?;
    let ours: Value = serde_json::from_str(&ours.json).ok()?;
    let ours = ours.get("fieldsV1")?.as_object()?;
    // Their claim to a Secret's key as `stringData` has to go too, or the mark would never be intact.
    let as_string_data = ours.get("f:data").map(|keys| ("f:stringData".to_owned(), keys.clone())).into_iter().collect();

    let mut entries = Vec::new();
    let mut has_changed = false;
    for entry in &existing.managed_fields {
        let mut parsed: Value = serde_json::from_str(&entry.json).ok()?;
        if let Some(Value::Object(theirs)) = parsed.get_mut("fieldsV1") {
            has_changed |= gives_way(entry) && subtract(theirs, ours);
            has_changed |= has_string_data(entry) && subtract(theirs, &as_string_data);
            if theirs.is_empty() {
                continue;
            }
        }
        entries.push(parsed);
    }
    has_changed.then_some(entries)
}

/// Returns whether it took anything.
///
/// Owning `"."` keeps a value from being removed as a whole. They keep that for a map with other fields of theirs, but
/// not for a list's item, where those are mostly defaults.
fn subtract(theirs: &mut Map<String, Value>, ours: &Map<String, Value>) -> bool {
    let mut took = false;
    theirs.retain(|name, theirs| {
        let (Value::Object(theirs), Some(Value::Object(ours))) = (theirs, ours.get(name)) else { return true };
        if name == "." {
            return true;
        }
        took |= subtract(theirs, ours);
        if name.starts_with("k:") {
            took |= theirs.remove(".").is_some();
        }
        let has_others = theirs.keys().any(|name| name != ".");
        took |= !has_others;
        has_others
    });
    took
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::cluster::json::Members;
    use serde_json::json;

    use super::*;

    /// The managers that are left, with their `data`, after we have applied the key `a`.
    fn after_takeover(fields: u32) -> Option<Value> {
        let entry = |manager: &str, operation: &str, mark: Option<&str>, data: Value| {
            let mut fields = json!({"f:data": data});
            if let Some(id) = mark {
                fields["f:metadata"]["f:annotations"][format!("f:applied.bulkhead.dev/{id}")] = json!({});
            }
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        };
        let metadata = json!({"managedFields": [
            entry("us", "Apply", Some("00000001"), json!({"f:a": {}})),
            entry("plugin", "Apply", Some("00000002"), json!({"f:a": {}})),
            entry("applier", "Apply", None, json!({"f:a": {}})),
            entry("editor", "Update", None, json!({".": {}, "f:a": {}, "f:b": {}})),
        ]});
        let existing = Existing::read(&Members::of(&metadata.to_string()), 1);
        let entries = without_shared_fields(&existing, Mark { id: 1, fields, ..Mark::default() })?;
        Some(entries.iter().map(|it| (it["manager"].as_str().unwrap(), it["fieldsV1"]["f:data"].clone())).collect())
    }

    #[test]
    fn earlier_writers_lose_our_fields_and_keep_their_own() {
        let mut left = json!({"us": {"f:a": {}}, "plugin": {"f:a": {}}, "editor": {".": {}, "f:b": {}}});
        assert_eq!(after_takeover(0), Some(left.clone()));
        left["applier"] = json!({"f:a": {}});
        assert_eq!(after_takeover(5), Some(left));
    }
}
