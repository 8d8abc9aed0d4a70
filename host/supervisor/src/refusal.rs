//! Why a plugin's files were not loaded.

use std::fmt::{self, Display};
use std::io;

use bulkhead_capability::log::cut;

#[derive(Clone, Debug)]
pub struct Refusal {
    /// Names the file at fault.
    pub cause: String,
    /// Whether its settings, as far as they could be read, say that the host needs it.
    pub required: bool,
    /// The same files may load at another attempt.
    pub(crate) transient: bool,
}

impl Refusal {
    /// An I/O error, however deep among the causes, is no fault of the files.
    pub(crate) fn new(error: &anyhow::Error, required: bool) -> Self {
        let transient = error.chain().any(|cause| cause.is::<io::Error>());
        Self { cause: cut(&format!("{error:#}"), 4096).into(), required, transient }
    }
}

/// Marks a failure of a registry or of the API server as worth another attempt.
pub(crate) fn transient(error: anyhow::Error) -> anyhow::Error {
    io::Error::other(format!("{error:#}")).into()
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Refusal {}
