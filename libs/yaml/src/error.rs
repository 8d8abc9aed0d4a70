use granit_parser::{ErrorKind, Marker, ScanError};

use crate::limits::{MAX_ALIAS_BYTES, MAX_BYTES, MAX_DEPTH, MAX_NODES};

/// Why a text was refused, and where. It never quotes the text, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct Error {
    line: usize,
    column: usize,
    problem: Problem,
}

impl Error {
    /// The line of the problem, counted from 1 across all documents.
    pub fn line(&self) -> usize {
        self.line
    }

    /// The column of the problem, in characters and counted from 1.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The same error, of a text that came after so many lines.
    pub(crate) fn after_lines(self, lines: usize) -> Self {
        Self { line: self.line + lines, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0}")]
    Syntax(ErrorKind),
    #[error("this character is not allowed here; put the value in double quotes")]
    Character,
    #[error("a Markdown code fence is not YAML; remove this line")]
    CodeFence,
    #[error("{0}; this line or the one before has a no-break space, which YAML does not take for a space")]
    NoBreakSpace(ErrorKind),
    #[error("duplicate key; remove one of the two, or put `---` between two documents")]
    DuplicateKey,
    #[error("a key must be a string, number or boolean; put it in quotes")]
    Key,
    #[error("`<<` takes a mapping or a list of mappings")]
    Merge,
    #[error("an alias cannot be used inside its own anchor")]
    Cycle,
    #[error("JSON has no infinity or NaN; put the value in quotes")]
    NotFinite,
    #[error("the value does not fit its tag")]
    Tag,
    #[error("a second document starts here, but only one is expected")]
    SecondDocument,
    #[error("the text is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the text has more than the limit of {MAX_NODES} keys and values")]
    TooManyNodes,
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("anchors and aliases expand to more than the limit of {} MiB", MAX_ALIAS_BYTES >> 20)]
    TooManyAliases,
}

impl Problem {
    pub(crate) fn at(self, place: Marker) -> Error {
        Error { line: place.line(), column: place.col() + 1, problem: self }
    }
}

/// Explains the parser's `error`, looking in `text` for what pasting from a web page leaves behind.
pub(crate) fn syntax(error: &ScanError, text: &str) -> Error {
    let line =
        |back: usize| error.marker().line().checked_sub(1 + back).and_then(|n| text.lines().nth(n)).unwrap_or_default();
    let problem = match error.kind() {
        _ if line(0).starts_with("```") => Problem::CodeFence,
        // The parser's own message would show the character.
        ErrorKind::UnexpectedCharacter { .. } => Problem::Character,
        ErrorKind::RecursionLimitExceeded => Problem::TooDeep,
        kind if line(0).contains('\u{a0}') || line(1).contains('\u{a0}') => Problem::NoBreakSpace(kind.clone()),
        kind => Problem::Syntax(kind.clone()),
    };
    problem.at(*error.marker())
}
