//! Finds the answer to each call of a replay, and keeps what was asked.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::call::{ReplayedCall, Role, key_of};
use super::predict::object_after;
use crate::recording::{Answer, Blob, Entry};

/// A changed build may call in a loop that only the real world would end.
const MOST_UNRECORDED_CALLS: usize = 10_000;

/// Where an answer is from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The recorded call at this position.
    Recorded(usize),
    /// The replay has worked it out.
    Assumed,
    /// There is none, so the replay has ended.
    Unknown,
}

pub struct Progress {
    pub recorded: Vec<ReplayedCall>,
    /// What the plugin has asked now, with the answers that it got.
    pub made: Vec<(ReplayedCall, Origin)>,
    /// How many of those were the recorded calls, from the first on and in their order.
    pub repeated: usize,
    /// For each recorded call, whether it has answered one.
    pub(super) used: Vec<bool>,
    /// The object that each write has left, by the write's position in `made`.
    written: Vec<(usize, Option<Value>)>,
    /// That of each watch from which an object was read.
    kinds: HashMap<String, String>,
    time: jiff::Timestamp,
}

impl Progress {
    pub(super) fn new(entries: Vec<Entry>, time: jiff::Timestamp) -> Self {
        let mut recorded: Vec<_> = entries.into_iter().map(ReplayedCall::new).collect();
        let kind_of = |call: &ReplayedCall| Some((call.watch()?, call.objects().first()?["kind"].as_str()?.to_owned()));
        let kinds = recorded.iter().filter_map(kind_of).collect();
        recorded.iter_mut().for_each(|call| call.learn_kind(&kinds));
        let used = vec![false; recorded.len()];
        Self { recorded, made: Vec::new(), repeated: 0, used, written: Vec::new(), kinds, time }
    }

    /// Whether the last call got no answer, so that the plugin was stopped.
    pub fn was_stopped(&self) -> bool {
        self.made.last().is_some_and(|(call, _)| call.entry.answer.is_none())
    }

    pub(super) fn answer(&mut self, asked: Entry) -> Option<Answer> {
        let mut call = ReplayedCall::new(asked);
        call.learn_kind(&self.kinds);
        let is_on_course = self.repeated == self.made.len();
        let origin = if is_on_course && self.recorded.get(self.repeated).is_some_and(|next| next.asks_the_same(&call)) {
            self.repeated += 1;
            Origin::Recorded(self.made.len())
        } else if self.made.len() > self.recorded.len() + MOST_UNRECORDED_CALLS {
            Origin::Unknown
        } else if let Some(position) = self.find(&call) {
            Origin::Recorded(position)
        } else {
            call.entry.answer = self.assume(&call).map(Answer::Reply);
            if call.entry.answer.is_some() { Origin::Assumed } else { Origin::Unknown }
        };
        if let Origin::Recorded(position) = origin {
            self.used[position] = true;
            call.entry.answer.clone_from(&self.recorded[position].entry.answer);
        }
        if call.has_written() {
            self.written.push((self.made.len(), call.objects().pop().or_else(|| self.predict(&call))));
        }
        let answer = call.entry.answer.clone();
        self.made.push((call, origin));
        answer
    }

    /// The recorded call whose answer is also this one's.
    fn find(&self, call: &ReplayedCall) -> Option<usize> {
        let is_read = matches!(call.role, Role::Get | Role::List | Role::Fetch | Role::Recall);
        let is_valid = |position: &usize| {
            let recorded = &self.recorded[*position];
            recorded.asks_the_same(call) && (!is_read || self.follows_the_same_writes(call, *position))
        };
        let mut valid = (0..self.recorded.len()).filter(is_valid);
        let unused = valid.clone().find(|position| !self.used[*position]);
        unused.or_else(|| valid.next_back().filter(|_| is_read || call.role == Role::Query))
    }

    /// A recorded read shows the writes that came before it, and no others.
    fn follows_the_same_writes(&self, read: &ReplayedCall, position: usize) -> bool {
        let then = (0..position).filter(|earlier| self.recorded[*earlier].shows_in(read)).map(Origin::Recorded);
        let now = self.made.iter().filter(|(made, _)| made.shows_in(read)).map(|(_, origin)| *origin);
        then.eq(now)
    }

    fn assume(&self, call: &ReplayedCall) -> Option<Value> {
        let as_text = |object: Value| if object.is_null() { Value::Null } else { object.to_string().into() };
        match call.role {
            Role::Write if call.entry.call == "client.ensure" => Some(true.into()),
            Role::Write if call.arguments["method"] == "delete" => Some("".into()),
            Role::Write => self.predict(call).map(as_text),
            Role::Get if call.subresource().is_none() => self.last_written(call)?.clone().map(as_text),
            Role::Announce | Role::Note | Role::Recall => Some(Value::Null),
            Role::Clock => {
                let mut readings = self.made.iter().filter(|(made, _)| made.role == Role::Clock);
                let last = readings.next_back().and_then(|(reading, _)| reading.reply()?.as_u64());
                Some(last.map_or(self.time.as_millisecond().unsigned_abs(), |last| last.saturating_add(1)).into())
            }
            Role::Random => {
                let mut bytes = vec![0; call.arguments.as_u64()?.try_into().ok()?];
                getrandom::fill(&mut bytes).ok().map(|()| json!(Blob(bytes)))
            }
            Role::Get | Role::List | Role::Send | Role::Fetch | Role::Query => None,
        }
    }

    fn predict(&self, write: &ReplayedCall) -> Option<Value> {
        let before = match self.last_written(write) {
            Some(written) => written.clone().filter(|object| !object.is_null()),
            None => self.last_read(write),
        };
        let unused = self.recorded.iter().zip(&self.used).filter(|(_, used)| !**used).map(|(recorded, _)| recorded);
        let counterpart = unused.filter(|recorded| recorded.is_counterpart(write)).find_map(|it| it.objects().pop());
        object_after(write, before, counterpart, self.time)
    }

    /// What the plugin's last write has left of the call's object, if it has written that.
    fn last_written(&self, call: &ReplayedCall) -> Option<&Option<Value>> {
        let mut written = self.written.iter();
        written.rfind(|(position, _)| self.made[*position].0.subject == call.subject).map(|(_, object)| object)
    }

    fn last_read(&self, call: &ReplayedCall) -> Option<Value> {
        let subject = &call.subject;
        let is_of_kind =
            |made: &&ReplayedCall| made.subject.cluster == subject.cluster && made.subject.kind == subject.kind;
        let reads = self.made.iter().rev().map(|(made, _)| made).filter(is_of_kind);
        reads.flat_map(ReplayedCall::objects).find(|object| key_of(object) == subject.key)
    }
}
