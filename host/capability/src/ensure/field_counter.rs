//! Predicts how many fields the server will give an apply, since the mark that says so is part of that very apply.
//!
//! The number depends on the kind's schema: an atomic list is one field, and a pruned one is none. The host learns that
//! from the server's replies. A wrong prediction costs one more apply, and never a wrong result.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use bulkhead_runtime::cluster::Kind;
use parking_lot::Mutex;
use serde_json::Value;

/// Past this it starts again.
const MOST_LESSONS: usize = 4096;

/// What one plugin's applies have shown of all that cannot be guessed.
#[derive(Default)]
pub struct FieldCounter(Mutex<HashMap<(Path, IsEmpty), Tracking>>);

/// The hash of a kind and of the way to a field. All items of a list have the same.
type Path = u64;
/// The server leaves some lists out of an entry only while they are empty.
type IsEmpty = bool;

/// How a value shows in an entry of `managedFields`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Tracking {
    Untracked,
    Atomic,
    Granular,
}

impl FieldCounter {
    /// None if the object has a map or a list of which nothing is known yet.
    pub(super) fn predict(&self, kind: &Kind, object: &Value) -> Option<u32> {
        let lessons = self.0.lock();
        let mut count = Some(0);
        walk(object, hash(kind), &mut Vec::new(), &mut |path, value, guess| {
            let tracking = lessons.get(&(path, is_empty(value))).copied().or(guess);
            count = count.zip(tracking).map(|(count, tracking)| count + u32::from(tracking != Tracking::Untracked));
            tracking.unwrap_or(Tracking::Untracked)
        });
        count
    }

    /// `fields` is the `fieldsV1` that applying `object` gave.
    pub(super) fn learn(&self, kind: &Kind, object: &Value, fields: &str) {
        let mut owned = HashSet::new();
        collect_paths(&serde_json::from_str(fields).unwrap_or_default(), hash(kind), &mut owned);
        let mut lessons = self.0.lock();
        walk(object, hash(kind), &mut Vec::new(), &mut |path, value, guess| {
            let tracking = match value {
                _ if !owned.contains(&path) => Tracking::Untracked,
                _ if children(value).any(|(name, _)| owned.contains(&hash((path, name)))) => Tracking::Granular,
                _ => Tracking::Atomic,
            };
            if lessons.len() >= MOST_LESSONS {
                lessons.clear();
            }
            if Some(tracking) == guess {
                lessons.remove(&(path, is_empty(value)));
            } else {
                lessons.insert((path, is_empty(value)), tracking);
            }
            tracking
        });
    }
}

/// Calls `visit` with each value below `parent` and a guess of its tracking, and goes into those that it calls granular.
fn walk<'a>(
    parent: &'a Value,
    path: Path,
    names: &mut Vec<Option<&'a str>>,
    visit: &mut impl FnMut(Path, &Value, Option<Tracking>) -> Tracking,
) {
    for (name, value) in children(parent) {
        let path = hash((path, name));
        names.push(name);
        if visit(path, value, guess(names, value)) == Tracking::Granular {
            walk(value, path, names, visit);
        }
        names.pop();
    }
}

fn guess(names: &[Option<&str>], value: &Value) -> Option<Tracking> {
    match names {
        [Some("apiVersion" | "kind")] | [Some("metadata"), Some("name" | "namespace")] => Some(Tracking::Untracked),
        [Some("metadata"), Some("ownerReferences"), None] => Some(Tracking::Atomic),
        [Some("metadata" | "data")] | [Some("metadata"), _] if !is_empty(value) => Some(Tracking::Granular),
        _ => (!value.is_object() && !value.is_array()).then_some(Tracking::Atomic),
    }
}

/// The members of a map, or the items of a list, which have no name.
fn children(value: &Value) -> impl Iterator<Item = (Option<&str>, &Value)> {
    let members = value.as_object().into_iter().flatten().map(|(name, member)| (Some(name.as_str()), member));
    members.chain(value.as_array().into_iter().flatten().map(|item| (None, item)))
}

fn is_empty(value: &Value) -> IsEmpty {
    children(value).next().is_none()
}

fn collect_paths(fields: &Value, path: Path, paths: &mut HashSet<Path>) {
    for (name, below) in fields.as_object().into_iter().flatten().filter(|(name, _)| *name != ".") {
        let path = hash((path, name.strip_prefix("f:")));
        paths.insert(path);
        collect_paths(below, path, paths);
    }
}

fn hash(value: impl Hash) -> Path {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::cluster::Mark;
    use serde_json::json;

    use super::*;

    #[test]
    fn one_reply_teaches_the_count_for_other_objects_of_the_kind() {
        let services = Kind::new("v1", "Service");
        let counter = FieldCounter::default();
        let first = json!({"spec": {"selector": {"app": "a"}, "ports": [{"port": 80}]}, "status": {"unknown": 1}});
        let port = json!({r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}});
        let fields = json!({"f:spec": {"f:selector": {}, "f:ports": port}}).to_string();
        assert_eq!(counter.predict(&services, &first), None);

        counter.learn(&services, &first, &fields);
        assert_eq!(counter.predict(&services, &first), Some(Mark::count_fields(&fields)));
        let other =
            json!({"spec": {"selector": {"x": "1", "y": "2"}, "ports": [{"port": 1}, {"port": 2, "name": "b"}]}});
        assert_eq!(counter.predict(&services, &other), Some(8));
    }
}
