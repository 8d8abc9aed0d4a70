//! Finds a key that a JSON Schema does not know, and the known one that was probably meant.

use serde_json::Value;

/// How many references and wrappers may lie between a value and its schema. A plugin's schema may be circular.
const MOST_INDIRECTIONS: usize = 8;

/// A message about the first unknown key in `value`, whose own place is `path`.
pub fn unknown_key(schema: &Value, value: &Value, path: &str) -> Option<String> {
    search(schema, schema, value, path)
}

fn search(root: &Value, schema: &Value, value: &Value, path: &str) -> Option<String> {
    let schema = std::iter::successors(Some(schema), |schema| inner(root, schema)).take(MOST_INDIRECTIONS).last()?;
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(position, item)| search(root, &schema["items"], item, &format!("{path}[{position}]"))),
        Value::Object(members) => members.iter().find_map(|(key, member)| match schema["properties"].get(key) {
            Some(known) => search(root, known, member, &below(key)),
            None if schema["additionalProperties"] == false && schema.get("patternProperties").is_none() => {
                Some(format!("unknown key {:?}: {}", below(key), advice(key, &schema["properties"])))
            }
            None => search(root, &schema["additionalProperties"], member, &below(key)),
        }),
        _ => None,
    }
}

/// The schema that this one refers to, or makes optional.
fn inner<'a>(root: &'a Value, schema: &'a Value) -> Option<&'a Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return root.pointer(reference.strip_prefix('#')?);
    }
    let alternatives = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].as_array())?;
    match alternatives.iter().filter(|alternative| alternative["type"] != "null").collect::<Vec<_>>()[..] {
        [only] => Some(only),
        _ => None,
    }
}

fn advice(key: &str, properties: &Value) -> String {
    let known: Vec<_> = properties.as_object().into_iter().flat_map(|all| all.keys()).map(String::as_str).collect();
    let short = |text: &str| text.to_lowercase().chars().take(64).collect::<String>();
    let likeness = |other: &str| strsim::jaro_winkler(&short(key), &short(other));
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        None => "remove it, as there are no keys here".into(),
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean {nearest:?}?"),
        Some(nearest) => format!("the nearest is {nearest:?}, of {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_circular_schema_ends_the_search() {
        assert_eq!(unknown_key(&json!({"$ref": "#"}), &json!({"a": {"b": 1}}), ""), None);
    }
}
