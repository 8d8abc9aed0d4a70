//! The host calls of one reconcile: noted as they happen, and answered from the notes in a replay.

use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Error, ErrorKind};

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
    fn asking(call: &str, arguments: &impl Serialize) -> Self {
        Self { call: call.into(), arguments: serde_json::to_value(arguments).unwrap_or_default(), answer: None }
    }

    /// Bodies are compared as JSON, since the order of their members may differ from run to run.
    fn asks_the_same(&self, other: &Self) -> bool {
        self.call == other.call && unfold(&self.arguments) == unfold(&other.arguments)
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

/// It outlives the session, which goes down with a guest that traps.
#[derive(Clone)]
pub struct Tape(Arc<Mutex<Reel>>);

pub struct Reel {
    pub entries: Vec<Entry>,
    pub holds_secret_data: bool,
    /// The bytes that it may yet take. None once it has overflowed, and then it is empty.
    pub room: Option<usize>,
}

impl Tape {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Reel { entries: Vec::new(), holds_secret_data: false, room: Some(bytes) })))
    }

    pub(super) fn asked(&self, call: &str, arguments: &impl Serialize) {
        let mut reel = self.0.lock();
        if reel.room.is_some() {
            let entry = Entry::asking(call, arguments);
            let text = entry.arguments.to_string();
            reel.entries.push(entry);
            reel.account_for(&text);
        }
    }

    pub(super) fn answered(&self, reply: &Result<impl Serialize, Error>) {
        let mut reel = self.0.lock();
        let Some(entry) = reel.entries.last_mut() else { return };
        let answer = match reply {
            Ok(reply) => Answer::Reply(serde_json::to_value(reply).unwrap_or_default()),
            Err(error) => Answer::Error(error.clone()),
        };
        let text = serde_json::to_string(entry.answer.insert(answer)).unwrap_or_default();
        reel.account_for(&text);
    }

    pub fn take(&self) -> Reel {
        std::mem::replace(&mut self.0.lock(), Reel { entries: Vec::new(), holds_secret_data: false, room: None })
    }
}

impl Reel {
    fn account_for(&mut self, json: &str) {
        // As a tree, even a small entry takes about this much.
        self.room = self.room.and_then(|room| room.checked_sub(json.len() + 1024));
        self.holds_secret_data |= may_hold_secret_data(json);
        if self.room.is_none() {
            self.entries = Vec::new();
        }
    }
}

/// Goes by words rather than structure, so it also finds a Secret inside another object, and errs towards yes.
fn may_hold_secret_data(json: &str) -> bool {
    let has = |word: &str| json.contains(&format!("\"{word}\"")) || json.contains(&format!("\"{word}\\\""));
    let has_data = || {
        has("data")
            || has("stringData")
            || ["\"/data", "\"/stringData", "last-applied-configuration"].iter().any(|it| json.contains(it))
    };
    (has("Secret") && has_data()) || has("TokenRequest")
}

/// Answers a plugin's calls from a recording, for as long as they are the recorded ones.
#[derive(Clone)]
pub struct Player {
    progress: Arc<Mutex<Progress>>,
    /// The replay has nothing more to give.
    pub ended: CancellationToken,
}

pub struct Progress {
    pub entries: Vec<Entry>,
    /// How many of them the plugin has made again.
    pub repeated: usize,
    /// What it did instead of the next one.
    pub departure: Option<Entry>,
}

impl Player {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self {
            progress: Arc::new(Mutex::new(Progress { entries, repeated: 0, departure: None })),
            ended: CancellationToken::new(),
        }
    }

    pub(super) fn answer<T: DeserializeOwned>(&self, call: &str, arguments: &impl Serialize) -> Result<T, Error> {
        let (mut progress, asked) = (self.progress.lock(), Entry::asking(call, arguments));
        let answer =
            match progress.entries.get(progress.repeated).filter(|recorded| recorded.asks_the_same(&asked)).cloned() {
                _ if self.ended.is_cancelled() => None,
                Some(recorded) => {
                    progress.repeated += 1;
                    recorded.answer
                }
                None => {
                    progress.departure = Some(asked);
                    None
                }
            };
        match answer {
            Some(Answer::Reply(reply)) => {
                serde_json::from_value(reply).map_err(|_| Error::new(ErrorKind::Other, "the recorded reply is damaged"))
            }
            Some(Answer::Error(error)) => Err(error),
            None => {
                self.ended.cancel();
                Err(Error::new(ErrorKind::Other, "the recording has no answer to this call"))
            }
        }
    }

    pub fn progress(&self) -> parking_lot::MutexGuard<'_, Progress> {
        self.progress.lock()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn holds_secret_data(arguments: Value, reply: Value) -> bool {
        let tape = Tape::new(1 << 20);
        tape.asked("call", &arguments);
        tape.answered(&Ok(reply.to_string()));
        tape.take().holds_secret_data
    }

    #[test]
    fn secret_data_is_noticed_wherever_it_crosses() {
        let (secret, nothing) = (json!({"kind": "Secret", "data": {"k": "dg=="}}), || json!({}));
        assert!(holds_secret_data(nothing(), secret.clone()));
        assert!(holds_secret_data(nothing(), json!({"kind": "Work", "manifests": [secret]})));
        assert!(holds_secret_data(json!({"kind": "Secret", "body": r#"{"stringData": {}}"#}), nothing()));
        assert!(holds_secret_data(json!({"kind": "Secret", "body": r#"[{"path": "/data/k"}]"#}), nothing()));
        assert!(!holds_secret_data(json!({"watch": "Secret"}), json!({"kind": "Secret", "metadata": {}})));
        assert!(!holds_secret_data(nothing(), json!({"kind": "ConfigMap", "data": {"pullSecret": "name"}})));
    }

    #[test]
    fn a_tape_that_overflows_keeps_nothing() {
        let tape = Tape::new(4096);
        (0..100).for_each(|number| tape.asked("call", &number));
        let reel = tape.take();
        assert!(reel.room.is_none() && reel.entries.is_empty());
    }
}
