//! The annotation that `ensure` leaves on an object, from which a cache can tell that the object needs no write.
//!
//! Comparing values cannot tell that, because the server normalises, defaults and drops them. But whoever changes a
//! field takes it out of its last writer's entry in `managedFields`, and nobody else ever adds to that entry. So the
//! annotation holds a digest of what was applied and the number of fields that the entry was left with. While the entry
//! still has that many, the annotation among them, applying the same again would change nothing.

use std::collections::HashSet;

use bulkhead_yaml::json::split_strings;

use super::json::{self, Members};

/// A cache looks at no more marks of one object. The writer of a further one has to read the object live.
const MOST_CACHED: usize = 16;

/// It is stored as `applied.bulkhead.dev/<id>: <digest>-<fields>`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// Stands for one field manager and one object, so a copy on another object means nothing there.
    pub id: u32,
    /// Of what was applied.
    pub digest: u64,
    /// How many the entry was left with, or 0 while they are yet to be taken over from an earlier writer.
    pub fields: u32,
    /// Whether the entry is as it was left.
    pub is_intact: bool,
}

impl Mark {
    pub const PREFIX: &str = "applied.bulkhead.dev/";

    pub fn annotation(id: u32) -> String {
        format!("{}{id:08x}", Self::PREFIX)
    }

    pub fn value(digest: u64, fields: u32) -> String {
        format!("{digest:016x}-{fields}")
    }

    pub fn find(metadata: &Members<'_>, id: u32) -> Option<Self> {
        let name = Self::annotation(id);
        Self::read(&name, Members::of(metadata.get("annotations")?).get(&name)?, metadata)
    }

    pub(super) fn all(metadata: &Members<'_>) -> Box<[Self]> {
        let annotations = metadata.get("annotations").filter(|annotations| annotations.contains(Self::PREFIX));
        let annotations = Members::of(annotations.unwrap_or_default());
        annotations.iter().filter_map(|(name, value)| Self::read(name, value, metadata)).take(MOST_CACHED).collect()
    }

    /// The `fieldsV1` of the apply that owns the annotation.
    pub fn owned_fields<'a>(metadata: &Members<'a>, annotation: &str) -> Option<&'a str> {
        let field = format!("\"f:{annotation}\"");
        let entries = json::items(metadata.get("managedFields")?)?.filter(|entry| entry.contains(&field));
        let mut applies = entries.map(Members::of).filter(|entry| entry.get("operation") == Some("\"Apply\""));
        applies.find_map(|entry| entry.get("fieldsV1"))
    }

    /// Every string in `fieldsV1` names a field or an item, except `"."`, which stands for its parent.
    pub fn count_fields(fields: &str) -> u32 {
        split_strings(fields).filter(|piece| piece.starts_with('"') && *piece != "\".\"").count() as u32
    }

    fn read(name: &str, value: &str, metadata: &Members<'_>) -> Option<Self> {
        let id = name.strip_prefix(Self::PREFIX).filter(|id| id.len() == 8)?;
        let id = u32::from_str_radix(id, 16).ok()?;
        let parsed = value.trim_matches('"').split_once('-');
        let parsed = parsed.and_then(|(digest, fields)| u64::from_str_radix(digest, 16).ok().zip(fields.parse().ok()));
        let (digest, fields) = parsed.unwrap_or_default();
        let is_as_left = |owned| Self::count_fields(owned) == fields && !is_overridden(owned, metadata);
        let is_intact = Self::owned_fields(metadata, name).is_some_and(is_as_left);
        Some(Self { id, digest, fields, is_intact })
    }
}

/// The one change that takes no field: another's apply of a Secret's `stringData`, which overwrites keys of its `data`.
fn is_overridden(owned: &str, metadata: &Members<'_>) -> bool {
    let Some(entries) = metadata.get("managedFields").filter(|it| it.contains("\"f:stringData\"")) else {
        return false;
    };
    let ours = Members::of(Members::of(owned).get("f:data").unwrap_or_default());
    let ours: HashSet<_> = ours.iter().map(|(key, _)| key).filter(|key| *key != ".").collect();
    let mut is_overridden = false;
    json::visit(entries, &["fieldsV1"], &mut |fields| {
        let theirs = Members::of(Members::of(fields).get("f:stringData").unwrap_or_default());
        is_overridden |= fields != owned && theirs.iter().any(|(key, _)| ours.contains(key));
    });
    is_overridden
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const NAME: &str = "applied.bulkhead.dev/0000002a";

    fn marks(operation: &str, spec: Value) -> Box<[Mark]> {
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{NAME}"): {}}}, "f:spec": spec});
        let metadata = json!({
            "annotations": {NAME: "00000000000000ff-5", "applied.bulkhead.dev/b9ca520d0c5d1af5": ""},
            "managedFields": [{"operation": operation, "fieldsV1": fields}],
        });
        Mark::all(&Members::of(&metadata.to_string()))
    }

    #[test]
    fn a_mark_is_intact_only_while_an_apply_owns_it_and_all_its_fields() {
        let whole = json!({".": {}, "f:size": {}});
        assert_eq!(*marks("Apply", whole.clone()), [Mark { id: 42, digest: 255, fields: 5, is_intact: true }]);
        assert!(!marks("Apply", json!({}))[0].is_intact);
        assert!(!marks("Update", whole)[0].is_intact);
    }
}
