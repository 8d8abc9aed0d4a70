//! Cuts a stream into pieces that can be parsed alone, as `kubectl` does.

use serde_json::value::RawValue;

/// Each piece, with the number of lines before it. A piece is most often one document.
pub(crate) fn pieces(mut text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut lines = 0;
    let mut next_separator = 0;
    std::iter::from_fn(move || {
        if next_separator == 0 {
            // YAML 1.2 wants a space before this comment.
            text = text.strip_prefix("---").filter(|rest| rest.starts_with('#')).unwrap_or(text);
            next_separator = length_to_separator(text);
        }
        let length = length_of_json_before_more(&text[..next_separator]).unwrap_or(next_separator);
        let (piece, rest) = text.split_at(length);
        let lines_before = lines;
        lines += piece.matches('\n').count();
        next_separator -= length;
        text = rest;
        (!piece.is_empty()).then_some((lines_before, piece))
    })
}

/// A directive, such as `%YAML 1.1`, stays with the document after it.
fn length_to_separator(text: &str) -> usize {
    let mut length = 0;
    let mut follows_directive = false;
    for line in text.split_inclusive('\n') {
        if !is_separator(line) {
            follows_directive |= line.starts_with('%');
        } else if length == 0 || follows_directive {
            follows_directive = false;
        } else {
            break;
        }
        length += line.len();
    }
    length
}

fn is_separator(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#']))
}

/// Where the first JSON object ends, if more follows it with no `---` between them.
fn length_of_json_before_more(text: &str) -> Option<usize> {
    let json = text.strip_prefix("---").unwrap_or(text).trim_start();
    if !json.starts_with('{') {
        return None;
    }
    let mut objects = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
    objects.next()?.ok()?;
    let rest = &json[objects.byte_offset()..];
    let is_more = rest.trim_start_matches([' ', '\t']).starts_with(['{', '\r', '\n']) && !rest.trim_start().is_empty();
    is_more.then(|| text.len() - rest.len())
}
