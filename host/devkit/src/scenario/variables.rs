//! `${name.path}`: values that a scenario learns only as it runs.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde_json::Value;

pub const REGISTRY: &str = "registry";

#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, Value>);

pub fn is_free_name(name: &str) -> bool {
    is_plain_name(name) && name != REGISTRY
}

pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

impl Variables {
    pub fn set(&mut self, name: &str, value: Value) {
        self.0.insert(name.into(), value);
    }

    /// A text that is one reference and nothing else becomes its value, of whatever type.
    pub fn expand(&self, value: &Value) -> Result<Value> {
        Ok(match value {
            Value::String(text) => {
                let whole = text.strip_prefix("${").and_then(|it| it.strip_suffix('}')).filter(|it| !it.contains('}'));
                match whole.and_then(|reference| self.look_up(reference)) {
                    Some(found) => found?.clone(),
                    None => self.expand_text(text)?.into(),
                }
            }
            Value::Array(items) => items.iter().map(|item| self.expand(item)).collect::<Result<_>>()?,
            Value::Object(fields) => {
                fields.iter().map(|(name, field)| Ok((name.clone(), self.expand(field)?))).collect::<Result<_>>()?
            }
            other => other.clone(),
        })
    }

    /// A name that the scenario has not set stays as it is written: scripts and templates have their own `${…}`.
    pub fn expand_text(&self, text: &str) -> Result<String> {
        let mut pieces = text.split("${");
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            expanded += &match piece.split_once('}').and_then(|(name, rest)| Some((self.look_up(name)?, rest))) {
                Some((Ok(Value::String(found)), rest)) => format!("{found}{rest}"),
                Some((found, rest)) => format!("{}{rest}", found?),
                None => format!("${{{piece}"),
            };
        }
        Ok(expanded)
    }

    fn look_up(&self, reference: &str) -> Option<Result<&Value>> {
        let mut keys = keys(reference).into_iter();
        let found = keys.next().and_then(|name| self.0.get(name)).map(|root| {
            keys.try_fold(root, |parent, key| parent.get(key).or_else(|| parent.get(key.parse::<usize>().ok()?)))
        });
        Some(found?.with_context(|| format!("${{{reference}}} names a field that the object does not have")))
    }
}

/// Keys are joined by dots, or stand in brackets: `map.metadata.labels[example.com/tier]`, `pod.spec.containers[0]`.
pub fn keys(path: &str) -> Vec<&str> {
    let mut keys = Vec::new();
    for part in path.split('[') {
        let (bracketed, dotted) = part.split_once(']').unwrap_or(("", part));
        keys.extend([bracketed].into_iter().chain(dotted.split('.')).filter(|key| !key.is_empty()));
    }
    keys
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn expand(value: Value) -> Result<Value> {
        let mut variables = Variables::default();
        variables.set("it", json!({"size": 3, "labels": {"a.b/c": "${it.size}"}, "items": [{"name": "first"}]}));
        variables.expand(&value)
    }

    #[test]
    fn a_lone_reference_keeps_its_type_and_any_other_becomes_text() {
        let expanded = expand(json!({"a": ["${it.size}", "${it.size}-${it.items[0].name}"]}));
        assert_eq!(expanded.unwrap(), json!({"a": [3, "3-first"]}));
    }

    #[test]
    fn unknown_names_and_the_values_of_references_stay_text() {
        assert_eq!(expand(json!("${HOME} ${ ${it.labels[a.b/c]}")).unwrap(), "${HOME} ${ ${it.size}");
    }

    #[test]
    fn a_missing_field_is_an_error() {
        assert!(expand(json!("a ${it.colour}")).unwrap_err().to_string().starts_with("${it.colour} names a field"));
    }
}
