//! How a call fails, whether the API server or the host refuses it.

use std::fmt::Display;
use std::time::Duration;

use bulkhead_budget::Shortage;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The failures that callers branch on. The contract's `error-kind` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    NotFound,
    KindNotServed,
    AlreadyExists,
    Conflict,
    Invalid,
    BadRequest,
    Forbidden,
    NotGranted,
    Expired,
    NotSynced,
    NotLeader,
    Unavailable,
    OutcomeUnknown,
    LimitExceeded,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The server's HTTP status, or 0.
    pub code: u16,
    pub reason: String,
    pub message: String,
    /// Of the server's `Status`, as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Box<str>>,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// Why the server finds an object invalid. Unlike `details`, these never quote a value.
    #[serde(skip)]
    pub causes: Box<[FieldError]>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// Such as `spec.ports[0].name`. An admission policy names none.
    pub field: String,
    /// Such as `FieldValueRequired`.
    pub reason: String,
    /// The value would do for a new object, but may not change.
    pub is_immutable: bool,
}

/// The API server's `Status` object.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    reason: String,
    message: String,
    details: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    causes: Vec<StatusCause>,
    retry_after_seconds: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusCause {
    reason: String,
    field: String,
    message: String,
}

impl From<StatusCause> for FieldError {
    /// The server has no reason for an immutable field, only these ways to say so, each after any value that it quotes.
    fn from(StatusCause { reason, field, message }: StatusCause) -> Self {
        let sayings = ["immutable", "cannot change", "may not change", "not be changed", "updates to statefulset spec"];
        let comment = match reason.as_str() {
            "FieldValueInvalid" => message.rsplit(": ").next().unwrap_or_default(),
            "FieldValueForbidden" => &message,
            _ => "",
        };
        let comment = comment.to_ascii_lowercase();
        Self { is_immutable: sayings.iter().any(|saying| comment.contains(saying)), field, reason }
    }
}

/// What is known of the request that a failure answers.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestInfo {
    pub writes: bool,
    /// The server quotes the object in some messages, so those about a Secret cannot be passed on.
    pub secret: bool,
}

impl Error {
    const LONGEST_MESSAGE: usize = 4096;
    const LONGEST_DETAILS: usize = 64 << 10;
    const MOST_CAUSES: usize = 32;
    const LONGEST_RETRY_AFTER: u64 = 300;
    const PENDING: &str = "ClusterPending";

    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(Self::LONGEST_MESSAGE));
        Self { kind, code: 0, reason: String::new(), message, details: None, retry_after: None, causes: Box::default() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(ErrorKind::BadRequest, message)
    }

    /// The host is still finding out about another cluster, and runs the key again once it has.
    pub fn pending(message: impl Display) -> Self {
        Self { reason: Self::PENDING.into(), ..Self::new(ErrorKind::NotSynced, message) }
    }

    pub fn is_pending(&self) -> bool {
        self.code == 0 && self.reason == Self::PENDING
    }

    /// A reply that is not what the API promises. serde's own text is left out, since it quotes the reply.
    pub fn unreadable(what: &str) -> Self {
        Self::new(ErrorKind::Other, format_args!("the API server sent {what} that cannot be read"))
    }

    /// From the body of a failed response, or with no `code` from a watch's ERROR event.
    pub(super) fn from_status(code: Option<u16>, retry_after: Option<u64>, body: &str, info: RequestInfo) -> Self {
        let status: Status = serde_json::from_str(body).unwrap_or_default();
        let code = code.unwrap_or(status.code);
        let json = status.details.as_deref().map(RawValue::get);
        let details: Details = json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let may_quote_secret = info.secret && info.writes && matches!(code, 400 | 422 | 500);
        let kind = match code {
            400 => ErrorKind::BadRequest,
            401 | 403 => ErrorKind::Forbidden,
            // A missing object is named; a path that nothing serves is not.
            404 if details.name.is_empty() => ErrorKind::KindNotServed,
            404 => ErrorKind::NotFound,
            409 if status.reason == "AlreadyExists" => ErrorKind::AlreadyExists,
            409 => ErrorKind::Conflict,
            410 => ErrorKind::Expired,
            413 | 422 => ErrorKind::Invalid,
            500 if is_unfit_apply(&status.message) => ErrorKind::Invalid,
            500.. if info.writes => ErrorKind::OutcomeUnknown,
            429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        };
        let message = if status.message.is_empty() {
            format!("the API server answered with status {code}")
        } else if may_quote_secret {
            let causes: String = details.causes.iter().map(|it| format!("; {}: {}", it.field, it.reason)).collect();
            format!("the API server refused the Secret with status {code}{causes} (its message may quote data)")
        } else {
            status.message
        };
        let retry_after = retry_after.or(details.retry_after_seconds);
        let retry_after = retry_after.map(|seconds| Duration::from_secs(seconds.min(Self::LONGEST_RETRY_AFTER)));
        let causes = details.causes.into_iter().take(Self::MOST_CAUSES).map(FieldError::from).collect();
        let details = json.filter(|json| !may_quote_secret && json.len() <= Self::LONGEST_DETAILS).map(Into::into);
        Self { code, reason: status.reason, details, retry_after, causes, ..Self::new(kind, message) }
    }
}

/// The server answers 500, with no reason, to an apply whose body does not fit its kind. It has then stored nothing.
fn is_unfit_apply(message: &str) -> bool {
    let breaks_schema = message.starts_with("failed to create typed patch object");
    let has_bad_value = message.starts_with("failed to convert new object")
        && message.contains("unable to convert unstructured object");
    breaks_schema || has_bad_value
}

/// The same call may succeed later.
impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Self {
        Self::new(ErrorKind::Unavailable, shortage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITE: RequestInfo = RequestInfo { writes: true, secret: false };

    #[test]
    fn a_missing_kind_is_told_from_a_missing_object() {
        let kind = |body| Error::from_status(Some(404), None, body, WRITE).kind;
        assert_eq!(kind(r#"{"reason":"NotFound","details":{"name":"a"}}"#), ErrorKind::NotFound);
        assert_eq!(kind(r#"{"reason":"NotFound","details":{}}"#), ErrorKind::KindNotServed);
        assert_eq!(kind("404 page not found"), ErrorKind::KindNotServed);
    }

    #[test]
    fn a_server_error_leaves_a_write_in_doubt() {
        assert_eq!(Error::from_status(Some(504), None, "<html>", WRITE).kind, ErrorKind::OutcomeUnknown);
        assert_eq!(Error::from_status(Some(504), None, "<html>", RequestInfo::default()).kind, ErrorKind::Unavailable);
    }

    #[test]
    fn an_apply_that_does_not_fit_its_kind_is_invalid() {
        let kind = |message| Error::from_status(Some(500), None, &format!(r#"{{"message":"{message}"}}"#), WRITE).kind;
        let wrong_type = "failed to create typed patch object (n/a; /v1, Kind=ConfigMap): .data.a: expected string";
        let bad_value = "failed to convert new object (n/a) to proper version: unable to convert unstructured object";
        assert_eq!(kind(wrong_type), ErrorKind::Invalid);
        assert_eq!(kind(bad_value), ErrorKind::Invalid);
        assert_eq!(kind("etcdserver: request timed out"), ErrorKind::OutcomeUnknown);
    }

    #[test]
    fn a_message_that_may_quote_a_secret_is_withheld() {
        let body = r#"{"message":"bad: hunter2","details":{"causes":[{"field":"data","reason":"FieldValueInvalid"}]}}"#;
        let error = Error::from_status(Some(422), None, body, RequestInfo { secret: true, ..WRITE });
        assert!(!error.message.contains("hunter2") && error.message.contains("data: FieldValueInvalid"), "{error}");
        assert_eq!(error.details, None);
    }
}
