//! JSON for a reader that takes it for YAML, as the API server does with the body of an apply.
//!
//! Most JSON means the same as YAML, but not all. YAML 1.1 has no `\/` and no surrogate pairs, folds U+0085 like a line
//! break, refuses control characters, and wants a key to be short and on the line of its colon.

use std::fmt::Write as _;

/// A longer key needs the `?` that announces it.
const LONGEST_IMPLICIT_KEY: usize = 1000;

/// Splits valid JSON into its strings, with their quotes, and the text between them.
pub fn split_strings(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match json.bytes().position(|byte| byte == b'"') {
            Some(0) => string_length(json),
            next_string => next_string.unwrap_or(json.len()),
        };
        let (piece, rest) = json.split_at(length);
        json = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

fn string_length(json: &str) -> usize {
    let mut is_escaped = false;
    let content = json.bytes().skip(1).position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    });
    content.map_or(json.len(), |length| length + 2)
}

/// Valid JSON as YAML of the same meaning. That is JSON too, unless it has a key of over 1,000 bytes.
///
/// It fails if a string has half a surrogate pair, which is no text.
pub fn from_json(json: &str) -> serde_json::Result<String> {
    // So short a text cannot have a long key.
    if json.len() <= LONGEST_IMPLICIT_KEY && is_alike_in_yaml(json) {
        return Ok(json.into());
    }
    let mut yaml = String::with_capacity(json.len());
    let mut last_string = 0;
    for piece in split_strings(json) {
        if piece.starts_with('"') {
            last_string = yaml.len();
            write_string(piece, &mut yaml)?;
            continue;
        }
        if yaml.len() - last_string > LONGEST_IMPLICIT_KEY && piece.trim_start().starts_with(':') {
            yaml.insert_str(last_string, "? ");
        }
        yaml.extend(piece.split_ascii_whitespace());
    }
    Ok(yaml)
}

fn is_alike_in_yaml(json: &str) -> bool {
    json.bytes().all(|byte| matches!(byte, b' '..=b'~')) && !json.contains("\\u") && !json.contains("\\/")
}

fn write_string(quoted: &str, yaml: &mut String) -> serde_json::Result<()> {
    if is_alike_in_yaml(quoted) {
        yaml.push_str(quoted);
        return Ok(());
    }
    let text: String = serde_json::from_str(quoted)?;
    for character in serde_json::to_string(&text)?.chars() {
        match character {
            '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                _ = write!(yaml, "\\u{:04x}", u32::from(character));
            }
            _ => yaml.push(character),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_ends_at_its_first_quote_that_is_not_escaped() {
        let pieces: Vec<_> = split_strings(r#"{"a\"b\\":["",1]}"#).collect();
        assert_eq!(pieces, ["{", r#""a\"b\\""#, ":[", r#""""#, ",1]}"]);
    }

    #[test]
    fn what_yaml_reads_otherwise_is_spelled_anew() {
        let json = "{\"a\"\n:\t[\"\\ud83c\\udf89 \\/ \\\\/ \u{85}\", 1]}";
        assert_eq!(from_json(json).unwrap(), "{\"a\":[\"\u{1f389} / \\\\/ \\u0085\",1]}");
        assert!(from_json(r#""\ud83c""#).is_err());
    }

    #[test]
    fn short_plain_json_reads_the_same_with_its_spaces() {
        let json = r#" {"a" :1 , "b": [ "x: #y" ,null ], "c\"":{ }} "#;
        let read: serde_json::Value = crate::document(&from_json(json).unwrap()).unwrap();
        assert_eq!(read, serde_json::from_str::<serde_json::Value>(json).unwrap());
    }

    #[test]
    fn only_a_long_key_is_announced() {
        let long = "x".repeat(2000);
        assert_eq!(from_json(&format!(r#"{{"{long}":"{long}"}}"#)).unwrap(), format!(r#"{{? "{long}":"{long}"}}"#));
    }
}
