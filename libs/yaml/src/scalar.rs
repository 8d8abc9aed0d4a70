//! What a scalar means to Kubernetes, whose reader follows YAML 1.1 with Go's number syntax.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ScalarStyle, Tag};
use serde_json::Value;

use crate::error::Problem;

const STANDARD_TAGS: &str = "tag:yaml.org,2002:";

pub(crate) fn resolve(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Problem> {
    let typed = match tag {
        None if style == ScalarStyle::Plain => plain(&text)?,
        None => None,
        Some(tag) => tagged(&text, tag)?,
    };
    Ok(typed.unwrap_or_else(|| Value::String(text.into_owned())))
}

/// yq writes the tag that is otherwise implied.
pub(crate) fn is_merge(key: &str, style: ScalarStyle, tag: Option<&Tag>) -> bool {
    let is_tagged = |tag: &Tag| tag.suffix_in_namespace(STANDARD_TAGS).as_deref() == Some("merge");
    key == "<<" && tag.map_or(style == ScalarStyle::Plain, is_tagged)
}

/// The value of an unquoted scalar, or `None` if it is a string.
fn plain(text: &str) -> Result<Option<Value>, Problem> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Some(false.into()),
        ".nan" | ".NaN" | ".NAN" => return Err(Problem::NotFinite),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return Err(Problem::NotFinite),
        _ if text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) && !text.starts_with("._") => {
            let text = text.replace('_', "");
            integer(&text).or_else(|| float(&text))
        }
        _ => None,
    })
}

fn tagged(text: &str, tag: &Tag) -> Result<Option<Value>, Problem> {
    let value = match tag.suffix_in_namespace(STANDARD_TAGS).as_deref() {
        Some("null") => plain(text)?.filter(Value::is_null),
        Some("bool") => plain(text)?.filter(Value::is_boolean),
        Some("int") => plain(text)?.filter(|value| value.is_i64() || value.is_u64()),
        Some("float") => plain(text)?.filter(Value::is_number),
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
            bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Value::String)
        }
        _ => return Ok(None),
    };
    value.map(Some).ok_or(Problem::Tag)
}

pub(crate) fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Value> {
    let digits = unsigned(text);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, digits),
        _ => (10, digits),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') { 0_i64.checked_sub_unsigned(magnitude).map(Value::from) } else { Some(magnitude.into()) }
}

fn float(text: &str) -> Option<Value> {
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // Kubernetes goes through JSON text, where Go drops a zero fraction: `replicas: 2.0` is the integer 2.
    Some(integer(&float.to_string()).filter(|_| float.fract() == 0.0).unwrap_or(float.into()))
}
