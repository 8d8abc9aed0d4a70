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
        let length = if json.starts_with('"') { string_length(json) } else { json.find('"').unwrap_or(json.len()) };
        let (piece, rest) = json.split_at(length);
        json = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

fn string_length(json: &str) -> usize {
    let is_escaped = |quote: usize| json[..quote].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1;
    let mut quotes = json.match_indices('"').skip(1).map(|(position, _)| position);
    quotes.find(|quote| !is_escaped(*quote)).map_or(json.len(), |quote| quote + 1)
}

/// Valid JSON as YAML of the same meaning. That is JSON too, unless it has a key of over 1,000 bytes.
///
/// It fails if a string has half a surrogate pair, which is no text.
pub fn from_json(json: &str) -> serde_json::Result<String> {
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

fn write_string(quoted: &str, yaml: &mut String) -> serde_json::Result<()> {
    if quoted.is_ascii() && !quoted.contains('\x7f') && !quoted.contains("\\u") && !quoted.contains("\\/") {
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
    fn only_a_long_key_is_announced() {
        let long = "x".repeat(2000);
        assert_eq!(from_json(&format!(r#"{{"{long}":"{long}"}}"#)).unwrap(), format!(r#"{{? "{long}":"{long}"}}"#));
    }
}
