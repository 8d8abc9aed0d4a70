//! The host calls of one reconcile: noted as they happen, so that a replay can answer them.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bulkhead_budget::Buffer;
use parking_lot::Mutex;
use serde::de;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use bulkhead_runtime::cluster::Error;

/// One host call. It is part of the format of recordings, as are the names of each call's arguments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub call: String,
    pub arguments: Value,
    /// None if the reconcile was ended before the answer came.
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Reply(Value),
    Error(Error),
}

impl Entry {
    pub(crate) fn asking(call: &str, arguments: &impl Serialize) -> Self {
        Self { call: call.into(), arguments: serde_json::to_value(arguments).unwrap_or_default(), answer: None }
    }
}

/// The value with each object that crossed the sandbox as text made part of it.
pub fn unfold(value: &Value) -> Value {
    match value {
        Value::String(text) if text.starts_with(['{', '[']) => {
            serde_json::from_str(text).unwrap_or_else(|_| value.clone())
        }
        Value::Array(items) => items.iter().map(unfold).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), unfold(member))).collect(),
        _ => value.clone(),
    }
}

/// Bytes that a recording holds as base64.
pub struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

/// What a recording may have of a reply, unless it is allowed Secret data.
pub enum Secrecy<T> {
    /// All of it.
    Plain,
    /// This copy.
    Redacted(T),
    /// Nothing, and nothing that follows either: the plugin may pass it on in any further call.
    Secret,
}

/// It outlives the session, which goes down with a guest that traps.
#[derive(Clone)]
pub struct CallLog(Arc<Mutex<RecordedCalls>>);

#[derive(Default)]
pub struct RecordedCalls {
    pub entries: Vec<Entry>,
    pub holds_secret_data: bool,
    /// The bytes that it may yet take. None once it has overflowed, and then it is empty.
    pub room: Option<usize>,
    with_secrets: bool,
    bytes: usize,
    memory: Option<Buffer>,
}

impl CallLog {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(RecordedCalls { room: Some(bytes), ..RecordedCalls::default() })))
    }

    /// Says whether it may be saved if it holds Secret data.
    #[must_use]
    pub fn with_secrets(self, allowed: bool) -> Self {
        self.0.lock().with_secrets = allowed;
        self
    }

    /// Counts it against the memory budget.
    pub(crate) fn count_in(&self, memory: Buffer) {
        self.0.lock().memory = Some(memory);
    }

    pub(crate) fn asked(&self, call: &str, arguments: &impl Serialize) {
        let mut recorded = self.0.lock();
        if recorded.room.is_some() {
            let entry = Entry::asking(call, arguments);
            let text = entry.arguments.to_string();
            recorded.entries.push(entry);
            recorded.account_for(&text);
        }
    }

    pub(crate) fn answered(&self, reply: &Result<impl Serialize, Error>) {
        let mut recorded = self.0.lock();
        let Some(entry) = recorded.entries.last_mut() else { return };
        let answer = match reply {
            Ok(reply) => Answer::Reply(serde_json::to_value(reply).unwrap_or_default()),
            Err(error) => Answer::Error(error.clone()),
        };
        let text = serde_json::to_string(entry.answer.insert(answer)).unwrap_or_default();
        recorded.account_for(&text);
    }

    pub(crate) fn answered_with<T: Serialize>(&self, reply: &Result<T, Error>, secrecy: fn(&T) -> Secrecy<T>) {
        let with_secrets = self.0.lock().with_secrets;
        match reply.as_ref().map(secrecy) {
            Ok(Secrecy::Secret) if !with_secrets => self.0.lock().holds_secret_data = true,
            Ok(Secrecy::Redacted(copy)) if !with_secrets => self.answered(&Ok(copy)),
            _ => self.answered(reply),
        }
    }

    pub fn take(&self) -> RecordedCalls {
        std::mem::take(&mut self.0.lock())
    }
}

impl RecordedCalls {
    fn account_for(&mut self, json: &str) {
        // As a tree, even a small entry takes about this much.
        let bytes = json.len() + 1024;
        self.room = self.room.and_then(|room| room.checked_sub(bytes));
        self.bytes = if self.room.is_some() { self.bytes + bytes } else { 0 };
        self.memory.iter().for_each(|memory| memory.set(self.bytes));
        self.holds_secret_data |= may_hold_secret_data(json);
        if self.room.is_none() {
            self.entries = Vec::new();
        }
    }
}

/// Goes by words rather than structure, so it also finds a Secret inside another object, and errs towards yes.
pub fn may_hold_secret_data(json: &str) -> bool {
    let has = |word: &str| json.contains(&format!("\"{word}\"")) || json.contains(&format!("\"{word}\\\""));
    let has_data = || {
        has("data")
            || has("stringData")
            || ["\"/data", "\"/stringData", "last-applied-configuration"].iter().any(|it| json.contains(it))
    };
    (has("Secret") && has_data()) || has("TokenRequest") || has("TokenReview")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds_secret_data(arguments: Value, reply: Value) -> bool {
        let call_log = CallLog::new(1 << 20);
        call_log.asked("call", &arguments);
        call_log.answered(&Ok(reply.to_string()));
        call_log.take().holds_secret_data
    }

    #[test]
    fn secret_data_is_noticed_wherever_it_crosses() {
        let secret = json!({"kind": "Secret", "data": {"k": "dg=="}});
        let nothing = || json!({});
        assert!(holds_secret_data(nothing(), secret.clone()));
        assert!(holds_secret_data(nothing(), json!({"kind": "Work", "manifests": [secret]})));
        assert!(holds_secret_data(json!({"kind": "Secret", "body": r#"{"stringData": {}}"#}), nothing()));
        assert!(holds_secret_data(json!({"kind": "Secret", "body": r#"[{"path": "/data/k"}]"#}), nothing()));
        assert!(!holds_secret_data(json!({"watch": "Secret"}), json!({"kind": "Secret", "metadata": {}})));
        assert!(!holds_secret_data(nothing(), json!({"kind": "ConfigMap", "data": {"pullSecret": "name"}})));
    }

    #[test]
    fn a_call_log_that_overflows_keeps_nothing() {
        let call_log = CallLog::new(4096);
        (0..100).for_each(|number| call_log.asked("call", &number));
        let recorded = call_log.take();
        assert!(recorded.room.is_none() && recorded.entries.is_empty());
    }
}
