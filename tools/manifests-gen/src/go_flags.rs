//! Reads a command line as Go's `flag` package does, since providers' Makefiles are written for a Go program.

use std::{ffi::OsString, num::ParseIntError};

use clap::{Arg, ArgAction, Command};

/// Rewrites each flag of `command` as `--name=value` or `--name`, and drops those whose value is empty. Any other word
/// is passed on for clap to refuse, or to answer as it does `-h`.
pub fn to_clap(mut command: Command, words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    command.build();
    let mut words = words.into_iter();
    let mut rewritten: Vec<(Option<&Arg>, OsString)> = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = flag_of(&command, &word) else {
            rewritten.push((None, word));
            continue;
        };
        let mut long = OsString::from(if word.as_encoded_bytes().starts_with(b"--") { "" } else { "-" });
        long.push(&word);

        let is_switch = flag.get_num_args().is_some_and(|count| count.min_values() == 0);
        if !is_switch
            && !word.as_encoded_bytes().contains(&b'=')
            && let Some(value) = words.next()
        {
            long.push("=");
            long.push(value);
        }

        // The last value of a flag counts, even an empty one.
        if !matches!(flag.get_action(), ArgAction::Append) {
            rewritten.retain(|(earlier, _)| *earlier != Some(flag));
        }
        if !matches!(long.to_string_lossy().split_once('='), Some((_, ""))) {
            rewritten.push((Some(flag), long));
        }
    }
    rewritten.into_iter().map(|(_, word)| word).collect()
}

fn flag_of<'a>(command: &'a Command, word: &OsString) -> Option<&'a Arg> {
    let text = word.to_string_lossy();
    let undashed = text.strip_prefix("--").or_else(|| text.strip_prefix('-'))?;
    let name = undashed.split('=').next();
    command.get_arguments().find(|flag| flag.get_long() == name)
}

/// As `strconv.ParseBool`.
pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// As `strconv.ParseInt` with base 0, where a prefix chooses the base: `010` is 8.
pub fn integer(text: &str) -> Result<i64, ParseIntError> {
    let unsigned = text.trim_start_matches(['+', '-']);
    let sign = &text[..text.len() - unsigned.len()];
    let digits = unsigned.to_ascii_lowercase().replace('_', "");
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (16, rest),
        Some(("0o", rest)) => (8, rest),
        Some(("0b", rest)) => (2, rest),
        _ if digits.starts_with('0') => (8, &*digits),
        _ => (10, &*digits),
    };
    i64::from_str_radix(&format!("{sign}{digits}"), radix)
}
