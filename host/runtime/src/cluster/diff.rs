//! The fields in which two states of an object differ, and who manages them. It keeps no values, only their digests.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Mark;
use super::json::{self, Members};

/// No more differences are looked for.
pub const MOST_FIELDS: usize = 16;
/// A field whose path is this deep or long is not looked into.
const DEEPEST: usize = 16;
const LONGEST_PATH: usize = 256;

/// Where a value is in an object. An empty path is the object itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Field(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Member(Box<str>),
    Item(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldChange {
    pub field: Field,
    /// Digests of the values. None where the field is absent.
    pub before: Option<u64>,
    pub after: Option<u64>,
}

impl Field {
    /// Whether one of the two is the other, or lies within it.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(one, other)| one == other)
    }

    pub fn is_in_status(&self) -> bool {
        matches!(self.0.first(), Some(Segment::Member(name)) if **name == *"status")
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let text = |segment: &Segment| if let Segment::Member(name) = segment { name.len() } else { 0 };
        self.0.iter().map(|segment| size_of::<Segment>() + text(segment)).sum()
    }

    /// The managers that own it or a part of it, by the object's `managedFields`.
    pub fn managers(&self, object: &str) -> Vec<String> {
        let mut managers = Vec::new();
        json::visit(object, &["metadata", "managedFields"], &mut |entry| {
            let entry = Members::of(entry);
            if entry.get("fieldsV1").is_some_and(|fields| owns(fields, &self.0)) {
                managers.extend(entry.text("manager").map(String::from));
            }
        });
        managers
    }

    /// What changes with every write, or with the write of another field.
    fn is_bookkeeping(&self) -> bool {
        use Segment::Member;
        match &self.0[..] {
            [Member(name)] => matches!(&**name, "apiVersion" | "kind"),
            [Member(parent), Member(name)] => {
                **parent == *"metadata" && matches!(&**name, "resourceVersion" | "generation" | "managedFields")
            }
            [Member(parent), _, Member(name)] => {
                **parent == *"metadata"
                    && (name.starts_with(Mark::PREFIX) || name.ends_with("/last-applied-configuration"))
            }
            _ => false,
        }
    }
}

/// As in `.spec.containers[0].image`.
impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("its existence");
        }
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Member(name) => write!(f, ".{name}"),
            Segment::Item(position) => write!(f, "[{position}]"),
        })
    }
}

/// `fieldsV1` names a list's items by their keys, so any of them may be the one at a position.
fn owns(fields: &str, path: &[Segment]) -> bool {
    let Some((segment, rest)) = path.split_first() else { return true };
    let leads_on = |name: &str| match segment {
        Segment::Member(member) => name.strip_prefix("f:") == Some(member),
        Segment::Item(_) => name != ".",
    };
    // With no children, it is an atomic map or list.
    fields == "{}" || Members::of(fields).iter().any(|(name, below)| leads_on(name) && owns(below, rest))
}

/// The innermost fields that differ, up to [`MOST_FIELDS`]. None stands for an object that does not exist.
pub fn changed_fields(before: Option<&str>, after: Option<&str>) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    if before.is_some() && after.is_some() {
        compare(before, after, &mut Field::default(), &mut changes);
    } else if before != after {
        changes.push(FieldChange { field: Field::default(), before: before.map(|_| 0), after: after.map(|_| 0) });
    }
    changes
}

fn compare(before: Option<&str>, after: Option<&str>, field: &mut Field, changes: &mut Vec<FieldChange>) {
    if before == after || changes.len() >= MOST_FIELDS || field.is_bookkeeping() {
        return;
    }
    let may_descend = field.0.len() < DEEPEST && field.bytes() < LONGEST_PATH + DEEPEST * size_of::<Segment>();
    let Some(children) = may_descend.then(|| children(before, after)).flatten() else {
        return changes.push(FieldChange {
            field: field.clone(),
            before: before.map(digest),
            after: after.map(digest),
        });
    };
    for (segment, [before, after]) in children {
        field.0.push(segment);
        compare(before, after, field, changes);
        field.0.pop();
    }
}

/// A value before and after.
type Sides<'a> = [Option<&'a str>; 2];

/// The members of two maps, or the items of two lists of one length, side by side.
fn children<'a>(before: Option<&'a str>, after: Option<&'a str>) -> Option<Vec<(Segment, Sides<'a>)>> {
    if [before, after].into_iter().flatten().all(json::is_object) {
        let mut members = BTreeMap::<_, [Option<&str>; 2]>::new();
        for (side, json) in [before, after].into_iter().enumerate() {
            for (name, value) in Members::of(json.unwrap_or_default()) {
                members.entry(name).or_default()[side] = Some(value);
            }
        }
        let member = |name: &str| Segment::Member(name[..name.floor_char_boundary(LONGEST_PATH)].into());
        return Some(members.into_iter().map(|(name, values)| (member(&name), values)).collect());
    }
    let before: Vec<_> = json::items(before?)?.collect();
    let after: Vec<_> = json::items(after?)?.collect();
    let pairs = before.iter().zip(&after).enumerate();
    let items = pairs.map(|(position, (before, after))| (Segment::Item(position), [Some(*before), Some(*after)]));
    (before.len() == after.len()).then(|| items.collect())
}

fn digest(json: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    json.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fields(before: &Value, after: &Value) -> Vec<Field> {
        let changes = changed_fields(Some(&before.to_string()), Some(&after.to_string()));
        changes.into_iter().map(|change| change.field).collect()
    }

    #[test]
    fn only_the_innermost_fields_differ_and_bookkeeping_does_not() {
        let before =
            json!({"metadata": {"generation": 1}, "spec": {"pods": [{"image": "a"}], "ports": [1], "size": 1}});
        let after = json!({
            "kind": "Thing",
            "metadata": {"generation": 2, "labels": {"a": "b"}, "annotations": {"applied.bulkhead.dev/01": ""}},
            "spec": {"pods": [{"image": "b"}], "ports": [1, 2], "size": 1},
        });
        let paths: Vec<_> = fields(&before, &after).iter().map(Field::to_string).collect();
        assert_eq!(paths, [".metadata.labels.a", ".spec.pods[0].image", ".spec.ports"]);
    }

    #[test]
    fn a_field_is_managed_by_those_who_own_it_or_an_atomic_parent() {
        let field =
            &fields(&json!({"spec": {"pods": [{"image": "a"}]}}), &json!({"spec": {"pods": [{"image": "b"}]}}))[0];
        let entry = |manager, pods| json!({"manager": manager, "fieldsV1": {"f:spec": {"f:pods": pods}}});
        let entries = [
            entry("item", json!({r#"k:{"name":"x"}"#: {"f:image": {}}})),
            entry("sibling", json!({".": {}, r#"k:{"name":"x"}"#: {".": {}, "f:name": {}}})),
            entry("atomic", json!({})),
        ];
        assert_eq!(field.managers(&json!({"metadata": {"managedFields": entries}}).to_string()), ["item", "atomic"]);
    }

    #[test]
    fn any_depth_and_any_number_of_differences_are_bounded() {
        let deep = |leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
        assert_eq!(changed_fields(Some(&deep(1)), Some(&deep(2)))[0].field.0.len(), DEEPEST);
        let wide = |value: u32| (0..1000).map(|name| (name.to_string(), value)).collect::<Value>();
        assert_eq!(fields(&wide(1), &wide(2)).len(), MOST_FIELDS);
    }
}
