//! The JSON patch of a mutator: all that it changed, and nothing else.

use std::collections::BTreeSet;

use bulkhead_diff::{Obstacle, carry_over_untyped};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::payload::not_json;
use bulkhead_runtime::cluster::Error;
use bulkhead_runtime::cluster::json::Members;

/// How a mutator says what it wants.
pub enum Change {
    /// The whole object.
    Object(Vec<u8>),
    /// The part of the object that its types hold, before and after.
    Part {
        seen: Vec<u8>,
        changed: Vec<u8>,
    },
    Patch(Vec<u8>),
}

#[derive(Default)]
pub struct Patch {
    /// None if nothing changes.
    pub(super) operations: Option<String>,
    /// A map that was removed stays, for the fields in it that the plugin did not see.
    pub keeps_removed_map: bool,
}

impl Change {
    pub fn size(&self) -> usize {
        match self {
            Self::Object(json) | Self::Patch(json) => json.len(),
            Self::Part { seen, changed } => seen.len() + changed.len(),
        }
    }

    pub fn patch_for(&self, object: &str) -> Result<Patch, Error> {
        let stored = Members::of(object);
        match self {
            Self::Patch(json) => {
                let operations: Vec<&RawValue> = serde_json::from_slice(json).map_err(|it| not_json("list", &it))?;
                let operations = (!operations.is_empty()).then(|| String::from_utf8_lossy(json).into());
                Ok(Patch { operations, keeps_removed_map: false })
            }
            Self::Object(wanted) => {
                let wanted = members(wanted)?;
                let names = differing(&stored, &wanted);
                Ok(Patch::between(&tree(&stored, &names)?, &tree(&wanted, &names)?))
            }
            Self::Part { seen, changed } => {
                let seen = members(seen)?;
                let changed = members(changed)?;
                let names = differing(&seen, &changed);
                let stored = tree(&stored, &names)?;
                let carried = carry_over_untyped(&tree(&seen, &names)?, &tree(&changed, &names)?, &stored);
                let (wanted, keeps_removed_map) = carried.map_err(|obstacle| explain(&obstacle))?;
                Ok(Patch { keeps_removed_map, ..Patch::between(&stored, &wanted) })
            }
        }
    }
}

impl Patch {
    fn between(stored: &Value, wanted: &Value) -> Self {
        let mut operations = Vec::new();
        compare(&mut operations, "", stored, wanted);
        let operations = (!operations.is_empty()).then(|| Value::Array(operations).to_string());
        Self { operations, keeps_removed_map: false }
    }
}

fn members(json: &[u8]) -> Result<Members<'_>, Error> {
    serde_json::from_slice(json).map_err(|error| not_json("object", &error))
}

/// The names of the members whose text differs. Only those are worth a tree.
fn differing<'a>(one: &'a Members<'_>, other: &'a Members<'_>) -> BTreeSet<&'a str> {
    let one: BTreeSet<_> = one.iter().collect();
    let other: BTreeSet<_> = other.iter().collect();
    one.symmetric_difference(&other).map(|(name, _)| *name).collect()
}

fn tree(object: &Members<'_>, names: &BTreeSet<&str>) -> Result<Value, Error> {
    let too_deep =
        |_| Error::bad_request("the object is nested too deeply to be changed, or has a number out of range");
    let members = object.iter().filter(|(name, _)| names.contains(name));
    let members = members.map(|(name, json)| Ok((name.to_owned(), serde_json::from_str(json).map_err(too_deep)?)));
    members.collect::<Result<Map<_, _>, Error>>().map(Value::Object)
}

fn compare(operations: &mut Vec<Value>, path: &str, stored: &Value, wanted: &Value) {
    match (stored, wanted) {
        _ if stored == wanted => {}
        (Value::Object(stored), Value::Object(wanted)) => {
            let below = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            for key in stored.keys().filter(|key| !wanted.contains_key(*key)) {
                operations.push(json!({"op": "remove", "path": below(key)}));
            }
            for (key, value) in wanted {
                match stored.get(key) {
                    Some(stored) => compare(operations, &below(key), stored, value),
                    None => operations.push(json!({"op": "add", "path": below(key), "value": value})),
                }
            }
        }
        (Value::Array(stored), Value::Array(wanted)) => compare_lists(operations, path, stored, wanted),
        _ => operations.push(json!({"op": "replace", "path": path, "value": wanted})),
    }
}

/// The items at the end that are equal stay untouched, so that adding or removing one does not rewrite those after it.
fn compare_lists(operations: &mut Vec<Value>, path: &str, stored: &[Value], wanted: &[Value]) {
    let equal_end = stored.iter().rev().zip(wanted.iter().rev()).take_while(|(one, other)| one == other).count();
    let stored = &stored[..stored.len() - equal_end];
    let wanted = &wanted[..wanted.len() - equal_end];
    for (position, item) in wanted.iter().enumerate() {
        let path = format!("{path}/{position}");
        match stored.get(position) {
            Some(stored) => compare(operations, &path, stored, item),
            None => operations.push(json!({"op": "add", "path": path, "value": item})),
        }
    }
    for position in (wanted.len()..stored.len()).rev() {
        operations.push(json!({"op": "remove", "path": format!("{path}/{position}")}));
    }
}

fn explain(obstacle: &Obstacle) -> Error {
    Error::bad_request(match obstacle {
        Obstacle::Ambiguous(path) => format!(
            "it is unclear which items of {path} were removed or moved: declare a field that tells them apart, such as name"
        ),
        Obstacle::RenamedOrReplaced(path) => format!(
            "it is unclear whether an item of {path} was renamed or replaced, and it has fields that the plugin does not \
             see: declare them, or do one of the two in a mutator of its own"
        ),
        Obstacle::AddedOrChanged(path) => format!(
            "it is unclear whether an item is added to {path} or changes one that the plugin does not see: declare the list"
        ),
        Obstacle::Incomplete | Obstacle::Unreadable(_) => "the change does not fit the object".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn operations(change: Change, object: &Value) -> Value {
        let operations = change.patch_for(&object.to_string()).unwrap().operations;
        operations.map_or(Value::Null, |json| serde_json::from_str(&json).unwrap())
    }

    fn part(seen: Value, changed: Value) -> Change {
        Change::Part { seen: seen.to_string().into(), changed: changed.to_string().into() }
    }

    #[test]
    fn a_change_inside_an_item_leaves_all_else_alone() {
        let big = 9_007_199_254_740_993_u64;
        let object =
            json!({"spec": {"items": [{"name": "a", "n": 1, "big": big, "none": null}, {"name": "b", "n": 1}]}});
        // As JavaScript would see the number.
        let items = |n| json!({"spec": {"items": [{"name": "a", "n": n, "big": big - 1}, {"name": "b", "n": 1}]}});
        let right = json!([{"op": "replace", "path": "/spec/items/0/n", "value": 2}]);
        assert_eq!(operations(part(items(1), items(2)), &object), right);
    }

    #[test]
    fn what_a_type_makes_up_is_not_added() {
        let seen = json!({"spec": {"replicas": null, "paused": false}, "status": {}});
        assert_eq!(operations(part(seen.clone(), seen.clone()), &json!({"spec": {}})), Value::Null);
        let changed = json!({"spec": {"replicas": 1, "paused": false}, "status": {}});
        let right = json!([{"op": "add", "path": "/spec/replicas", "value": 1}]);
        assert_eq!(operations(part(seen, changed), &json!({"spec": {}})), right);
    }

    #[test]
    fn a_removed_map_says_so_if_it_stays() {
        let removal = part(json!({"probe": {"period": 1}}), json!({}));
        assert!(removal.patch_for(r#"{"probe": {"period": 1, "path": "/"}}"#).unwrap().keeps_removed_map);
        assert_eq!(operations(removal, &json!({"probe": {"period": 1}})), json!([{"op": "remove", "path": "/probe"}]));
    }

    #[test]
    fn a_whole_object_gives_one_operation_for_each_item_that_comes_or_goes() {
        let object = json!({"a/b": [1, 2, 3], "null": null});
        for (list, right) in [
            (json!([0, 1, 2, 3]), json!([{"op": "add", "path": "/a~1b/0", "value": 0}])),
            (json!([1, 2, 3, 4]), json!([{"op": "add", "path": "/a~1b/3", "value": 4}])),
            (json!([1, 3]), json!([{"op": "remove", "path": "/a~1b/1"}])),
            (json!([1]), json!([{"op": "remove", "path": "/a~1b/2"}, {"op": "remove", "path": "/a~1b/1"}])),
            (json!([1, 2, 3]), Value::Null),
        ] {
            let wanted = format!("{:#}", json!({"a/b": list, "null": null}));
            assert_eq!(operations(Change::Object(wanted.into()), &object), right);
        }
    }

    #[test]
    fn what_is_no_object_or_no_patch_is_refused() {
        let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        for change in [Change::Object("[]".into()), Change::Object(deep.into()), Change::Patch("{}".into())] {
            assert!(change.patch_for("{}").is_err());
        }
    }
}
