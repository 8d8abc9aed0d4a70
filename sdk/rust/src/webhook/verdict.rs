//! What a validator or a mutator returns.

use std::fmt::Display;

use crate::wit::reviews;

/// Whether a request may go on, and what its client is told. It goes to the client, and never into the log.
///
/// ```
/// # use bulkhead_sdk::prelude::*;
/// fn check(replicas: u32, name: &str) -> Verdict {
///     let mut verdict = Verdict::allow();
///     if replicas == 1 {
///         verdict = verdict.warn("one replica is down during each update");
///     }
///     if name.len() > 20 {
///         verdict = verdict.and_invalid("metadata.name", "it may have 20 characters");
///     }
///     verdict
/// }
/// assert!(check(1, "shop").is_allowed());
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Verdict {
    denial: Option<String>,
    /// Fields and messages.
    causes: Vec<(String, String)>,
    warnings: Vec<String>,
}

impl Verdict {
    /// The request may go on.
    pub fn allow() -> Self {
        Self::default()
    }

    /// Refuses the request as forbidden.
    pub fn deny(message: impl Display) -> Self {
        Self { denial: Some(message.to_string()), ..Self::default() }
    }

    /// Refuses the request because of one field, such as `spec.ports[0].name`, as the API server's own validation does.
    pub fn invalid(field: impl Display, message: impl Display) -> Self {
        Self::allow().and_invalid(field, message)
    }

    /// Refuses the request because of this field too.
    pub fn and_invalid(mut self, field: impl Display, message: impl Display) -> Self {
        self.causes.push((field.to_string(), message.to_string()));
        self
    }

    /// Adds a warning, which kubectl prints whether or not the request goes on.
    pub fn warn(mut self, message: impl Display) -> Self {
        self.warnings.push(message.to_string());
        self
    }

    /// Whether the request may go on.
    pub fn is_allowed(&self) -> bool {
        self.denial.is_none() && self.causes.is_empty()
    }

    pub(super) fn deliver(self, admission: &reviews::Admission) -> reviews::Verdict {
        self.warnings.iter().for_each(|warning| admission.warn(warning));
        if self.is_allowed() {
            return reviews::Verdict::Allow;
        }
        let causes = self.causes.into_iter().map(|(field, message)| reviews::Cause { field, message, reason: None });
        let message = self.denial.unwrap_or_default();
        reviews::Verdict::Deny(reviews::Denial { message, causes: causes.collect(), code: None, reason: None })
    }
}
