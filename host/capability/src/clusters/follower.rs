//! Keeps one connection in step with the kubeconfig in one Secret, outside any reconcile.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bulkhead_budget::Account;
use bulkhead_runtime::cluster::{Availability, Claim, Error, ErrorKind, Key, Kubeconfig, Remotes};
use bulkhead_runtime::controller::{Controller, FollowedSecret, RemoteCluster, SecretData, Signal, Trigger};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::grant::Permit;
use super::opened::Opened;
use crate::{Authorizer, Limits};

/// A connection outlives its plugin by this long, so that the next version finds the caches still filled.
const LINGER: Duration = Duration::from_secs(8);

/// What `open` answers: nothing if there is no Secret. The outer None lasts until the Secret has been read.
pub(super) type State = Option<Result<Option<Arc<Opened>>, Error>>;

/// What all followers of one plugin work with.
pub(super) struct Plugin {
    pub home: Arc<Authorizer>,
    pub account: Arc<Account>,
    pub limits: Limits,
    pub controllers: Vec<Weak<Controller>>,
    pub remotes: Arc<Remotes>,
    /// One for each cluster that it may be connected to.
    pub slots: Arc<Semaphore>,
}

/// Where a kubeconfig is.
#[derive(Clone)]
pub(super) struct Source {
    pub secret: Key,
    pub data_key: String,
    /// The cluster's.
    pub name: String,
}

pub(super) struct Follower {
    plugin: Arc<Plugin>,
    source: Source,
    state: watch::Sender<State>,
    changed: Arc<Signal>,
    connected: Option<Connected>,
    slot: Option<OwnedSemaphorePermit>,
}

struct Connected {
    opened: Arc<Opened>,
    claim: Arc<Claim>,
    availability: watch::Receiver<Availability>,
    was_down: bool,
}

impl Follower {
    pub fn new(plugin: Arc<Plugin>, source: Source, state: watch::Sender<State>, changed: Arc<Signal>) -> Self {
        Self { plugin, source, state, changed, connected: None, slot: None }
    }

    pub async fn run(mut self) {
        let followed = self.follow_secret();
        let mut secret = followed.subscribe();
        loop {
            let data = secret.borrow_and_update().clone();
            let outcome = match data {
                None => None,
                // Boxed, since the task lives for as long as the cluster and would keep the room.
                Some(Ok(data)) => Some(Box::pin(self.connect(data)).await.map(Some)),
                Some(Err(error)) if error.kind == ErrorKind::NotFound => Some(Ok(None)),
                Some(Err(error)) => Some(Err(error)),
            };
            let lacks_slot = matches!(&outcome, Some(Err(error)) if error.kind == ErrorKind::LimitExceeded);
            outcome.into_iter().for_each(|outcome| self.publish(outcome));
            let slots = self.plugin.slots.clone();
            tokio::select! {
                _ = secret.changed() => {}
                slot = slots.acquire_owned(), if lacks_slot => self.slot = slot.ok(),
                () = self.report_availability() => {}
            }
        }
    }

    /// The host's account may have been given no more than the grant names.
    fn follow_secret(&self) -> Arc<FollowedSecret> {
        let Plugin { home, account, .. } = &*self.plugin;
        let secret = self.source.secret.clone();
        if home.grant.clusters.iter().any(|entry| entry.names(&secret) && entry.secret_names.is_empty()) {
            FollowedSecret::start_in_namespace(&home.cluster, account, secret)
        } else {
            FollowedSecret::start(&home.cluster, account, secret)
        }
    }

    /// Keeps the connection that it has, if only the credentials have changed.
    async fn connect(&mut self, data: Arc<SecretData>) -> Result<Arc<Opened>, Error> {
        let plugin = self.plugin.clone();
        let source = self.source.clone();
        let (kubeconfig, permit) = self.plugin.account.offload(move || read(&plugin, &source, &data)).await?;
        if self.slot.is_none() {
            self.slot = Some(self.plugin.slots.clone().try_acquire_owned().map_err(|_| self.too_many())?);
        }

        let server = kubeconfig.server.clone();
        let Permit { guard, rules } = permit;
        let remotes = self.plugin.remotes.clone();
        let name = self.source.name.clone();
        let old = self.connected.as_ref().map(|connected| connected.claim.clone());
        let claim = self.plugin.account.offload(move || match old {
            Some(old) if old.renew(&kubeconfig, &guard)? => anyhow::Ok(old),
            _ => remotes.claim(&name, &kubeconfig, &guard).map(Arc::new),
        });
        let claim = claim.await.map_err(|cause| unusable(&self.source, ErrorKind::Invalid, format!("{cause:#}")))?;
        if let Some(connected) = self.connected.as_ref().filter(|connected| Arc::ptr_eq(&connected.claim, &claim)) {
            return Ok(connected.opened.clone());
        }

        self.disconnect();
        let name = &self.source.name;
        let authorizer = Arc::new(self.plugin.home.in_cluster(name, claim.cluster.clone(), rules, &self.plugin.limits));
        let remote = RemoteCluster::new(name.clone(), claim.cluster.clone(), authorizer.clone());
        let availability = claim.availability();
        let opened = Arc::new(Opened {
            server,
            authorizer,
            remote,
            availability: availability.clone(),
            turned: Signal::default(),
        });
        self.connected = Some(Connected { opened: opened.clone(), claim, availability, was_down: false });
        Ok(opened)
    }

    /// The connection ends with the last claim on it.
    fn disconnect(&mut self) -> Option<Arc<Claim>> {
        let Connected { opened, claim, .. } = self.connected.take()?;
        opened.remote.close();
        self.plugin.controllers.iter().filter_map(Weak::upgrade).for_each(|it| it.detach(&opened.remote));
        Some(claim)
    }

    fn too_many(&self) -> Error {
        let cause = format!("the plugin has {} clusters open already (limits.clusters)", self.plugin.limits.clusters);
        unusable(&self.source, ErrorKind::LimitExceeded, cause)
    }

    /// Keys are woken under the state's lock, so one that has read the new state does not run again for it.
    fn publish(&mut self, new: Result<Option<Arc<Opened>>, Error>) {
        if !matches!(new, Ok(Some(_))) {
            self.disconnect();
            self.slot = None;
        }
        self.state.send_if_modified(|state| {
            let is_same = match (&*state, &new) {
                (Some(Ok(old)), Ok(new)) => old.as_ref().map(Arc::as_ptr) == new.as_ref().map(Arc::as_ptr),
                (Some(Err(old)), Err(new)) => old == new,
                _ => false,
            };
            if !is_same {
                *state = Some(new);
                self.changed.wake(&Trigger::change("Secret".into(), Some(self.source.secret.clone())));
            }
            !is_same
        });
    }

    /// Never returns.
    async fn report_availability(&mut self) {
        let plugin = &*self.plugin.home.plugin;
        let cluster = &self.source.name;
        while let Some(Connected { opened, availability, was_down, .. }) = &mut self.connected
            && availability.changed().await.is_ok()
        {
            let now = availability.borrow_and_update().clone();
            match &now {
                Availability::Down(cause) if !*was_down => {
                    tracing::warn!(plugin, cluster, cause = cause.message, "a cluster is down");
                }
                Availability::Up if *was_down => tracing::info!(plugin, cluster, "a cluster is back"),
                Availability::Slow => continue,
                _ => {}
            }
            *was_down = now != Availability::Up;
            opened.turned.wake(&opened.trigger());
        }
        std::future::pending().await
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Some(claim) = self.disconnect() {
            self.plugin.home.cluster.client.runtime().spawn(async move {
                tokio::time::sleep(LINGER).await;
                drop(claim);
            });
        }
    }
}

fn read(plugin: &Plugin, source: &Source, data: &SecretData) -> Result<(Kubeconfig, Permit), Error> {
    let invalid = |cause| unusable(source, ErrorKind::Invalid, cause);
    let bytes = data.get(&source.data_key).ok_or_else(|| invalid(format!("it has no key {:?}", source.data_key)))?;
    let kubeconfig = Kubeconfig::parse(bytes).map_err(|cause| invalid(format!("{cause:#}")))?;
    let permit = plugin.home.grant.permit(&source.secret, &kubeconfig);
    Ok((kubeconfig, permit.map_err(|cause| unusable(source, ErrorKind::NotGranted, cause.into()))?))
}

fn unusable(source: &Source, kind: ErrorKind, cause: String) -> Error {
    Error::new(kind, format_args!("cannot use the kubeconfig in the Secret {}: {cause}", source.secret))
}
