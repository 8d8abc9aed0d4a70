//! Watches the `Plugin` objects of one namespace. While they cannot be listed, it says nothing of any.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::definition::plugins;
use super::policy::Policy;
use super::spec::Spec;
use super::status::Status;
use bulkhead_budget::{Account, CacheLimit, Reader};
use bulkhead_runtime::cluster::json::Members;
use bulkhead_runtime::cluster::{CacheSpec, Caches, Change, Key, Object, Store, Subscriber};

/// Each plugin takes a share of the memory budget from the others, and a line in each replica's report.
pub(super) const MOST_OBJECTS: usize = 200;
/// How often to look for the CRD while it is not installed.
const POLL: Duration = Duration::from_secs(4);

/// One object that is not being deleted.
pub(super) struct Entry {
    pub spec: Arc<Spec>,
    /// It is not among the oldest [`MOST_OBJECTS`].
    pub is_surplus: bool,
    pub status: Status,
    pub resource_version: u64,
}

pub(super) struct Watch<'a> {
    pub caches: &'a Caches,
    /// The cache counts against it.
    pub account: Arc<Account>,
    pub policy: Policy,
    /// Whether some replica writes the objects' status.
    pub has_writer: bool,
}

struct Listener {
    reader: Arc<Reader>,
    changed: Notify,
}

impl Subscriber for Listener {
    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn changed(self: Arc<Self>, _: &Arc<[Change]>) {
        self.changed.notify_one();
    }

    fn relisted(self: Arc<Self>) {}

    fn unsubscribed(self: Arc<Self>, _: Arc<[Change]>) {}
}

impl Watch<'_> {
    /// Gives `found` all objects after each change, or nothing after a list that has failed. Never returns.
    pub async fn run(&self, found: impl Fn(Option<Vec<Arc<Entry>>>)) {
        let spec = CacheSpec {
            resource: Arc::new(plugins()),
            namespace: Some(self.policy.namespace.clone()),
            labels: Default::default(),
            fields: Default::default(),
            shape: Default::default(),
            excluded: Default::default(),
        };
        let mut has_complained = false;
        loop {
            let reader = Reader::new(&self.account, CacheLimit::new(None));
            let listener = Arc::new(Listener { reader, changed: Notify::new() });
            let subscription = self.caches.subscribe(spec.clone(), listener.clone());
            has_complained &= !self.follow(&subscription.store, &listener, &found).await;
            drop(subscription);
            found(None);
            if !std::mem::replace(&mut has_complained, true) {
                let absent = "their CRD is not installed: apply `bulkhead crds --plugin-namespace`";
                tracing::error!(
                    cause = listener.reader.stop_reason().unwrap_or(absent),
                    "cannot watch the Plugin objects"
                );
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Returns when the cache has ended, and says whether it was ever filled.
    async fn follow(&self, store: &Store, listener: &Listener, found: &impl Fn(Option<Vec<Arc<Entry>>>)) -> bool {
        let mut healths = store.health();
        let mut entries = Vec::new();
        loop {
            let health = healths.borrow_and_update().clone();
            if health.ended {
                return health.listed.is_some();
            } else if health.listed.is_some() {
                entries = self.entries(store, &entries);
                found(Some(entries.clone()));
            } else if health.problem.is_some() {
                found(None);
            }
            tokio::select! {
                _ = healths.changed() => {}
                () = listener.changed.notified() => {}
            }
        }
    }

    /// The oldest first. Those that are as in `before` are not read again.
    fn entries(&self, store: &Store, before: &[Arc<Entry>]) -> Vec<Arc<Entry>> {
        let before: HashMap<_, _> = before.iter().map(|entry| (entry.spec.name.as_str(), entry)).collect();
        let mut objects = store.select(None, || {});
        objects.retain(|(_, object)| !object.is_deleting());
        objects.sort_by_cached_key(|(_, object)| object.metadata_field("creationTimestamp"));
        let entry = |(position, (key, object)): (usize, &(Key, Arc<Object>))| {
            let is_surplus = position >= MOST_OBJECTS;
            let is_current = |it: &&&Arc<Entry>| it.resource_version == object.version() && it.is_surplus == is_surplus;
            let known = before.get(key.name()).filter(is_current);
            known.map_or_else(|| Arc::new(self.read(key, object, is_surplus)), |entry| Arc::clone(entry))
        };
        objects.iter().enumerate().map(entry).collect()
    }

    fn read(&self, key: &Key, object: &Object, is_surplus: bool) -> Entry {
        let kind = plugins().kind;
        let whole = object.to_json(&kind);
        let members = Members::of(&whole);
        let status: Status = members.get("status").and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let spec = match is_surplus {
            true => Spec::read(key, &Members::of(&object.metadata_json(&kind)), None, &self.policy),
            false => Spec::read(key, &members, self.has_writer.then_some(&status.agreed), &self.policy),
        };
        Entry { spec: Arc::new(spec), is_surplus, status, resource_version: object.version() }
    }
}
