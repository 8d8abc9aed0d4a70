//! What each key has read, indexed so that a change costs only what it affects.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::cluster::json::Members;
use crate::cluster::{Change, Key, LabelSelector, Labels};

/// Past either, a further dependency stands for its whole watch.
const MOST_PER_KEY: usize = 1000;
const MOST_BYTES: usize = 64 << 20;
/// Each change is held against all the selectors of its topic. Past this many, a further one stands for the topic.
const MOST_SELECTORS: usize = 64;
/// A change with more values in its watch's indexes affects every key that has read by an index.
const MOST_VALUES: usize = 1000;

pub(super) type WatchId = u32;

/// The values that a changed object had or has in its watch's indexes, each with the position of its index.
#[derive(Default)]
pub(super) struct IndexValues {
    values: Vec<(usize, String)>,
    too_many: bool,
}

impl IndexValues {
    pub fn add(&mut self, index: usize, values: Vec<String>) {
        self.too_many |= self.values.len() + values.len() > MOST_VALUES;
        if !self.too_many {
            self.values.extend(values.into_iter().map(|value| (index, value)));
        }
    }
}

/// Something that was read from one watch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Dependency {
    pub watch: WatchId,
    pub topic: Topic,
    /// Narrows the topic. An empty one sorts first.
    pub labels: LabelSelector,
}

/// What a change can be looked up by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Topic {
    /// No object: only whether the watch is filled.
    Condition,
    /// No object: that something was read from the server, in a state that the watch may never report.
    Live,
    Object(Key),
    Index {
        index: usize,
        value: Box<str>,
    },
    Objects {
        namespace: Option<Box<str>>,
        label: Option<Box<(String, String)>>,
    },
}

impl Dependency {
    pub fn condition(watch: WatchId) -> Self {
        Self::on(watch, Topic::Condition)
    }

    pub fn is_condition(&self) -> bool {
        self.topic == Topic::Condition
    }

    pub fn live(watch: WatchId) -> Self {
        Self::on(watch, Topic::Live)
    }

    pub fn object(watch: WatchId, key: &Key) -> Self {
        if key.is_reasonable() { Self::on(watch, Topic::Object(key.clone())) } else { Self::condition(watch) }
    }

    pub fn index(watch: WatchId, index: usize, value: &str) -> Self {
        if value.len() <= 1024 {
            Self::on(watch, Topic::Index { index, value: value.into() })
        } else {
            Self::everything(watch)
        }
    }

    pub fn objects(watch: WatchId, namespace: Option<&str>, labels: &LabelSelector) -> Self {
        if namespace.map_or(0, str::len) + labels.to_string().len() > 1024 {
            return Self::everything(watch);
        }
        let label = labels.anchor().map(|(label, value)| Box::new((label.into(), value.into())));
        Self { watch, topic: Topic::Objects { namespace: namespace.map(Into::into), label }, labels: labels.clone() }
    }

    /// Roughly what it takes to keep for one reader. A selector's many small strings take far more than their text.
    fn weight(&self) -> usize {
        let text = match &self.topic {
            Topic::Condition | Topic::Live => 0,
            Topic::Object(key) => key.name().len() + key.namespace().map_or(0, str::len),
            Topic::Index { value, .. } => value.len(),
            Topic::Objects { namespace, .. } => namespace.as_deref().map_or(0, str::len),
        };
        128 + text + if self.labels.is_empty() { 0 } else { 16 * self.labels.to_string().len() }
    }

    fn everything(watch: WatchId) -> Self {
        Self::on(watch, Topic::Objects { namespace: None, label: None })
    }

    fn on(watch: WatchId, topic: Topic) -> Self {
        Self { watch, topic, labels: LabelSelector::default() }
    }
}

/// A key's dependencies, each sorted.
#[derive(Default)]
struct Read {
    /// As of its last successful run, with those of failed runs since.
    before: Vec<Arc<Dependency>>,
    /// In the run under way.
    now: Vec<Arc<Dependency>>,
}

#[derive(Default)]
pub(super) struct Dependencies {
    /// Equal dependencies are one allocation.
    readers: BTreeSet<(Arc<Dependency>, Key)>,
    by_key: HashMap<Key, Read>,
    bytes: usize,
}

impl Dependencies {
    /// The running `key` has read something.
    pub fn add(&mut self, key: &Key, mut dependency: Dependency) {
        if !dependency.labels.is_empty() && self.is_crowded_out(&dependency) {
            dependency.labels = LabelSelector::default();
        }
        let read = self.by_key.entry(key.clone()).or_default();
        let is_in = |sorted: &[Arc<Dependency>], it: &Dependency| sorted.binary_search_by(|other| (**other).cmp(it));
        let full = read.now.len() >= MOST_PER_KEY || read.before.len() >= 2 * MOST_PER_KEY || self.bytes >= MOST_BYTES;
        let is_new = || is_in(&read.now, &dependency).is_err() && is_in(&read.before, &dependency).is_err();
        if full && dependency.topic != Topic::Live && is_new() {
            dependency = Dependency::everything(dependency.watch);
        }
        let Err(position) = is_in(&read.now, &dependency) else { return };
        let shared = match is_in(&read.before, &dependency) {
            Ok(known) => read.before[known].clone(),
            Err(_) => {
                let dependency = Arc::new(dependency);
                let equal = from(&self.readers, dependency.clone()).next().filter(|(other, _)| *other == dependency);
                let shared = equal.map_or(dependency, |(equal, _)| equal.clone());
                self.readers.insert((shared.clone(), key.clone()));
                self.bytes += shared.weight();
                shared
            }
        };
        read.now.insert(position, shared);
    }

    /// Ends the key's run. Success replaces what it depends on; a failure may have stopped short, and only adds.
    pub fn finish(&mut self, key: &Key, succeeded: bool) {
        let Some(Read { before, mut now }) = self.by_key.remove(key) else { return };
        let unread: Vec<_> = before.into_iter().filter(|it| now.binary_search(it).is_err()).collect();
        if succeeded {
            unread.into_iter().for_each(|dependency| self.remove(dependency, key));
        } else {
            now.extend(unread);
            now.sort();
        }
        if !now.is_empty() {
            now.shrink_to_fit();
            self.by_key.insert(key.clone(), Read { before: now, now: Vec::new() });
        }
    }

    pub fn forget(&mut self, key: &Key) {
        let Read { before, now } = self.by_key.remove(key).unwrap_or_default();
        before.into_iter().chain(now).for_each(|dependency| self.remove(dependency, key));
    }

    pub fn has_any(&self, key: &Key) -> bool {
        self.by_key.contains_key(key)
    }

    /// What the key depends on as of its last run.
    pub fn of_key(&self, key: &Key) -> &[Arc<Dependency>] {
        self.by_key.get(key).map_or(&[], |read| &read.before)
    }

    fn remove(&mut self, dependency: Arc<Dependency>, key: &Key) {
        let weight = dependency.weight();
        if self.readers.remove(&(dependency, key.clone())) {
            self.bytes -= weight;
        }
    }

    /// Whether this is a new selector in a topic that has its fill of them.
    fn is_crowded_out(&self, dependency: &Dependency) -> bool {
        let known = from(&self.readers, Arc::new(dependency.clone())).next().is_some_and(|(it, _)| **it == *dependency);
        let start = Arc::new(Dependency::on(dependency.watch, dependency.topic.clone()));
        // No object's key sorts after this one, so each step passes over all the readers of one selector.
        let last = Key::new(Some(&char::MAX.to_string()), "");
        let next = |after: &Arc<Dependency>| {
            let (next, _) = self.readers.range((after.clone(), last.clone())..).next()?;
            (next.watch == dependency.watch && next.topic == dependency.topic).then(|| next.clone())
        };
        !known && std::iter::successors(Some(start), next).nth(MOST_SELECTORS).is_some()
    }

    /// The keys that depend on anything in this watch.
    pub fn of_watch(&self, watch: WatchId) -> impl Iterator<Item = &Key> {
        let all = from(&self.readers, Arc::new(Dependency::condition(watch)));
        all.take_while(move |(dependency, _)| dependency.watch == watch).map(|(_, key)| key)
    }

    /// The keys that have read this watch's kind from the server.
    pub fn live_readers(&self, watch: WatchId) -> impl Iterator<Item = &Key> {
        let live = Arc::new(Dependency::live(watch));
        from(&self.readers, live.clone()).take_while(move |(dependency, _)| *dependency == live).map(|(_, key)| key)
    }

    /// The keys that depend on the old or the new state of a changed object. None if finding them would mean looking
    /// at more than `most` dependencies.
    pub fn affected(&self, watch: WatchId, change: &Change, values: IndexValues, mut most: usize) -> Option<Vec<Key>> {
        let mut keys = Vec::new();
        let mut collect = |first: Topic, is_within: fn(&Topic, &Topic) -> bool, labels: &Labels<'_>| {
            let start = Arc::new(Dependency::on(watch, first));
            let is_within = |it: &Dependency| it.watch == watch && is_within(&it.topic, &start.topic);
            for (dependency, key) in from(&self.readers, start.clone()).take_while(|(it, _)| is_within(it)) {
                most = most.checked_sub(1)?;
                keys.extend(dependency.labels.matches(labels).then(|| key.clone()));
            }
            Some(())
        };
        let no_labels = Labels::default();
        collect(Topic::Object(change.key.clone()), Topic::eq, &no_labels)?;

        // Most watches are read only by name, and then the object need not be looked into.
        let first_index = Topic::Index { index: 0, value: "".into() };
        let past_names = Arc::new(Dependency::on(watch, first_index.clone()));
        if from(&self.readers, past_names).next().is_none_or(|(dependency, _)| dependency.watch != watch) {
            return Some(keys);
        }
        if values.too_many {
            collect(first_index, |topic, _| matches!(topic, Topic::Index { .. }), &no_labels)?;
        }
        for (index, value) in values.values {
            collect(Topic::Index { index, value: value.into() }, Topic::eq, &no_labels)?;
        }
        for object in change.old.iter().chain(&change.new) {
            let metadata = object.metadata();
            let labels = Labels::of(&Members::of(&metadata));
            for namespace in [None].into_iter().chain(change.key.namespace().map(Some)) {
                for label in [None].into_iter().chain(labels.iter().map(Some)) {
                    let label = label.map(|(label, value)| Box::new((label.into(), value.into())));
                    collect(Topic::Objects { namespace: namespace.map(Into::into), label }, Topic::eq, &labels)?;
                }
            }
        }
        Some(keys)
    }

    /// Roughly what all of them take.
    pub fn bytes(&self) -> usize {
        self.bytes + self.by_key.capacity() * size_of::<(Key, Read)>()
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.readers.is_empty() && self.by_key.is_empty() && self.bytes == 0
    }
}

fn from(
    readers: &BTreeSet<(Arc<Dependency>, Key)>,
    start: Arc<Dependency>,
) -> impl Iterator<Item = &(Arc<Dependency>, Key)> {
    readers.range((start, Key::new(None, ""))..)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Cause, LabelTest, Object, Shape};

    fn key(name: &str) -> Key {
        Key::new(None, name)
    }

    fn woken_by(dependencies: &Dependencies, name: &str) -> usize {
        let (key, object) =
            Object::parse(&format!(r#"{{"metadata":{{"name":"{name}"}}}}"#), &Shape::default()).unwrap();
        let change = Change { key, old: None, new: Some(Arc::new(object)), cause: Cause::Event, author: None };
        BTreeSet::from_iter(dependencies.affected(0, &change, IndexValues::default(), usize::MAX).unwrap()).len()
    }

    #[test]
    fn success_replaces_what_a_key_depends_on_and_failure_adds_to_it() {
        let mut dependencies = Dependencies::default();
        for (name, succeeded, woken) in [("a", true, [1, 0, 0]), ("b", false, [1, 1, 0]), ("c", true, [0, 0, 1])] {
            dependencies.add(&key("k"), Dependency::object(0, &key(name)));
            dependencies.finish(&key("k"), succeeded);
            assert_eq!(["a", "b", "c"].map(|name| woken_by(&dependencies, name)), woken);
        }
        dependencies.forget(&key("k"));
        assert!(dependencies.is_empty());
    }

    #[test]
    fn a_topic_keeps_only_so_many_selectors_and_then_wakes_for_all() {
        let mut dependencies = Dependencies::default();
        for number in 0..500 {
            let labels = LabelSelector::new(vec![(format!("label-{number}"), LabelTest::Present)]);
            dependencies.add(&key(&number.to_string()), Dependency::objects(0, None, &labels));
        }
        assert_eq!(woken_by(&dependencies, "unlabelled"), 500 - MOST_SELECTORS);
    }

    #[test]
    fn a_change_with_too_many_values_affects_every_reader_of_an_index() {
        let mut dependencies = Dependencies::default();
        dependencies.add(&key("k"), Dependency::index(0, 3, "wanted"));
        let change = Change { key: key("a"), old: None, new: None, cause: Cause::Event, author: None };
        for (count, woken) in [(MOST_VALUES, 0), (MOST_VALUES + 1, 1)] {
            let mut values = IndexValues::default();
            values.add(3, vec!["other".into(); count]);
            assert_eq!(dependencies.affected(0, &change, values, usize::MAX).unwrap().len(), woken);
        }
    }

    #[test]
    fn past_the_cap_a_key_depends_on_the_whole_watch() {
        let mut dependencies = Dependencies::default();
        (0..5000).for_each(|number| dependencies.add(&key("k"), Dependency::object(0, &key(&number.to_string()))));
        dependencies.finish(&key("k"), true);
        assert_eq!((dependencies.readers.len(), woken_by(&dependencies, "4999")), (MOST_PER_KEY + 1, 1));
    }
}
