//! The one replica that resolves the tags of the `Plugin` objects and writes their status.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::definition::plugins;
use super::report::{Local, Report};
use super::spec::{Spec, Tag, Wanted};
use super::status::{Observation, Status};
use super::watch::Entry;
use crate::reload::RETRY_FACTOR;
use crate::{Settings, Sources};
use bulkhead_capability::log::cut;
use bulkhead_leader::WriteGate;
use bulkhead_runtime::cluster::{Backoff, Client, Error, ErrorKind, Key, Request, Target, Verb};

/// The reports of one replica, by the object's name.
pub(super) type Reports = BTreeMap<String, Report>;

pub(super) struct Writer {
    client: Client,
    sources: Sources,
    gate: Arc<WriteGate>,
    /// By the object's UID and generation.
    resolving: HashMap<(String, i64), Resolving>,
    /// By the object's UID: when to write again after a failure.
    failing: HashMap<String, (Backoff, Instant)>,
}

struct Resolving {
    /// The digest, or the last reason why there is none.
    outcome: watch::Receiver<Option<Result<String, String>>>,
    _task: AbortOnDropHandle<()>,
}

impl Writer {
    pub fn new(client: Client, sources: &Sources, gate: Arc<WriteGate>) -> Self {
        Self { client, sources: sources.guarded(), gate, resolving: HashMap::new(), failing: HashMap::new() }
    }

    /// Writes each status that is out of date. `others` has the reports of the other replicas.
    pub async fn pass(&mut self, objects: &[(Arc<Entry>, Local)], identity: &str, others: &BTreeMap<String, Reports>) {
        let specs = || objects.iter().map(|(entry, _)| &entry.spec);
        self.resolving.retain(|(uid, generation), _| {
            specs().any(|spec| spec.uid == *uid && spec.generation == *generation && spec.tag != Tag::Settled)
        });
        self.failing.retain(|uid, _| specs().any(|spec| spec.uid == *uid));
        for (entry, local) in objects {
            let name = &entry.spec.name;
            let others = others.iter().map(|(replica, reports)| (replica.as_str(), reports.get(name))).collect();
            let seen = Observation { wanted: self.wanted(&entry.spec), local, identity, others };
            let status = entry.status.next(&seen, jiff::Timestamp::now());
            let is_due = self.failing.get(&entry.spec.uid).is_none_or(|(_, due)| *due <= Instant::now());
            if status == entry.status || !is_due {
                continue;
            }
            match self.write(entry, &status).await {
                // After a conflict the watch brings the newer object.
                Err(error)
                    if !matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound | ErrorKind::NotLeader) =>
                {
                    tracing::warn!(plugin = name, error = error.message, "cannot write the status of a Plugin");
                    let failure = self.failing.entry(entry.spec.uid.clone());
                    let (backoff, due) = failure.or_insert_with(|| (Backoff::default(), Instant::now()));
                    *due = Instant::now() + backoff.next(error.retry_after);
                }
                _ => drop(self.failing.remove(&entry.spec.uid)),
            }
        }
    }

    /// None while there is nothing new to say of the spec's source.
    fn wanted(&mut self, spec: &Spec) -> Option<Wanted> {
        let source = spec.source.clone()?;
        if spec.tag == Tag::Settled {
            return Some(Wanted { source, digest: spec.digest().map(Into::into), error: None });
        }
        let settings = spec.settings.as_ref().ok()?;
        let resolving = self.resolving.entry((spec.uid.clone(), spec.generation)).or_insert_with(|| {
            let (sender, outcome) = watch::channel(None);
            let task = tokio::spawn(resolve(self.sources.clone(), settings.clone(), sender));
            Resolving { outcome, _task: AbortOnDropHandle::new(task) }
        });
        let outcome = resolving.outcome.borrow().clone()?;
        Some(Wanted { source, digest: outcome.clone().ok(), error: outcome.err() })
    }

    /// The resource version keeps it from an object that has changed, or that has only the name of this one.
    async fn write(&self, entry: &Entry, status: &Status) -> Result<(), Error> {
        let plugins = plugins();
        let key = Key::new(Some(&entry.spec.namespace), &entry.spec.name);
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": entry.resource_version.to_string()},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let request = Request::new(Verb::Patch, &Target::object(&plugins, &key, Some("status"))?)?;
        let request = request.query("fieldManager", "bulkhead").body("application/json-patch+json", patch.to_string());
        self.client.send(request.gated(&self.gate)).await.map(drop)
    }
}

/// Asks the registry until it gives a digest.
async fn resolve(sources: Sources, settings: Settings, outcome: watch::Sender<Option<Result<String, String>>>) {
    let Some(reference) = settings.source.as_ref().and_then(|source| source.reference()) else { return };
    let pull_secret = settings.pull_secret().unwrap_or_default();
    let mut backoff = Backoff::default();
    loop {
        match sources.pin(reference, pull_secret.as_ref()).await {
            Ok(pinned) => return drop(outcome.send_replace(pinned.pinned_digest().map(|digest| Ok(digest.into())))),
            Err(error) => drop(outcome.send_replace(Some(Err(cut(&format!("{error:#}"), 1024).into())))),
        }
        sleep(backoff.next(None) * RETRY_FACTOR).await;
    }
}
