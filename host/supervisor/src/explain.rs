//! Answers for all plugins together: what is going on with an object, and which objects there are by some name.

use std::collections::BTreeSet;
use std::sync::Arc;

use bulkhead_runtime::cluster::Key;
use bulkhead_runtime::controller::{Concerned, Controller, ObjectName, Readiness};
use bulkhead_telemetry::explanation::{ExplainedKey, Explanation, KeyState, MOST_KEYS, Matches, RetriedKey, Subject};

use crate::Services;
use crate::running::Running;

const MOST_MATCHES: usize = 100;
const MOST_SIMILAR: usize = 10;
const MOST_NOTES: usize = 20;

/// The plugins at one moment. Its answers go through all their keys, so keep it off the thread that serves watches.
pub struct Explainer<'a> {
    pub(crate) services: &'a Services,
    pub(crate) running: Vec<Arc<Running>>,
    /// The names of those that do not run, each with why.
    pub(crate) absent: Vec<(String, String)>,
}

impl Explainer<'_> {
    pub fn explain(&self, subject: Subject) -> Explanation {
        let object = ObjectName::of(&subject, &self.services.cluster.discovery);
        let is_wanted = |plugin: &str| subject.plugin.as_ref().is_none_or(|wanted| wanted == plugin);
        let mut keys = Vec::new();
        let mut notes = Vec::new();
        let mut unwatched = Vec::new();
        for (plugin, controller) in self.controllers().filter(|(_, controller)| is_wanted(&controller.owner)) {
            let (concerned, why_not) = match &object {
                Some(object) => controller.keys_concerned(object),
                None => (Vec::from_iter(controller.key_shown_as(&subject.name)), Vec::new()),
            };
            if controller.readiness() != Readiness::Ready {
                notes.extend(why_not);
            } else {
                unwatched.extend(why_not);
            }
            keys.extend(concerned.into_iter().map(|key| (plugin, controller, key)));
        }
        keys.sort_by_key(|(.., key)| (key.relation, !key.is_failing));

        let mut similar = Vec::new();
        if keys.is_empty() {
            notes.append(&mut unwatched);
            let absent = self.absent.iter().filter(|(plugin, _)| is_wanted(plugin));
            notes.extend(absent.map(|(plugin, why)| format!("Plugin {plugin} does not run: {why}")));
            similar = self.search(None, |key| key.name() == subject.name, MOST_SIMILAR);
        }
        notes.truncate(MOST_NOTES);
        Explanation {
            time: jiff::Timestamp::now(),
            identity: self.services.elector.as_ref().map(|elector| elector.identity().into()),
            keys: keys
                .iter()
                .take(MOST_KEYS)
                .map(|(plugin, controller, key)| self.key(plugin, controller, key))
                .collect(),
            keys_left_out: keys.len().saturating_sub(MOST_KEYS),
            notes,
            similar,
            subject,
        }
    }

    /// `text` is a part of a `namespace/name`, which a kind may come before.
    pub fn find(&self, text: &str) -> Matches {
        let text = text.trim();
        let discovery = &self.services.cluster.discovery;
        let with_kind = text.split_once(['/', ' ']).filter(|(kind, _)| !discovery.known_as(kind).is_empty());
        let search = |kind, part: &str| {
            let part = part.trim().to_lowercase();
            let is_exact = |key: &Key| key.name() == part || key.to_string() == part;
            let exact = self.search(kind, is_exact, MOST_MATCHES + 1);
            let has_part = |key: &Key| key.to_string().to_lowercase().contains(&part);
            if exact.is_empty() { self.search(kind, has_part, MOST_MATCHES + 1) } else { exact }
        };
        // A namespace may be called like a kind.
        let of_kind = with_kind.map(|(kind, part)| search(Some(kind), part)).filter(|found| !found.is_empty());
        let mut subjects = of_kind.unwrap_or_else(|| search(None, text));
        let is_complete = subjects.len() <= MOST_MATCHES;
        subjects.truncate(MOST_MATCHES);
        Matches { text: text.into(), subjects, is_complete }
    }

    pub fn retry(&self, RetriedKey { plugin, controller, key }: &RetriedKey) -> Result<(), String> {
        let found = self.controllers().find(|(_, it)| *it.owner == **plugin && it.spec.name == *controller);
        let (_, controller) = found.ok_or("this host does not run its controller")?;
        controller.retry(&controller.key_shown_as(key).ok_or("its controller has no such key")?.key)
    }

    fn controllers(&self) -> impl Iterator<Item = (&Running, &Controller)> {
        self.running.iter().flat_map(|plugin| plugin.environment.controllers.iter().map(move |it| (&**plugin, &**it)))
    }

    fn key(&self, plugin: &Running, controller: &Controller, key: &Concerned) -> ExplainedKey {
        let explained = controller.explain(key);
        let is_idle = explained.state == KeyState::Standby;
        let elector = self.services.elector.as_ref();
        let replica =
            elector.and_then(|it| if is_idle { it.holder(&explained.plugin) } else { Some(it.identity().into()) });
        let state = if is_idle && plugin.settings.paused { KeyState::Paused } else { explained.state };
        ExplainedKey { replica, state, ..explained }
    }

    /// The cached objects that `is_wanted` picks and, if no kind is given, the keys that stand for none.
    fn search(&self, kind: Option<&str>, is_wanted: impl Fn(&Key) -> bool, most: usize) -> Vec<Subject> {
        let cluster = &self.services.cluster;
        let resources = kind.map(|kind| cluster.discovery.known_as(kind));
        let mut found = BTreeSet::new();
        for store in cluster.caches.all() {
            let resource = &store.spec.resource;
            if resources.as_ref().is_none_or(|wanted| wanted.iter().any(|it| it.same_objects(resource))) {
                let keys = store.select(None, || ()).into_iter().map(|(key, _)| key).filter(&is_wanted).take(most);
                found.extend(keys.map(|key| Subject::object(&resource.kind.kind, key.namespace(), key.name())));
            }
        }
        for (_, controller) in self.controllers().filter(|_| kind.is_none()) {
            let keys = controller.keys_without_objects(&is_wanted).into_iter().take(most);
            found.extend(keys.map(|key| Subject::key(&controller.owner, &key.to_string())));
        }
        found.into_iter().take(most).collect()
    }
}
