//! Takes the values of `config` and of Secrets out of what a plugin says about them, since parsers quote their input.

use std::cmp::Reverse;
use std::ops::Range;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

/// So many characters of a value give it away, even if the rest was cut off.
const TELLING_PREFIX: usize = 24;
/// Shorter ones count only in quotes, since any sentence might have them by chance.
const SHORTEST_BARE_STRING: usize = 3;
const SHORTEST_BARE_NUMBER: usize = 6;

/// Puts each value's key in its place, as in `invalid type: string <config.port>`.
pub fn redact(message: &str, config: &Map<String, Value>) -> String {
    let mut found = Vec::new();
    config.iter().for_each(|(key, value)| search(message, value, &format!("config.{key}"), &mut found));
    replace(message, found)
}

/// Takes out the values of these Secrets, which are JSON. A value may be quoted as it is stored, or decoded.
pub(crate) fn redact_secrets(message: &str, secrets: impl IntoIterator<Item = String>) -> String {
    let mut found = Vec::new();
    for secret in secrets {
        visit_values(&secret, |key, value| {
            search(message, &value.into(), &format!("data.{key} of a Secret"), &mut found);
        });
    }
    replace(message, found)
}

/// A message that has none of these has nothing of the Secret to take out.
pub(crate) fn prefixes_of(secret: &str) -> Vec<Box<str>> {
    let mut prefixes = Vec::new();
    visit_values(secret, |_, value| {
        prefixes.extend(spellings(prefix_of(value)).iter().map(|text| Box::from(prefix_of(text))));
    });
    prefixes.dedup();
    prefixes
}

fn visit_values(secret: &str, mut visit: impl FnMut(&str, &str)) {
    let secret: Value = serde_json::from_str(secret).unwrap_or_default();
    // A token's Secret holds its own namespace, which many an error names.
    let is_public = |value: &str| ["name", "namespace"].iter().any(|field| secret["metadata"][field] == value);
    for (key, stored) in secret["data"].as_object().into_iter().flatten() {
        let stored = stored.as_str().unwrap_or_default();
        let decoded = String::from_utf8(STANDARD.decode(stored).unwrap_or_default()).unwrap_or_default();
        for value in [stored, decoded.trim()].into_iter().filter(|value| !value.is_empty() && !is_public(value)) {
            visit(key, value);
        }
    }
}

/// As it is, and as Rust and JSON escape it.
fn spellings(text: &str) -> [String; 3] {
    let unquoted = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    [text.to_owned(), unquoted(format!("{text:?}")), unquoted(Value::from(text).to_string())]
}

fn prefix_of(text: &str) -> &str {
    text.char_indices().nth(TELLING_PREFIX).map_or(text, |(end, _)| &text[..end])
}

fn replace(message: &str, mut found: Vec<(Range<usize>, String)>) -> String {
    found.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let mut redacted = String::new();
    let mut done = 0;
    for (range, key) in found {
        if range.start >= done {
            redacted += &format!("{}<{key}>", &message[done..range.start]);
        }
        done = done.max(range.end);
    }
    redacted + &message[done..]
}

fn search(message: &str, value: &Value, key: &str, found: &mut Vec<(Range<usize>, String)>) {
    let mut note = |text: &str, shortest_bare: usize| {
        found.extend(occurrences(message, text, text.len() >= shortest_bare).map(|range| (range, key.to_owned())));
    };
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::Number(number) => note(&number.to_string(), SHORTEST_BARE_NUMBER),
        Value::String(text) => spellings(text).iter().for_each(|text| note(text, SHORTEST_BARE_STRING)),
        Value::Array(items) => {
            (0..).zip(items).for_each(|(index, item)| search(message, item, &format!("{key}[{index}]"), found));
        }
        Value::Object(members) => {
            members.iter().for_each(|(name, member)| search(message, member, &format!("{key}.{name}"), found));
        }
    }
}

/// Where `text` stands in quotes, which the range then includes, or as a word of its own if `bare` counts.
fn occurrences<'a>(message: &'a str, text: &'a str, bare: bool) -> impl Iterator<Item = Range<usize>> + 'a {
    let prefix = prefix_of(text);
    let starts = message.match_indices(prefix).map(|(start, _)| start).take_while(|_| !text.is_empty());
    starts.filter_map(move |start| {
        let common = message[start..].chars().zip(text.chars()).take_while(|(one, other)| one == other);
        let end = start + common.map(|(same, _)| same.len_utf8()).sum::<usize>();
        let before = message[..start].chars().next_back();
        let after = message[end..].chars().next();
        if before == after && matches!(before, Some('"' | '\'' | '`')) {
            return Some(start - 1..end + 1);
        }
        let is_word = [before, after].iter().flatten().all(|neighbour| !neighbour.is_alphanumeric());
        (prefix != text || (bare && is_word)).then_some(start..end)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secrets_value_goes_in_either_form_and_its_name_stays() {
        let data = json!({"password": STANDARD.encode("hunter2\n"), "namespace": STANDARD.encode("shop")});
        let secret = json!({"metadata": {"namespace": "shop", "name": "login"}, "data": data});
        assert_eq!(
            redact_secrets("shop/login: hunter2 or aHVudGVyMgo= is wrong", [secret.to_string()]),
            "shop/login: <data.password of a Secret> or <data.password of a Secret> is wrong"
        );
    }

    #[test]
    fn a_value_gives_way_to_its_key_however_it_is_quoted() {
        let config = json!({
            "port": "hunter2", "size": 1, "empty": "", "short": "a",
            "logins": [{"key": "say \"é\"\n"}], "pem": "0123456789abcdefghijklmnopqrstuvwxyz",
        });
        for (message, redacted) in [
            (
                r#"port: invalid type: string "hunter2", expected u16"#,
                "port: invalid type: string <config.port>, expected u16",
            ),
            ("hunter2 is not a number", "<config.port> is not a number"),
            ("invalid value: integer `1`", "invalid value: integer <config.size>"),
            (r#"bad: "say \"é\"\n"."#, "bad: <config.logins[0].key>."),
            ("bad: 0123456789abcdefghijklmnopqrs", "bad: <config.pem>"),
            ("'a' must be a number above 1", "<config.short> must be a number above 1"),
        ] {
            assert_eq!(redact(message, config.as_object().unwrap()), redacted);
        }
    }
}
