//! The ways in which the proxy can misbehave.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Request;

/// What happens to a request in place of the usual.
///
/// `Stall`, `Delay` and `RewriteEvents` also take hold of watches that are already open.
pub enum Fault {
    /// Forwards nothing and keeps the socket open, until it is cleared.
    Stall,
    /// Sends the answer's head and this many bytes of its body, and then stalls.
    StallAfter(usize),
    /// Holds back each piece of the answer's body, such as a watch event, for this long.
    Delay(Duration),
    /// Gives this answer without forwarding.
    Answer(Answer),
    /// Closes the connection without forwarding.
    Disconnect,
    /// Forwards, and closes the connection once the server has answered.
    DropReply,
    /// Forwards, and decides what becomes of the answer once the request has its status. It is not for watches.
    Intercept(Box<dyn Fn(&Request) -> Delivery + Send + Sync>),
    /// Forwards, and changes the whole answer. It is not for watches, which have no end.
    Rewrite(Box<dyn Fn(&mut Answer) + Send + Sync>),
    /// Changes each event of a watch, or drops it.
    RewriteEvents(Box<dyn Fn(Value) -> Option<Value> + Send + Sync>),
}

/// What becomes of an answer that was intercepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The client gets it.
    Pass,
    /// The connection is closed in its place.
    Drop,
    /// The client waits for as long as it keeps the connection open.
    Withhold,
}

impl Fault {
    /// Answers with a Kubernetes `Status`, such as `Fault::refuse(410, "Expired")`.
    pub fn refuse(code: u16, reason: &str) -> Self {
        Self::Answer(Answer::failure(code, reason, "injected by the proxy"))
    }

    /// See [`Fault::Rewrite`].
    pub fn rewrite(change: impl Fn(&mut Answer) + Send + Sync + 'static) -> Self {
        Self::Rewrite(Box::new(change))
    }

    /// See [`Fault::RewriteEvents`].
    pub fn rewrite_events(change: impl Fn(Value) -> Option<Value> + Send + Sync + 'static) -> Self {
        Self::RewriteEvents(Box::new(change))
    }

    pub(super) fn reaches_open_watches(&self) -> bool {
        matches!(self, Self::Stall | Self::Delay(_) | Self::RewriteEvents(_))
    }
}

/// A whole HTTP answer.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The status.
    pub status: StatusCode,
    /// The headers, but for the body's length.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
}

impl Answer {
    /// An answer with no headers.
    pub fn new(code: u16, body: impl Into<Bytes>) -> Self {
        Self {
            status: StatusCode::from_u16(code).expect("an HTTP status"),
            headers: HeaderMap::new(),
            body: body.into(),
        }
    }

    /// A Kubernetes `Status`.
    pub fn failure(code: u16, reason: &str, message: &str) -> Self {
        Self::new(code, status(code, reason, message).to_string()).header("content-type", "application/json")
    }

    /// Sets a header.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().expect("a header value"));
        self
    }

    /// Changes a JSON body.
    pub fn edit_json(&mut self, edit: impl FnOnce(&mut Value)) {
        let mut body = serde_json::from_slice(&self.body).expect("a JSON body");
        edit(&mut body);
        self.body = body.to_string().into();
    }
}

pub(super) fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

/// A fault and the requests that it is for. It stays in force when dropped.
pub struct Injection {
    pub(super) fault: Fault,
    pub(super) cleared: CancellationToken,
    picks: Box<dyn Fn(&Request) -> bool + Send + Sync>,
    limit: usize,
    hits: AtomicUsize,
}

impl Injection {
    pub(super) fn new(
        limit: usize,
        picks: impl Fn(&Request) -> bool + Send + Sync + 'static,
        fault: Fault,
    ) -> Arc<Self> {
        Arc::new(Self { fault, cleared: CancellationToken::new(), picks: Box::new(picks), limit, hits: 0.into() })
    }

    /// Ends the fault, and lets what it stalled go on.
    pub fn clear(&self) {
        self.cleared.cancel();
    }

    /// How many requests it has struck.
    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::Relaxed)
    }

    /// Whether the request is struck, in which case it counts. The proxy's lock orders the calls.
    pub(super) fn strikes(&self, request: &Request) -> bool {
        let struck = !self.cleared.is_cancelled() && self.hits() < self.limit && (self.picks)(request);
        self.hits.fetch_add(struck.into(), Ordering::Relaxed);
        struck
    }
}
