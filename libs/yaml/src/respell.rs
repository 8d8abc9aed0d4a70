//! Respells what `kubectl` reads and YAML 1.2 forbids.
//!
//! Only the parser knows whether a `#` or a tab is inside a string, so each change is made where it has just refused
//! the text. A text that it accepts is never changed, and a change of YAML moves no line.

use granit_parser::{ErrorKind, Parser, ScanError};
use serde_json::value::RawValue;

use crate::json;

/// The text without the cause of this error, if `kubectl` would not have minded it.
pub(crate) fn respell(text: &str, error: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        ErrorKind::CommentNotSeparated if after.starts_with('#') => Some(format!("{before} {after}")),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some(format!("{before}'-'{}", after.strip_prefix('-')?)),
        ErrorKind::UnknownQuotedScalarEscape => Some(before.to_owned() + &without_escaped_apostrophes(after)?),
        ErrorKind::TabInBlockIndentation => {
            let (lines, indentation) = before.rsplit_once('\n')?;
            ends_within_brackets(lines).then(|| format!("{lines}\n{}{after}", indentation.replace('\t', " ")))
        }
        // A `|` or `>` on a line of its own, and no further in than its key.
        ErrorKind::SimpleKeyExpected if after.starts_with(['|', '>']) => Some(format!("{before} {after}")),
        ErrorKind::SimpleKeyExpected | ErrorKind::UnknownAnchor if after.starts_with('*') => {
            let (alias, rest) = after.split_at(after.find(char::is_whitespace)?);
            Some(format!("{before}{} :{rest}", alias.strip_suffix(':').filter(|alias| *alias != "*")?))
        }
        ErrorKind::InvalidBlockScalarIndent if after.starts_with('#') && before.ends_with(' ') => {
            Some(before.trim_end_matches(' ').to_owned() + after)
        }
        _ => {
            serde_json::from_str::<&RawValue>(text).ok()?;
            json::from_json(text).ok().filter(|yaml| yaml != text)
        }
    }
}

/// `text` starts with a string in double quotes. None if that has no `\'`.
fn without_escaped_apostrophes(text: &str) -> Option<String> {
    let mut respelled = String::from('"');
    let mut characters = text.strip_prefix('"')?.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => match characters.next()? {
                '\'' => respelled.push('\''),
                escaped => respelled.extend(['\\', escaped]),
            },
            _ => respelled.push(character),
        }
    }
    respelled.push('"');
    respelled.push_str(characters.as_str());
    (respelled.len() < text.len()).then_some(respelled)
}

/// Indentation means nothing there.
fn ends_within_brackets(text: &str) -> bool {
    let error = Parser::new_from_str(text).find_map(Result::err);
    error.is_some_and(|error| matches!(error.kind(), ErrorKind::UnclosedFlowCollection { .. }))
}
