//! Why a pass ends early.

use std::fmt::{self, Display};

use bulkhead_sdk::ApiError;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A message never quotes a Secret's data, nor a proxy's URL, which may hold a password.
#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// Something for the cluster's owner to see, as an event.
    Reported(Reason, String),
    /// Another writer came first. The next pass starts from what it wrote.
    Race(String),
    /// The host or the API server could not answer.
    Unanswered(String),
}

/// The `reason` of an event, spelt as here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    ForeignUserData,
    WaitingForCluster,
    InputMissing,
    ImageUnavailable,
    InvalidRelease,
    AMINotFound,
    CoreConfigsIncomplete,
    InvalidConfig,
    ConfigNotPropagated,
    WriteFailed,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure::Reported(self, message.into())
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Unanswered(error.message)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reported(reason, message) => write!(f, "{reason:?}: {message}"),
            Self::Race(message) | Self::Unanswered(message) => f.write_str(message),
        }
    }
}
