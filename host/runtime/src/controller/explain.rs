//! What a controller can say of one object: which keys it concerns, what they have done, and what they wait for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bulkhead_telemetry::explanation::{ExplainedKey, KeyState, Relation, Subject};

use super::dependencies::{Dependency, IndexValues, Topic};
use super::queue::Prospect;
use super::watch::{Condition, Watch};
use super::{Controller, KeySource, Trigger};
use crate::cluster::{Cause, Change, Discovery, Key, Kind, Resource, Store};

const MOST_DEPENDENCIES: usize = 20;

/// An object as a user has named it.
pub struct ObjectName {
    /// The kind, in any of the ways that `kubectl` takes.
    word: String,
    resources: Vec<Arc<Resource>>,
    key: Key,
}

/// A key that an object concerns.
pub struct Concerned {
    pub key: Key,
    pub relation: Relation,
    pub is_failing: bool,
}

impl ObjectName {
    /// None if the subject is a key.
    pub fn of(subject: &Subject, discovery: &Discovery) -> Option<Self> {
        let word = subject.kind.clone()?;
        let key = Key::new(subject.namespace.as_deref(), &subject.name);
        Some(Self { resources: discovery.known_as(&word), word, key })
    }

    /// A kind that is not served here can be told only by its name.
    pub fn is_of(&self, kind: &Kind) -> bool {
        let is_same = |it: &Arc<Resource>| it.kind.kind == kind.kind && it.kind.group() == kind.group();
        self.resources.iter().any(is_same) || self.is_spelled(&kind.kind)
    }

    fn is_spelled(&self, kind: &str) -> bool {
        [Some(&*self.word), self.word.strip_suffix('s')].iter().flatten().any(|word| word.eq_ignore_ascii_case(kind))
    }

    /// `kind` is as a step has it, with its cluster if that is another.
    fn is_named_in_step(&self, kind: &str, key: &Key) -> bool {
        let kind = kind.split('@').next().unwrap_or_default();
        let resource = self.resources.iter().find(|it| it.kind.kind == kind);
        let has_namespace = key.namespace().is_some() && resource.is_none_or(|it| it.namespaced);
        (resource.is_some() || self.is_spelled(kind))
            && key.name() == self.key.name()
            && (!has_namespace || key.namespace() == self.key.namespace())
    }
}

impl Controller {
    /// The keys that the object concerns, and why a watch of its kind has none for it.
    pub fn keys_concerned(&self, object: &ObjectName) -> (Vec<Concerned>, Vec<String>) {
        let mut keys = BTreeMap::<Key, Relation>::new();
        let mut relate = |key: Key, relation: Relation| {
            keys.entry(key).and_modify(|known| *known = relation.min(*known)).or_insert(relation);
        };
        let mut notes = Vec::new();
        for watch in self.all_watches().iter().filter(|watch| object.is_of(&watch.spec.kind)) {
            let stores = watch.stores();
            let key = stores.first().map_or(object.key.clone(), |store| store.spec.resource.scoped(&object.key));
            let held = stores.iter().find_map(|store| Some((store, store.get(&key, || ())?)));
            let is_primary = watch.spec.key_sources.contains(&KeySource::Object);
            let named = held.as_ref().and_then(|(store, held)| Some(watch.listener_of(store)?.keys_of(&key, held)));
            for named in named.into_iter().flatten() {
                let relation = if is_primary && named == key { Relation::Object } else { Relation::Owner };
                relate(named, relation);
            }
            if held.is_none() {
                notes.push(self.why_not_held(watch, &key));
                if is_primary && !self.history.lock().runs_of(&key).is_empty() {
                    relate(key.clone(), Relation::Object);
                }
            }
            let change = Change { key, old: None, new: held.map(|(_, held)| held), cause: Cause::Event, author: None };
            self.readers(watch, &change).into_iter().for_each(|key| relate(key, Relation::Reader));
        }
        // Dependencies are only on what the controller watches.
        let snapshot = self.history.lock().snapshot();
        let uses =
            snapshot.runs().filter(|run| run.objects.iter().any(|(kind, key)| object.is_named_in_step(kind, key)));
        uses.for_each(|run| relate(run.key, Relation::Reader));
        (keys.into_iter().map(|(key, relation)| self.concerned(key, relation)).collect(), notes)
    }

    /// The key that is shown as this text, if the controller has it or remembers it.
    pub fn key_shown_as(&self, text: &str) -> Option<Concerned> {
        let namespaced = text.split_once('/').map(|(namespace, name)| Key::new(Some(namespace), name));
        let is_known =
            |key: &Key| self.schedule.view(|it| it.knows(key)) || !self.history.lock().runs_of(key).is_empty();
        let key = namespaced.into_iter().chain([Key::new(None, text)]).find(is_known)?;
        Some(self.concerned(key, Relation::Key))
    }

    /// Its keys that `is_wanted` picks among those that no cached object has the name of.
    pub fn keys_without_objects(&self, is_wanted: impl Fn(&Key) -> bool) -> Vec<Key> {
        let mut keys: Vec<_> = self.schedule.view(|view| view.standings().map(|(key, _)| key.clone()).collect());
        keys.extend(self.spec.keys.iter().cloned());
        let stores = self.stores();
        keys.retain(|key| is_wanted(key) && stores.iter().all(|store| store.get(key, || ()).is_none()));
        keys
    }

    /// Runs a key as soon as a worker is free, whatever its backoff.
    pub fn retry(&self, key: &Key) -> Result<(), String> {
        self.waiting().map_or(Ok(()), |reason| Err(format!("its controller waits: {reason}")))?;
        if self.schedule.view(|view| view.queue.is_none()) {
            return Err("its controller is paused, or runs on another replica".into());
        }
        self.schedule.wake(key, Trigger::Manual);
        Ok(())
    }

    /// If no one works on its keys, the state is `standby`, though it may as well be paused.
    pub fn explain(&self, Concerned { key, relation, .. }: &Concerned) -> ExplainedKey {
        let (standing, is_working, is_known, dependencies) = self.schedule.view(|view| {
            let dependencies = view.dependencies.map_or(&[][..], |it| it.of_key(key)).to_vec();
            (view.standing(key), view.queue.is_some(), view.knows(key), dependencies)
        });
        let failures = standing.map_or(0, |it| it.failures);
        let waiting = self.waiting();
        let state = match standing.map(|it| it.prospect) {
            Some(Prospect::Running) => KeyState::Running,
            _ if waiting.is_some() => KeyState::Waiting,
            _ if !is_working => KeyState::Standby,
            Some(Prospect::Queued) => KeyState::Queued,
            Some(Prospect::HeldBack(_)) => KeyState::Slowed,
            Some(Prospect::Timer(_)) if failures > 0 => KeyState::Retrying,
            Some(Prospect::Timer(_)) => KeyState::Sleeping,
            Some(Prospect::GivenUp) => KeyState::GaveUp,
            None if is_known => KeyState::AtRest,
            None => KeyState::Gone,
        };
        let fights = self.schedule.fights.statuses(Instant::now()).into_iter().filter(|(own, _)| own == key);
        let fights = fights.map(|(_, fight)| fight).collect();
        let depends_on = if is_known { self.describe(key, &dependencies) } else { Vec::new() };
        let history = self.history.lock();
        let mut runs = history.runs_of(key);
        // The key's own write is no trigger, so the plugin's managers are among the candidates only by chance.
        let own = format!("bulkhead/{}/{}", self.owner, self.spec.name);
        let doubtful = runs.iter_mut().filter_map(|run| run.edit.as_mut()).filter(|edit| !edit.is_certain);
        doubtful.for_each(|edit| edit.managers.retain(|manager| *manager != own));
        ExplainedKey {
            plugin: self.owner.to_string(),
            controller: self.spec.name.clone(),
            key: key.to_string(),
            replica: None,
            relation: *relation,
            state,
            waiting,
            failures,
            next_run: standing.and_then(|it| it.next_run()),
            pending_call: history.pending_call(key),
            depends_on,
            fights,
            runs,
        }
    }

    fn all_watches(&self) -> Vec<Arc<Watch>> {
        self.watches.read().all().cloned().collect()
    }

    fn concerned(&self, key: Key, relation: Relation) -> Concerned {
        let is_failing = self.schedule.view(|view| view.standing(&key)).is_some_and(|it| it.failures > 0);
        Concerned { key, relation, is_failing }
    }

    /// The keys that a change of this object would wake because they have read it.
    fn readers(&self, watch: &Watch, change: &Change) -> Vec<Key> {
        let mut values = IndexValues::default();
        for (position, path) in watch.spec.index_paths().enumerate() {
            values.add(position, change.new.iter().flat_map(|object| object.values(&path)).collect());
        }
        self.schedule.view(|view| view.dependencies?.affected(watch.id, change, values, usize::MAX)).unwrap_or_default()
    }

    fn why_not_held(&self, watch: &Watch, key: &Key) -> String {
        let controller = &self.schedule.metrics.label;
        let kind = &watch.kind;
        match watch.condition() {
            Condition::Starting => format!("{controller} is still filling its cache of {kind}."),
            Condition::Waiting(reason) => format!("{controller} cannot watch {kind}: {reason}"),
            Condition::Absent => format!("{controller} would watch {kind}, but the API server does not serve it."),
            Condition::Filled(stores) => {
                let watched: Vec<_> = stores.iter().map(|store| store.spec.to_string()).collect();
                format!("{controller} watches {}, and {key} is not among them.", watched.join(" and "))
            }
        }
    }

    /// What would run the key if it changed: its own object, and then what is missing.
    fn describe(&self, key: &Key, dependencies: &[Arc<Dependency>]) -> Vec<String> {
        const ABSENT: &str = ", which does not exist or is outside the watch";
        let watches = self.all_watches();
        let holds =
            |watch: &Watch, key: &Key| watch.stores().iter().any(|it: &Arc<Store>| it.get(key, || ()).is_some());
        let describe = |dependency: &Arc<Dependency>| {
            let watch = watches.iter().find(|watch| watch.id == dependency.watch)?;
            let kind = &watch.kind;
            Some(match &dependency.topic {
                Topic::Live => return None,
                Topic::Condition if matches!(watch.condition(), Condition::Filled(_)) => return None,
                Topic::Condition => format!("the watch of {kind}, which is not filled"),
                Topic::Object(object) => format!("{kind} {object}{}", if holds(watch, object) { "" } else { ABSENT }),
                Topic::Index { index, .. } => {
                    let name = watch.spec.index_names().nth(*index)?;
                    // The value may come from a Secret.
                    format!("any {kind} with the value that it looked up in the index {name}")
                }
                Topic::Objects { namespace, .. } => {
                    let place = namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
                    let labels = &dependency.labels;
                    let with = if labels.is_empty() { String::new() } else { format!(" with {labels}") };
                    format!("any {kind}{place}{with}")
                }
            })
        };
        let mut read: Vec<_> = dependencies.iter().filter_map(describe).collect();
        read.sort_by_key(|line| !line.ends_with(ABSENT));
        if read.len() > MOST_DEPENDENCIES {
            let more = read.drain(MOST_DEPENDENCIES..).count();
            read.push(format!("and {more} more"));
        }
        let primary = watches.iter().filter(|it| it.spec.key_sources.contains(&KeySource::Object) && holds(it, key));
        primary.map(|watch| format!("{} {key}", watch.kind)).chain(read).collect()
    }
}
