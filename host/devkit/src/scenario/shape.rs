//! What two samples of an object have in common, and how a third differs from that.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::ignore::dotted;
use bulkhead_telemetry::logging::one_line;

const LONGEST_VALUE_SHOWN: usize = 200;

/// A value, and the names and UIDs of all the objects that were there with it.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub value: &'a Value,
    pub names: &'a HashSet<String>,
}

impl<'a> Sample<'a> {
    fn part(self, value: &'a Value) -> Self {
        Self { value, ..self }
    }

    fn names_an_object(self) -> bool {
        self.value.as_str().is_some_and(|text| self.names.contains(text))
    }
}

pub enum Shape {
    Exactly(Value),
    /// It differs from run to run, but it is there.
    Anything,
    /// It differs from run to run, and is the name or UID of an object that exists.
    Reference,
    Fields {
        fields: BTreeMap<String, Shape>,
        /// The samples differ in their keys, so any other may be there too.
        is_open: bool,
    },
    Items(Vec<Shape>),
}

pub struct Difference {
    pub path: Vec<String>,
    wanted: String,
    actual: String,
}

impl Difference {
    /// A line, with the values unless the object is or holds a Secret.
    pub fn describe(&self, shows_values: bool) -> String {
        let Self { path, wanted, actual } = self;
        let path = dotted(path);
        let line = if shows_values { format!("{path} is {actual}, not {wanted}") } else { format!("{path} differs") };
        one_line(&line).into_owned()
    }
}

impl Shape {
    pub fn common(one: Sample, other: Sample) -> Self {
        match (one.value, other.value) {
            (Value::Object(ones), Value::Object(others)) => {
                let shared = ones.iter().filter_map(|(key, value)| {
                    Some((key.clone(), Self::common(one.part(value), other.part(others.get(key)?))))
                });
                let fields: BTreeMap<_, _> = shared.collect();
                Self::Fields { is_open: fields.len() < ones.len().max(others.len()), fields }
            }
            (Value::Array(ones), Value::Array(others)) if ones.len() == others.len() => {
                Self::Items(ones.iter().zip(others).map(|(a, b)| Self::common(one.part(a), other.part(b))).collect())
            }
            (ones, others) if ones == others => Self::Exactly(ones.clone()),
            _ if one.names_an_object() && other.names_an_object() => Self::Reference,
            _ => Self::Anything,
        }
    }

    pub fn differences(&self, actual: Sample) -> Vec<Difference> {
        let mut found = Vec::new();
        self.compare(actual, &mut Vec::new(), &mut found);
        found
    }

    fn compare(&self, actual: Sample, path: &mut Vec<String>, found: &mut Vec<Difference>) {
        let mut descend = |key: String, shape: &Self, value| {
            path.push(key);
            shape.compare(actual.part(value), path, found);
            path.pop();
        };
        match (self, actual.value) {
            (Self::Fields { fields, is_open }, Value::Object(members)) => {
                fields.iter().for_each(|(key, shape)| descend(key.clone(), shape, &actual.value[key]));
                for (key, value) in members.iter().filter(|(key, _)| !is_open && !fields.contains_key(*key)) {
                    descend(key.clone(), &Self::Exactly(Value::Null), value);
                }
            }
            (Self::Items(shapes), Value::Array(items)) if shapes.len() == items.len() => {
                for (position, (shape, item)) in shapes.iter().zip(items).enumerate() {
                    descend(position.to_string(), shape, item);
                }
            }
            (Self::Exactly(wanted), value) if wanted == value => {}
            (Self::Anything, value) if !value.is_null() => {}
            (Self::Reference, _) if actual.names_an_object() => {}
            (_, value) => {
                found.push(Difference { path: path.clone(), wanted: shown(&self.example()), actual: shown(value) })
            }
        }
    }

    fn example(&self) -> Value {
        match self {
            Self::Exactly(value) => value.clone(),
            Self::Anything => "(any value)".into(),
            Self::Reference => "(an object that exists)".into(),
            Self::Fields { fields, .. } => fields.iter().map(|(key, shape)| (key.clone(), shape.example())).collect(),
            Self::Items(shapes) => shapes.iter().map(Self::example).collect(),
        }
    }
}

fn shown(value: &Value) -> String {
    let text = if value.is_null() { "absent".into() } else { value.to_string() };
    let end = text.floor_char_boundary(LONGEST_VALUE_SHOWN);
    if end < text.len() { format!("{}…", &text[..end]) } else { text }
}

/// Whether an object of this kind is a Secret, or has one inside it, even as text.
pub fn is_secret(kind: &str, object: &Value) -> bool {
    let text = object.to_string();
    kind == "Secret" || [r#""kind":"Secret""#, r#"\"Secret\""#, "kind: Secret"].iter().any(|it| text.contains(it))
}
