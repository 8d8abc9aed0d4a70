//! The fields and kinds that may differ from one run to the next.

use std::fmt::{self, Display};

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::variables::keys;

/// A kind such as `Job`, a field such as `status.attempts`, or both, as in `Shop.status.attempts`.
#[derive(Clone, Debug, PartialEq)]
pub struct Ignored {
    pub kind: Option<String>,
    /// Empty for whole objects.
    pub path: Vec<String>,
}

impl Ignored {
    pub fn parse(text: &str) -> Result<Self> {
        let mut path: Vec<String> = keys(text).into_iter().map(Into::into).collect();
        ensure!(!path.is_empty(), "expected a kind such as Job, or a field such as status.attempts");
        let kind = path[0].starts_with(char::is_uppercase).then(|| path.remove(0));
        Ok(Self { kind, path })
    }

    /// Removes the field from an object of this kind. Returns whether anything is left of the object.
    pub fn strip(&self, kind: &str, object: &mut Value) -> bool {
        if self.kind.as_ref().is_some_and(|own| own != kind) {
            return true;
        }
        remove(object, &self.path);
        !self.path.is_empty()
    }
}

impl Display for Ignored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&dotted(self.kind.iter().chain(&self.path)))
    }
}

/// A path as a scenario writes it.
pub fn dotted<'a>(path: impl IntoIterator<Item = &'a String>) -> String {
    let needs_brackets = |key: &str| key.contains('.') || key.parse::<usize>().is_ok();
    let parts = path.into_iter().map(|key| if needs_brackets(key) { format!("[{key}]") } else { format!(".{key}") });
    parts.collect::<String>().trim_start_matches('.').into()
}

/// In a list, a key that is no position applies to each item.
fn remove(value: &mut Value, path: &[String]) {
    let [key, rest @ ..] = path else { return *value = Value::Null };
    match (value, key.parse::<usize>()) {
        (Value::Object(fields), _) => {
            let Some(field) = fields.get_mut(key) else { return };
            remove(field, rest);
            // Another run may not have the parent at all.
            if field.is_null() || field.as_object().is_some_and(Map::is_empty) {
                fields.remove(key);
            }
        }
        (Value::Array(items), Ok(position)) => items.get_mut(position).into_iter().for_each(|item| remove(item, rest)),
        (Value::Array(items), Err(_)) => items.iter_mut().for_each(|item| remove(item, path)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_names_a_kind_a_field_or_both() {
        let whole = json!({"a.b": 1, "list": [{"n": 1, "k": 1}, {"n": 2}]});
        for (text, left) in [
            ("Shop", None),
            ("Job", Some(whole.clone())),
            ("Job.list", Some(whole.clone())),
            ("Shop.list", Some(json!({"a.b": 1}))),
            ("list.n", Some(json!({"a.b": 1, "list": [{"k": 1}, {}]}))),
            ("list[1].n", Some(json!({"a.b": 1, "list": [{"n": 1, "k": 1}, {}]}))),
            ("[a.b]", Some(json!({"list": whole["list"]}))),
        ] {
            let ignored = Ignored::parse(text).unwrap();
            let mut object = whole.clone();
            assert_eq!(ignored.strip("Shop", &mut object).then_some(object), left, "{text}");
            assert_eq!(ignored.to_string(), text);
        }
    }
}
