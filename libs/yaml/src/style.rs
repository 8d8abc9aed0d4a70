//! How a string must be written so that YAML 1.1 and 1.2 readers all get it back.

use crate::scalar::unsigned;

pub(crate) enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

pub(crate) fn of(text: &str) -> Style {
    if text.contains('\n') && fits_literal(text) {
        Style::Literal
    } else if !text.chars().all(is_printable) || resembles_another_type(text) {
        Style::DoubleQuoted
    } else if resembles_syntax(text) {
        Style::SingleQuoted
    } else {
        Style::Plain
    }
}

/// Whether `c` may stand for itself within a line. YAML 1.1 takes U+2028 and U+2029 for line breaks.
pub(crate) fn is_printable(c: char) -> bool {
    !matches!(c, '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_literal(text: &str) -> bool {
    // Trailing blank lines would need `|+`, which also swallows any blank line put between two documents.
    let last_line = text.strip_suffix('\n').unwrap_or(text).rsplit('\n').next().unwrap_or_default();
    !last_line.trim_matches([' ', '\t']).is_empty() && text.chars().all(|c| is_printable(c) || c == '\n' || c == '\t')
}

fn resembles_syntax(text: &str) -> bool {
    let first_word = text.split(' ').next().unwrap_or_default();
    matches!(first_word, "" | "-" | "?" | "---" | "...")
        || text.starts_with([',', '[', ']', '{', '}', '#', '&', '*', '!', '|', '>', '\'', '"', '%', '@', '`'])
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

/// Errs on the side of quoting, since readers disagree on the details.
fn resembles_another_type(text: &str) -> bool {
    const WORDS: [&str; 13] = ["", "~", "null", "y", "n", "yes", "no", "on", "off", "true", "false", "<<", "="];
    WORDS.iter().any(|word| word.eq_ignore_ascii_case(text)) || resembles_number(text) || resembles_timestamp(text)
}

fn resembles_number(text: &str) -> bool {
    if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) {
        return false;
    }
    let text = unsigned(text).replace('_', "").to_ascii_lowercase();
    if let Some(digits) = ["0x", "0o", "0b"].iter().find_map(|radix| text.strip_prefix(radix)) {
        return unsigned(digits).bytes().all(|byte| byte.is_ascii_hexdigit());
    }
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, ""));
    let is_decimal = !mantissa.is_empty()
        && mantissa.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b':'))
        && unsigned(exponent).bytes().all(|byte| byte.is_ascii_digit());
    is_decimal || text == ".inf" || text == ".nan"
}

fn resembles_timestamp(text: &str) -> bool {
    text.split_once('-').is_some_and(|(year, rest)| {
        year.len() == 4
            && year.bytes().all(|byte| byte.is_ascii_digit())
            && rest.bytes().all(|byte| byte.is_ascii_digit() || b"-+:., TtZ".contains(&byte))
    })
}
