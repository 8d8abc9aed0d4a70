//! Takes the values of `config` out of what a plugin says about them. They may be secret, and parsers quote them.

use std::cmp::Reverse;
use std::ops::Range;

use serde_json::{Map, Value};

/// So many characters of a value give it away, even if the rest was cut off.
const TELLING_PREFIX: usize = 24;
/// Shorter ones count only in quotes, since any sentence might have them by chance.
const SHORTEST_BARE_STRING: usize = 3;
const SHORTEST_BARE_NUMBER: usize = 6;

/// Puts each value's key in its place, as in `invalid type: string <config.port>`.
pub(crate) fn redact(message: &str, config: &Map<String, Value>) -> String {
    let mut found = Vec::new();
    config.iter().for_each(|(key, value)| search(message, value, &format!("config.{key}"), &mut found));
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
        Value::String(text) => {
            note(text, SHORTEST_BARE_STRING);
            for quoted in [format!("{text:?}"), value.to_string()] {
                note(&quoted[1..quoted.len() - 1], SHORTEST_BARE_STRING);
            }
        }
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
    let prefix = text.char_indices().nth(TELLING_PREFIX).map_or(text, |(end, _)| &text[..end]);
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
