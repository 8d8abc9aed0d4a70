//! Managers on a paused clock, with Leases in memory. Each version has one reconcile, which ends only when cancelled.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;
use bulkhead_leader::{Lease, LeaseApi, LeaseError};

const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// What the replicas share.
#[derive(Default)]
struct World {
    leases: Mutex<BTreeMap<String, Lease>>,
    events: Mutex<Vec<String>>,
}

impl World {
    /// Lets time pass, and returns what has happened since the last call.
    async fn after(&self, seconds: u64) -> Vec<String> {
        sleep(Duration::from_secs(seconds)).await;
        std::mem::take(&mut self.events.lock())
    }

    fn is_held(&self) -> bool {
        json!(self.leases.lock()["bulkhead-p"])["spec"]["holderIdentity"] != ""
    }
}

struct Api {
    world: Arc<World>,
    cut: Arc<AtomicBool>,
}

impl LeaseApi for Api {
    fn namespace(&self) -> &str {
        "test"
    }

    fn list(&self) -> BoxFuture<'_, Result<Vec<Lease>, LeaseError>> {
        async { Ok(self.world.leases.lock().values().cloned().collect()) }.boxed()
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Lease>, LeaseError>> {
        async move { Ok(self.world.leases.lock().get(name).cloned()) }.boxed()
    }

    fn store<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, Result<Lease, LeaseError>> {
        let mut leases = self.world.leases.lock();
        if self.cut.load(Relaxed) || leases.get(lease.name()).and_then(Lease::version) != lease.version() {
            return async { Err(LeaseError::Conflict) }.boxed();
        }
        let mut stored = json!(lease);
        stored["metadata"]["resourceVersion"] = format!("{}1", lease.version().unwrap_or_default()).into();
        let stored: Lease = serde_json::from_value(stored).unwrap();
        leases.insert(lease.name().into(), stored.clone());
        async { Ok(stored) }.boxed()
    }

    fn delete<'a>(&'a self, name: &'a str, _: Option<&'a str>) -> BoxFuture<'a, Result<(), LeaseError>> {
        self.world.leases.lock().remove(name);
        async { Ok(()) }.boxed()
    }
}

struct Fake {
    name: &'static str,
    gate: Arc<WriteGate>,
    world: Arc<World>,
}

impl Version for Fake {
    fn lease(&self) -> Option<(&str, &Arc<WriteGate>)> {
        (self.name != "paused").then_some(("p", &self.gate))
    }

    fn revokes(&self, old: &Self) -> bool {
        self.name == "paused" && old.name != "paused"
    }

    fn workers(self: &Arc<Self>, term: &Term) -> Vec<BoxFuture<'static, ()>> {
        if term.standby || self.name == "paused" {
            return Vec::new();
        }
        let version = self.clone();
        let term = term.clone();
        let work = async move {
            let verb = if term.succeeded_at.is_some() { "takes over" } else { "begins" };
            version.world.events.lock().push(format!("{} {verb}", version.name));
            term.cancel.cancelled().await;
            version.world.events.lock().push(format!("{} ends", version.name));
        };
        vec![work.boxed()]
    }
}

struct Replica {
    world: Arc<World>,
    gate: Arc<WriteGate>,
    cut: Arc<AtomicBool>,
    versions: watch::Sender<Option<Arc<Fake>>>,
    stopping: CancellationToken,
    manager: JoinHandle<()>,
}

impl Replica {
    fn start(world: &Arc<World>, version: &'static str) -> Self {
        let cut = Arc::<AtomicBool>::default();
        let api = Api { world: world.clone(), cut: cut.clone() };
        let (versions, receiver) = watch::channel(None);
        let stopping = CancellationToken::new();
        let stops = stopping.clone();
        let manager = tokio::spawn(async move {
            let runtime = &Handle::current();
            let elector = Elector::start(api, Duration::from_secs(15), runtime.clone());
            let manager =
                Manager { runtime, elector: Some(&elector), stopping: &stops, shutdown_grace: SHUTDOWN_GRACE };
            manager.run(receiver).await;
        });
        let replica = Self { world: world.clone(), gate: Arc::default(), cut, versions, stopping, manager };
        replica.run(version);
        replica
    }

    fn run(&self, name: &'static str) {
        self.versions.send_replace(Some(Arc::new(Fake { name, gate: self.gate.clone(), world: self.world.clone() })));
    }
}

/// A holder that runs `old`, and a standby that has `other`.
async fn two_replicas() -> (Arc<World>, Replica, Replica) {
    let world = Arc::<World>::default();
    let holder = Replica::start(&world, "old");
    assert_eq!(world.after(3).await, ["old begins"]);
    let standby = Replica::start(&world, "other");
    assert_eq!(world.after(60).await, [""; 0]);
    (world, holder, standby)
}

#[tokio::test(start_paused = true)]
async fn a_new_version_begins_after_the_old_ones_grace_and_keeps_the_lease() {
    let (world, holder, _standby) = two_replicas().await;
    holder.run("skipped");
    assert_eq!(world.after(4).await, [""; 0]);
    holder.run("new");
    assert_eq!(world.after(2).await, ["old ends", "new begins"]);
    assert_eq!(world.after(60).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_cuts_the_grace_short_and_frees_the_lease() {
    let (world, holder, _standby) = two_replicas().await;
    holder.run("new");
    assert_eq!(world.after(1).await, [""; 0]);
    holder.run("paused");
    assert_eq!(world.after(3).await, ["old ends", "other takes over"]);
    assert!(!holder.gate.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_stopped_plugin_ends_at_once_and_competes_again_with_its_next_version() {
    let (world, holder, standby) = two_replicas().await;
    drop(standby);
    holder.versions.send_replace(None);
    assert_eq!(world.after(1).await, ["old ends"]);
    assert!(!world.is_held());
    holder.run("new");
    assert_eq!(world.after(5).await, ["new takes over"]);
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_cannot_renew_has_ended_before_another_takes_over() {
    let (world, holder, _standby) = two_replicas().await;
    holder.cut.store(true, Relaxed);
    assert_eq!(world.after(11).await, ["old ends"]);
    assert_eq!(world.after(10).await, ["other takes over"]);
}

#[tokio::test(start_paused = true)]
async fn at_shutdown_the_lease_is_renewed_until_the_last_reconcile_has_ended() {
    let (world, holder, _standby) = two_replicas().await;
    holder.stopping.cancel();
    drop(holder.versions);
    assert_eq!(world.after(SHUTDOWN_GRACE.as_secs() - 1).await, [""; 0]);
    assert!(holder.gate.is_open());
    assert_eq!(world.after(6).await, ["old ends", "other takes over"]);
    assert!(holder.manager.is_finished());
}
