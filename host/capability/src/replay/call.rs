//! What a replay has to know of a call: what it does, and to which object.

use std::collections::HashMap;

use serde_json::Value;

use crate::recording::{Answer, Entry, unfold};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// Reads one object.
    Get,
    /// Reads many objects of a kind.
    List,
    /// Changes one object.
    Write,
    /// Changes something outside the clusters, and only the server can say what it answers.
    Send,
    /// Reads from a server outside the clusters.
    Fetch,
    /// Reads from the store, where any value may be gone.
    Recall,
    /// Has an effect that the plugin's author wants to compare, and no answer.
    Announce,
    /// Has no answer, and no effect worth comparing.
    Note,
    Clock,
    Random,
    /// Asks for anything else. So does each call that is not known here.
    Query,
}

pub struct ReplayedCall {
    pub entry: Entry,
    /// With bodies as JSON, since the order of their members may differ from run to run.
    pub arguments: Value,
    pub(super) role: Role,
    pub(super) subject: Subject,
}

/// The object that a call is about, as far as it has one.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Subject {
    /// Null for the host's own.
    pub cluster: Value,
    pub kind: String,
    /// `namespace/name`, or a name.
    pub key: String,
}

impl ReplayedCall {
    pub(super) fn new(entry: Entry) -> Self {
        let arguments = unfold(&entry.arguments);
        let role = match entry.call.as_str() {
            "cache.get" | "client.get" => Role::Get,
            "cache.fetch" | "client.list-page" => Role::List,
            "client.write" | "client.ensure" => Role::Write,
            "http.send" if matches!(arguments["method"].as_str(), Some("GET" | "HEAD")) => Role::Fetch,
            "http.send" => Role::Send,
            "store.get" => Role::Recall,
            "events.emit" | "queue.enqueue" | "verbosity.set" => Role::Announce,
            "metrics.report" | "metrics.forget" | "store.set" | "store.delete" => Role::Note,
            "clock.now" => Role::Clock,
            "random.bytes" => Role::Random,
            _ => Role::Query,
        };
        // A watch is named `Kind` or `Kind.group`, unless the plugin says otherwise.
        let of_watch = || arguments["watch"].as_str()?.split('.').next();
        let kind = arguments["options"]["kind"].as_str().or_else(of_watch).unwrap_or_default().into();
        let key = arguments["key"].as_str().map_or_else(|| key_of(&arguments["body"]), Into::into);
        let subject = Subject { cluster: arguments["cluster"].clone(), kind, key };
        Self { entry, arguments, role, subject }
    }

    /// The cluster and the name of the watch that it reads.
    pub(super) fn watch(&self) -> Option<String> {
        Some(format!("{} {}", self.subject.cluster, self.arguments["watch"].as_str()?))
    }

    /// `kinds` are by [`watch`](Self::watch).
    pub(super) fn learn_kind(&mut self, kinds: &HashMap<String, String>) {
        if let Some(kind) = self.watch().and_then(|watch| kinds.get(&watch)) {
            self.subject.kind.clone_from(kind);
        }
    }

    /// The call, and those of its arguments that name what it is about.
    pub fn summary(&self) -> String {
        const NAMING: [&str; 13] = [
            "/method",
            "/origin",
            "/options/kind",
            "/options/subresource",
            "/kind",
            "/watch",
            "/controller",
            "/name",
            "/namespace",
            "/key",
            "/reason",
            "/reference",
            "/path",
        ];
        let words = NAMING.iter().filter_map(|pointer| self.entry.arguments.pointer(pointer)?.as_str());
        let created =
            (self.role == Role::Write && self.arguments["key"].is_null()).then_some(self.subject.key.as_str());
        let cluster = self.subject.cluster.as_str().into_iter().flat_map(|name| ["in", name]);
        let words = words.chain(created).chain(cluster).filter(|word| !word.is_empty());
        words.fold(self.entry.call.clone(), |summary, word| format!("{summary} {}", crate::log::cut(word, 200)))
    }

    /// Also if it has brought what a server sent, in which the host cannot tell what is secret.
    pub fn may_hold_secret_data(&self) -> bool {
        let is_from_outside = matches!(self.role, Role::Send | Role::Fetch | Role::Recall);
        (is_from_outside && self.reply().is_some_and(|reply| !reply.is_null() && reply["body"] != ""))
            || crate::recording::may_hold_secret_data(&serde_json::to_string(&self.entry).unwrap_or_default())
    }

    pub(super) fn asks_the_same(&self, other: &Self) -> bool {
        self.entry.call == other.entry.call && self.arguments == other.arguments
    }

    /// Whether it is the same call for the same thing, whatever else it says.
    pub(super) fn is_counterpart(&self, other: &Self) -> bool {
        match self.role {
            Role::Write => {
                other.role == Role::Write && self.subject == other.subject && self.subresource() == other.subresource()
            }
            _ => self.summary() == other.summary(),
        }
    }

    pub(super) fn subresource(&self) -> Option<&str> {
        self.arguments["options"]["subresource"].as_str()
    }

    pub(super) fn reply(&self) -> Option<&Value> {
        match &self.entry.answer {
            Some(Answer::Reply(reply)) => Some(reply),
            _ => None,
        }
    }

    /// The objects in its reply.
    pub(super) fn objects(&self) -> Vec<Value> {
        let is_about_objects = matches!(self.role, Role::Get | Role::List | Role::Write);
        let mut reply = self.reply().filter(|_| is_about_objects).map(unfold).unwrap_or_default();
        if self.entry.call == "client.list-page" {
            reply = reply.get_mut("items").map(Value::take).unwrap_or_default();
        }
        let mut objects = if let Value::Array(items) = reply { items } else { vec![reply] };
        objects.retain(|object| object["metadata"].is_object());
        objects
    }

    /// Whether it is a write that has changed the cluster. An `ensure` that finds nothing to do has not.
    pub(super) fn has_written(&self) -> bool {
        let is_dry_run = self.arguments["options"]["dryRun"] == true;
        self.role == Role::Write && !is_dry_run && self.reply().is_some_and(|reply| *reply != false)
    }

    /// Whether it is a write that this read would show.
    pub(super) fn shows_in(&self, read: &Self) -> bool {
        let is_of_kind = self.subject.cluster == read.subject.cluster && self.subject.kind == read.subject.kind;
        let has_key = self.subject.key == read.subject.key;
        match read.role {
            Role::Fetch => self.role == Role::Send && self.arguments["origin"] == read.arguments["origin"],
            Role::Recall => matches!(self.entry.call.as_str(), "store.set" | "store.delete") && has_key,
            _ => self.has_written() && is_of_kind && (read.role == Role::List || has_key),
        }
    }
}

pub(super) fn key_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
    match metadata["namespace"].as_str() {
        Some(namespace) if !namespace.is_empty() => format!("{namespace}/{name}"),
        _ => name.into(),
    }
}
