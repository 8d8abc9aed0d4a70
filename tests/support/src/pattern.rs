//! Comparing only the fields that a test cares about.

use anyhow::{Result, ensure};
use serde_json::Value;

/// Checks a value against a pattern, and names the first difference.
///
/// An object matches if the pattern's fields do, where `null` stands for an absent field. A list matches if each item of
/// the pattern matches some item, and an empty list matches only itself. Anything else must be equal.
pub fn matches(actual: &Value, pattern: &Value) -> Result<()> {
    compare(actual, pattern, "")
}

fn compare(actual: &Value, pattern: &Value, path: &str) -> Result<()> {
    match (actual, pattern) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, wanted) in fields {
                compare(&actual[name], wanted, &format!("{path}.{name}"))?;
            }
        }
        (Value::Array(items), Value::Array(wanted)) if !wanted.is_empty() => {
            for wanted in wanted {
                let found = items.iter().any(|item| matches(item, wanted).is_ok());
                ensure!(found, "{path} has no item like {wanted}; it is {actual}");
            }
        }
        _ => ensure!(actual == pattern, "{path} is {actual}, not {pattern}"),
    }
    Ok(())
}
