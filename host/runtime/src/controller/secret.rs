//! A Secret that the host follows for its own use, such as a credential. No plugin can read it from here.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_budget::{Account, CacheLimit, Reader};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Run, Signal, Trigger};
use crate::cluster::json::{self, Members};
use crate::cluster::{
    Backoff, CacheSpec, Caches, Change, Cluster, Content, Error, ErrorKind, FieldSelector, FieldTree, Health, Key,
    LabelSelector, Resource, Shape, Store, Subscriber,
};

/// How long a read waits for the first list.
const PATIENCE: Duration = Duration::from_secs(10);

/// A Secret's `data`, decoded. It has no `Debug`, so that it cannot reach the log.
#[derive(PartialEq, Eq)]
pub struct SecretData(BTreeMap<String, Vec<u8>>);

impl SecretData {
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(Vec::as_slice)
    }

    fn of(secret: &str) -> Self {
        let data = Members::of(Members::of(secret).get("data").unwrap_or_default());
        let decode = |value| BASE64_STANDARD.decode(&*json::text(value)?).ok();
        Self(data.iter().filter_map(|(key, value)| Some((key.to_owned(), decode(value)?))).collect())
    }
}

/// None until the first list has ended. The error is `NotFound` if there is no such Secret.
///
/// It changes only with the data, and so two reads of the same data give the same `Arc`.
pub type SecretState = Option<Result<Arc<SecretData>, Error>>;

/// It is followed until this is dropped, for which the host's account needs `list` and `watch` on its name. Through an
/// outage it keeps its last data.
pub struct FollowedSecret {
    pub key: Key,
    state: watch::Receiver<SecretState>,
    signal: Arc<Signal>,
    _task: AbortOnDropHandle<()>,
}

impl FollowedSecret {
    /// Its cache counts against `account`, and is shared with all others who follow the same Secret.
    pub fn start(cluster: &Cluster, account: &Arc<Account>, key: Key) -> Arc<Self> {
        Self::start_within(cluster, account, FieldSelector::named(key.name()), key)
    }

    /// Like `start`, for one of many: they share one watch of all the namespace's Secrets, which the host must be allowed.
    pub fn start_in_namespace(cluster: &Cluster, account: &Arc<Account>, key: Key) -> Arc<Self> {
        Self::start_within(cluster, account, FieldSelector::default(), key)
    }

    fn start_within(cluster: &Cluster, account: &Arc<Account>, fields: FieldSelector, key: Key) -> Arc<Self> {
        let (sender, state) = watch::channel(None);
        let signal = Arc::new(Signal::default());
        let follower = Follower { key: key.clone(), fields, state: sender, signal: signal.clone() };
        let task = cluster.client.runtime().spawn(follower.run(cluster.caches.clone(), account.clone()));
        Arc::new(Self { key, state, signal, _task: AbortOnDropHandle::new(task) })
    }

    /// Its data now. The key runs again when the answer changes, also if that is an error.
    pub async fn read(&self, run: &Run) -> Result<Arc<SecretData>, Error> {
        if self.state.borrow().is_none() {
            _ = tokio::time::timeout(PATIENCE, self.subscribe().wait_for(Option::is_some)).await;
        }
        let unlisted = || Error::new(ErrorKind::Unavailable, format_args!("the Secret {} is not read yet", self.key));
        self.read_now(run).unwrap_or_else(|| Err(unlisted()))
    }

    /// Like `read`, and does not wait.
    pub fn read_now(&self, run: &Run) -> SecretState {
        let state = self.state.borrow();
        self.signal.depend(run);
        state.clone()
    }

    /// For use outside a reconcile.
    pub fn subscribe(&self) -> watch::Receiver<SecretState> {
        self.state.clone()
    }
}

struct Follower {
    key: Key,
    fields: FieldSelector,
    state: watch::Sender<SecretState>,
    signal: Arc<Signal>,
}

impl Follower {
    async fn run(self, caches: Caches, account: Arc<Account>) {
        let mut backoff = Backoff::default();
        loop {
            let reader = Reader::new(&account, CacheLimit::new(None));
            let listener = Arc::new(Listener { key: self.key.clone(), reader, changed: Notify::new() });
            let subscription = caches.subscribe(self.cache_spec(), listener.clone());
            let reason = tokio::select! {
                () = self.follow(&subscription.store, &listener) => "its watch has ended",
                () = listener.reader.stopped() => listener.reader.stop_reason().unwrap_or_default(),
            };
            drop(subscription);
            self.publish(Err(self.cannot_follow(Error::new(ErrorKind::Unavailable, reason))));
            tokio::time::sleep(backoff.next(None)).await;
        }
    }

    fn cache_spec(&self) -> CacheSpec {
        CacheSpec {
            resource: Arc::new(Resource::new("v1", "Secret", "secrets", true)),
            namespace: self.key.namespace().map(Into::into),
            labels: LabelSelector::default(),
            fields: self.fields.clone(),
            shape: Shape { content: Content::Fields(FieldTree::new([vec!["data".into()]])), managed_fields: false },
            excluded: Default::default(),
        }
    }

    /// Returns when the cache has ended.
    async fn follow(&self, store: &Store, listener: &Listener) {
        let mut health = store.health();
        loop {
            let Health { listed, problem, ended, .. } = health.borrow_and_update().clone();
            match problem {
                _ if ended => return,
                Some(problem) if listed.is_none() || problem.code == 403 => {
                    self.publish(Err(self.cannot_follow(problem)));
                }
                _ if listed.is_some() => self.publish(self.data_in(store)),
                _ => {}
            }
            tokio::select! {
                _ = health.changed() => {}
                () = listener.changed.notified() => {}
            }
        }
    }

    fn data_in(&self, store: &Store) -> Result<Arc<SecretData>, Error> {
        let missing = || Error::new(ErrorKind::NotFound, format_args!("the Secret {} does not exist", self.key));
        let secret = store.get(&self.key, || ()).ok_or_else(missing)?;
        Ok(Arc::new(SecretData::of(&secret.to_json(&store.spec.resource.kind))))
    }

    fn cannot_follow(&self, cause: Error) -> Error {
        let key = &self.key;
        if cause.code == 403 {
            let message = format!("the host's account may not list and watch the Secret {key}: apply `bulkhead rbac`");
            return Error::new(ErrorKind::Forbidden, message);
        }
        Error::new(ErrorKind::Unavailable, format_args!("the host cannot follow the Secret {key}: {cause}"))
    }

    /// Keys are woken under the state's lock, so one that has read the new state does not run again for it.
    fn publish(&self, new: Result<Arc<SecretData>, Error>) {
        self.state.send_if_modified(|state| {
            let is_news = state.as_ref() != Some(&new);
            if is_news {
                *state = Some(new);
                self.signal.wake(&Trigger::change("Secret".into(), Some(self.key.clone())));
            }
            is_news
        });
    }
}

struct Listener {
    key: Key,
    reader: Arc<Reader>,
    changed: Notify,
}

impl Subscriber for Listener {
    fn reader(&self) -> &Reader {
        &self.reader
    }

    fn changed(self: Arc<Self>, changes: &Arc<[Change]>) {
        if changes.iter().any(|change| change.key == self.key) {
            self.changed.notify_one();
        }
    }

    fn relisted(self: Arc<Self>) {}

    fn unsubscribed(self: Arc<Self>, _: Arc<[Change]>) {}
}
