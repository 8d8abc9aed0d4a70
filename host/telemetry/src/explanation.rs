//! The documents of `/explain` and `/retry`. Like the status, they have names and errors but no object's content.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::status::{FightStatus, PastReconcile};

/// An explanation has no more keys, so a retry runs no more.
pub const MOST_KEYS: usize = 10;

/// The object or the key that someone asks about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    /// In any of the ways that `kubectl` takes. With none, `name` is a whole key.
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: String,
    /// Leaves out the keys of other plugins.
    pub plugin: Option<String>,
}

impl Subject {
    pub fn object(kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self { kind: Some(kind.into()), namespace: namespace.map(Into::into), name: name.into(), plugin: None }
    }

    pub fn key(plugin: &str, key: &str) -> Self {
        Self { name: key.into(), plugin: Some(plugin.into()), ..Self::default() }
    }

    /// None if it has no name.
    pub fn from_query(query: &str) -> Option<Self> {
        let get = |name| query_value(query, name);
        Some(Self { kind: get("kind"), namespace: get("namespace"), name: get("name")?, plugin: get("plugin") })
    }

    pub fn to_query(&self) -> String {
        let name = Some(self.name.clone());
        let all = [("kind", &self.kind), ("namespace", &self.namespace), ("name", &name), ("plugin", &self.plugin)];
        let given = all.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }
}

/// A parameter of a URL's query, unless it is empty.
pub fn query_value(query: &str, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(query.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into())
}

impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind.as_deref().unwrap_or("key"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub subject: Subject,
    pub time: Timestamp,
    /// Of the replica that gives it.
    pub identity: Option<String>,
    /// Those that it belongs to come first, and then those in trouble.
    pub keys: Vec<ExplainedKey>,
    pub keys_left_out: usize,
    /// Why a controller that might have had a key for it has none.
    pub notes: Vec<String>,
    /// If there is no key: what else has its name.
    pub similar: Vec<Subject>,
}

impl Explanation {
    /// Adds what another replica says. A standby's word counts only for a controller that no replica runs.
    pub fn merge(&mut self, other: Self) {
        self.identity = None;
        self.keys.extend(other.keys);
        let active = self.keys.iter().filter(|key| key.state != KeyState::Standby && key.state != KeyState::Paused);
        let active: Vec<_> = active.map(|key| (key.plugin.clone(), key.controller.clone())).collect();
        self.keys.retain(|key| {
            key.state != KeyState::Standby || !active.contains(&(key.plugin.clone(), key.controller.clone()))
        });
        self.keys.sort_by(|one, other| one.rank().cmp(&other.rank()));
        self.keys.dedup_by(|one, other| one.rank() == other.rank() && one.runs.is_empty() && other.runs.is_empty());
        self.keys_left_out += other.keys_left_out + self.keys.len().saturating_sub(MOST_KEYS);
        self.keys.truncate(MOST_KEYS);
        add_new(&mut self.notes, other.notes);
        add_new(&mut self.similar, other.similar);
    }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !known.contains(&item) {
            known.push(item);
        }
    }
}

/// What an object is to a key, from the closest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Relation {
    /// The key itself was asked about.
    Key,
    /// The key has the object's name.
    Object,
    /// The object names the key, as a child names its owner.
    Owner,
    /// The key has read or written it.
    Reader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum KeyState {
    Running,
    Queued,
    /// It has failed, and waits out its backoff.
    Retrying,
    /// It has asked to run again later.
    Sleeping,
    /// It is to answer a move in a fight.
    Slowed,
    GaveUp,
    AtRest,
    /// Nothing names it any more.
    Gone,
    /// Its controller does.
    Waiting,
    Paused,
    Standby,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedKey {
    pub plugin: String,
    pub controller: String,
    pub key: String,
    /// The replica that runs it.
    pub replica: Option<String>,
    pub relation: Relation,
    pub state: KeyState,
    /// Why its controller runs no key.
    pub waiting: Option<String>,
    /// In a row.
    pub failures: u32,
    pub next_run: Option<Timestamp>,
    /// What its run is waiting for.
    pub pending_call: Option<ExplainedCall>,
    /// A change to any of these runs it.
    pub depends_on: Vec<String>,
    pub fights: Vec<FightStatus>,
    /// The newest first.
    pub runs: Vec<ExplainedRun>,
}

impl ExplainedKey {
    fn rank(&self) -> impl Ord + '_ {
        (self.relation, self.failures == 0, &self.plugin, &self.controller, &self.key)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedRun {
    #[serde(flatten)]
    pub summary: PastReconcile,
    pub error: Option<String>,
    /// What had happened to the object in its trigger.
    pub edit: Option<ExplainedEdit>,
    pub calls: Vec<ExplainedCall>,
    pub calls_left_out: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplainedEdit {
    /// `added`, `changed`, `marked for deletion` or `removed`.
    pub action: String,
    /// The field manager that did it or, if that is not certain, those that may have.
    pub managers: Vec<String>,
    pub is_certain: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ExplainedCall {
    pub verb: String,
    /// In another cluster it is `Kind@cluster`. For HTTP it is the origin.
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresource: Option<String>,
    /// What narrows a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// `done`, `found`, `not found`, `listed`, `unchanged`, `answered`, `failed` or `unanswered`.
    pub result: String,
    /// Of the objects that were listed, or the status that was answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What a search has found.
pub struct Matches {
    pub text: String,
    pub subjects: Vec<Subject>,
    pub is_complete: bool,
}

/// A key that `bulkhead retry` asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RetriedKey {
    pub plugin: String,
    pub controller: String,
    pub key: String,
}

impl Display for RetriedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{} {}", self.plugin, self.controller, self.key)
    }
}

/// The Event that a caller has to create, to show the host that the API server lets them.
#[derive(Debug, Serialize, Deserialize)]
pub struct RetryChallenge {
    pub namespace: String,
    pub name: String,
}

impl RetryChallenge {
    pub const REASON: &str = "RetryRequested";

    /// What the Event must say.
    pub fn message(keys: &[RetriedKey]) -> String {
        let keys: Vec<_> = keys.iter().map(ToString::to_string).collect();
        format!("bulkhead retry of {}", keys.join(", ")).chars().take(1000).collect()
    }
}
