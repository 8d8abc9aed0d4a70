//! How a scenario that did not pass is reported.

use std::fmt::{self, Display};

const LOG_LINES_SHOWN: usize = 60;

pub struct Failure {
    pub(super) cause: anyhow::Error,
    /// Of the run that failed.
    pub(super) log: String,
}

impl Failure {
    pub(super) fn context(self, context: String) -> Self {
        Self { cause: self.cause.context(context), ..self }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(cause: anyhow::Error) -> Self {
        Self { cause, log: String::new() }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", format!("{:#}", self.cause).trim_end())?;
        let lines: Vec<_> = self.log.lines().collect();
        if !lines.is_empty() {
            let skipped = lines.len().saturating_sub(LOG_LINES_SHOWN);
            let extent = if skipped > 0 { format!(", without its first {skipped} lines") } else { String::new() };
            writeln!(f, "\nThe plugin's log{extent}:\n{}", lines[skipped..].join("\n"))?;
        }
        Ok(())
    }
}
