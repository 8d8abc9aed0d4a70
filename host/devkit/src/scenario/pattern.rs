//! Holds objects against a pattern, which has only the fields that matter.

use anyhow::{Result, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use similar::TextDiff;

use bulkhead_control_plane::describe;

/// Those of the objects that fit the pattern.
pub fn fitting<'a>(pattern: &Value, objects: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(|object| fits(pattern, &with_string_data(object)))
}

/// The first of the objects that fits. The error shows the nearest one.
pub fn expect<'a>(pattern: &Value, objects: &'a [Value]) -> Result<&'a Value> {
    if let Some(found) = fitting(pattern, objects).next() {
        return Ok(found);
    }
    match difference(pattern, objects) {
        Some(lines) => bail!("{} is not as expected (- wanted, + actual):\n{lines}", describe(pattern)),
        None if pattern["metadata"]["name"].is_string() => bail!("{} does not exist", describe(pattern)),
        None if pattern["metadata"].is_null() => bail!("there is no {}", describe(pattern)),
        None => bail!("there is no {} with metadata like {}", describe(pattern), pattern["metadata"]),
    }
}

/// The pattern and the object that comes nearest to it, as lines of YAML: `-` marks what is wanted and `+` what is there.
pub fn difference(pattern: &Value, objects: &[Value]) -> Option<String> {
    let objects: Vec<_> = objects.iter().map(with_string_data).collect();
    let mut wanted = pattern.clone();
    let mut actual = nearest(pattern, &objects)?;
    if pattern["kind"] == "Secret" {
        hide_data(&mut wanted, &mut actual);
    }
    let wanted = bulkhead_yaml::to_string(&wanted);
    let actual = bulkhead_yaml::to_string(&actual);
    let diff = TextDiff::from_lines(&wanted, &actual);
    Some(diff.iter_all_changes().map(|line| format!("{} {}", line.tag(), line.value())).collect())
}

fn fits(pattern: &Value, actual: &Value) -> bool {
    view(pattern, actual) == *pattern
}

/// The pattern, with the actual value in each place where that does not fit.
fn view(pattern: &Value, actual: &Value) -> Value {
    match (pattern, actual) {
        _ if let Some(holds) = test(pattern, actual) => if holds { pattern } else { actual }.clone(),
        (Value::Object(fields), Value::Object(_) | Value::Null) if !fields.is_empty() || actual.is_object() => {
            fields.iter().map(|(name, wanted)| (name.clone(), view(wanted, &actual[name]))).collect()
        }
        (Value::Array(wanted), Value::Array(items)) if !wanted.is_empty() => {
            wanted.iter().filter_map(|wanted| nearest(wanted, items)).collect()
        }
        _ => actual.clone(),
    }
}

/// Whether the value passes, if the pattern is a test rather than a value.
fn test(pattern: &Value, actual: &Value) -> Option<bool> {
    let tests = pattern.as_object().filter(|tests| !tests.is_empty())?;
    tests.iter().try_fold(true, |all, (name, argument)| {
        let holds = match name.as_str() {
            "$not" => !fits(argument, actual),
            "$contains" => actual.as_str().zip(argument.as_str()).is_some_and(|(text, part)| text.contains(part)),
            _ => return None,
        };
        Some(all && holds)
    })
}

fn nearest(pattern: &Value, candidates: &[Value]) -> Option<Value> {
    candidates.iter().map(|candidate| view(pattern, candidate)).min_by_key(|view| distance(pattern, view))
}

fn distance(pattern: &Value, view: &Value) -> usize {
    match pattern {
        _ if pattern == view => 0,
        Value::Object(fields) => fields.iter().map(|(name, field)| distance(field, &view[name])).sum::<usize>().max(1),
        _ => 1,
    }
}

/// Lets a pattern say what a Secret holds as a manifest would: in plain text.
fn with_string_data(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(data) = object["data"].as_object().filter(|_| object["kind"] == "Secret") {
        let decode = |value: &Value| String::from_utf8(STANDARD.decode(value.as_str()?).ok()?).ok();
        object["stringData"] = data.iter().filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect();
    }
    object
}

fn hide_data(wanted: &mut Value, actual: &mut Value) {
    const HIDDEN: &str = "(hidden)";
    for field in ["data", "stringData"] {
        for (key, value) in actual.get_mut(field).and_then(Value::as_object_mut).into_iter().flatten() {
            if !value.is_null() {
                *value = if *value == wanted[field][key] { HIDDEN } else { "(hidden, and different)" }.into();
            }
        }
        let values = wanted.get_mut(field).and_then(Value::as_object_mut).into_iter().flat_map(|it| it.values_mut());
        values.filter(|value| !value.is_null()).for_each(|value| *value = HIDDEN.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_pattern_names_must_fit() {
        let actual = json!({"a": 1, "text": "one two", "list": [{"k": 1, "v": 2}, {"k": 3, "v": 4}], "none": []});
        for (pattern, wanted) in [
            (json!({"a": 1}), true),
            (json!({"a": "1"}), false),
            (json!({"b": null, "c": {"d": null}}), true),
            (json!({"a": null}), false),
            (json!({"b": {}}), false),
            (json!({"list": [{"k": 3}, {"v": 2}], "none": []}), true),
            (json!({"list": [{"k": 3, "v": 2}]}), false),
            (json!({"list": []}), false),
            (json!({"none": [1]}), false),
            (json!({"a": {"$not": null}, "list": {"$not": [{"k": 2}]}}), true),
            (json!({"b": {"$not": null}}), false),
            (json!({"text": {"$contains": "e t", "$not": "one"}}), true),
            (json!({"text": {"$contains": "three", "$not": "one"}}), false),
        ] {
            assert_eq!(fits(&pattern, &actual), wanted, "{pattern}");
        }
    }

    #[test]
    fn a_difference_is_from_the_nearest_object_and_item() {
        let objects = [json!({"a": 0}), json!({"a": 1, "b": 2, "list": [{"k": 0, "v": 0}, {"k": 1, "v": 3}]})];
        let difference = difference(&json!({"a": 1, "list": [{"k": 1, "v": 2}]}), &objects).unwrap();
        let changed: Vec<_> = difference.lines().filter(|line| !line.starts_with(' ')).collect();
        let changed: Vec<_> = changed.iter().map(|line| line.replace(' ', "")).collect();
        assert_eq!(changed, ["-v:2", "+v:3"], "{difference}");
    }

    #[test]
    fn a_secret_is_compared_in_plain_text_and_never_shown() {
        let secret = [json!({"kind": "Secret", "data": {"key": "aHVudGVyMg=="}})];
        assert!(expect(&json!({"stringData": {"key": "hunter2"}}), &secret).is_ok());
        let pattern = json!({"kind": "Secret", "data": null, "stringData": {"key": "hunter3"}});
        let shown = difference(&pattern, &secret).unwrap();
        assert!(shown.contains("different") && !shown.contains("hunter") && !shown.contains("aHVu"), "{shown}");
    }
}
