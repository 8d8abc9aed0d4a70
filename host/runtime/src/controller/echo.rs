//! Telling the event that merely reports a key's own write from those that must wake it.
//!
//! The reply to a write gives a UID and a resource version, and one event has the same. But a write that changes nothing
//! is answered with someone else's version, whose event is news. So an event counts as an echo only if the write is
//! known to have made that version, or if it would tell the writer nothing: all that differs from the cached state
//! before the write is what the write itself asked for.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::dependencies::WatchId;
use crate::cluster::json::{self, Members};

/// Deeper than any patch; an object may be deeper, and then its difference counts as unexplained.
const DEEPEST: usize = 48;

/// One event of one watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct EventId {
    watch: WatchId,
    version: u64,
    uid: u64,
}

impl EventId {
    pub fn new(watch: WatchId, uid: &str, version: u64) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        uid.hash(&mut hasher);
        (version != 0).then(|| Self { watch, version, uid: hasher.finish() })
    }
}

/// What a write is known to have done.
#[derive(Clone, Copy)]
pub enum Intent<'a> {
    /// It made the version in its reply: it was a create, or went through on condition of another version.
    Changed,
    /// It asked for the fields of this object or merge patch, and may have changed nothing.
    Fields(&'a str),
    /// It asked for the operations of this JSON patch, and may have changed nothing.
    Operations(&'a str),
    Unknown,
}

impl Intent<'_> {
    /// Whether the write accounts for every difference between the two states.
    pub(super) fn explains(self, before: &str, after: &str) -> bool {
        match self {
            Self::Changed => true,
            Self::Fields(asked) => explained(Some(before), Some(after), Some(asked), 0),
            Self::Operations(operations) => {
                as_merge_patch(operations).is_some_and(|asked| explained(Some(before), Some(after), Some(&asked), 0))
            }
            Self::Unknown => false,
        }
    }
}

fn explained(before: Option<&str>, after: Option<&str>, asked: Option<&str>, depth: usize) -> bool {
    if before == after {
        return true;
    }
    if depth < DEEPEST && [before, after].into_iter().flatten().all(json::is_object) && asked != Some("null") {
        let [before, after, asked] = [before, after, asked].map(|json| Members::of(json.unwrap_or_default()));
        // Members are found by scanning, so a huge map is not worth the look.
        if [&before, &after, &asked].iter().any(|members| members.iter().count() > 512) {
            return false;
        }
        let added = after.iter().filter(|(field, _)| before.get(field).is_none());
        return before.iter().chain(added).all(|(field, _)| {
            let bookkeeping = depth == 1 && matches!(field, "resourceVersion" | "generation" | "managedFields");
            bookkeeping && before.get("uid").is_some()
                || explained(before.get(field), after.get(field), asked.get(field), depth + 1)
        });
    }
    match (after, asked) {
        (None, Some(asked)) => asked == "null",
        (Some(after), Some(asked)) => after == asked || same_value(after, asked),
        (_, None) => false,
    }
}

fn same_value(one: &str, other: &str) -> bool {
    matches!((serde_json::from_str::<Value>(one), serde_json::from_str::<Value>(other)), (Ok(one), Ok(other)) if one == other)
}

/// The fields that a JSON patch sets or removes. A position in a list reads as a field, and so explains nothing.
fn as_merge_patch(operations: &str) -> Option<String> {
    let mut patch = Value::Null;
    for operation in serde_json::from_str::<Vec<Value>>(operations).ok()? {
        if matches!(operation["op"].as_str()?, "add" | "replace" | "remove") {
            let mut field = &mut patch;
            for key in operation["path"].as_str()?.split('/').skip(1).take(DEEPEST) {
                if !field.is_object() {
                    *field = Value::Object(Default::default());
                }
                field = &mut field[key.replace("~1", "/").replace("~0", "~")];
            }
            *field = operation["value"].clone();
        }
    }
    patch.is_object().then(|| patch.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: &str = r#"{"metadata":{"uid":"u","resourceVersion":"1"},"data":{"ours":"a","theirs":"a"}}"#;

    fn after(ours: &str, theirs: &str) -> String {
        format!(r#"{{"metadata":{{"uid":"u","resourceVersion":"2"}},"data":{{"ours":"{ours}","theirs":"{theirs}"}}}}"#)
    }

    #[test]
    fn a_patch_explains_its_own_change_and_no_other() {
        let json_patch =
            r#"[{"op":"test","path":"/metadata/uid","value":"u"},{"op":"add","path":"/data/ours","value":"b"}]"#;
        for intent in [Intent::Fields(r#"{"data":{"ours":"b"}}"#), Intent::Operations(json_patch)] {
            assert!(intent.explains(BEFORE, &after("b", "a")));
            assert!(!intent.explains(BEFORE, &after("b", "b")));
            assert!(!intent.explains(BEFORE, &after("c", "a")));
        }
    }

    #[test]
    fn a_deletion_that_began_meanwhile_is_news() {
        let deleting = BEFORE.replace(r#""uid""#, r#""deletionTimestamp":"2026-01-01T00:00:00Z","uid""#);
        assert!(!Intent::Fields(r#"{"data":{"ours":"a"}}"#).explains(BEFORE, &deleting));
    }
}
