//! Replicas against Leases in memory, on a paused clock.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::*;

const LEASE_DURATION: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Server {
    leases: Mutex<BTreeMap<String, Value>>,
    version: AtomicU64,
}

impl Server {
    fn edit(&self, name: &str, edit: impl FnOnce(&mut Value)) -> Lease {
        let mut leases = self.leases.lock();
        let lease = leases.entry(name.into()).or_default();
        edit(lease);
        lease["metadata"]["resourceVersion"] = self.version.fetch_add(1, Relaxed).to_string().into();
        parse(lease)
    }
}

fn parse(lease: &Value) -> Lease {
    serde_json::from_value(lease.clone()).unwrap()
}

/// One replica's way to the server.
#[derive(Clone, Default)]
struct Connection {
    server: Arc<Server>,
    cut: Arc<AtomicBool>,
    loses_next_reply: Arc<AtomicBool>,
    lists: Arc<AtomicU64>,
}

impl Connection {
    fn answer<'a, T: Send + 'a>(&self, handle: impl FnOnce() -> T) -> BoxFuture<'a, T> {
        if self.cut.load(Relaxed) { std::future::pending().boxed() } else { std::future::ready(handle()).boxed() }
    }
}

impl LeaseApi for Connection {
    fn namespace(&self) -> &str {
        "test"
    }

    fn list(&self) -> BoxFuture<'_, Result<Vec<Lease>, LeaseError>> {
        self.lists.fetch_add(1, Relaxed);
        let is_labelled = |lease: &&Value| lease["metadata"]["labels"][LABEL.0] == LABEL.1;
        self.answer(|| Ok(self.server.leases.lock().values().filter(is_labelled).map(parse).collect()))
    }

    fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Lease>, LeaseError>> {
        self.answer(|| Ok(self.server.leases.lock().get(name).map(parse)))
    }

    fn store<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, Result<Lease, LeaseError>> {
        self.answer(|| {
            let stored = self.server.leases.lock().get(lease.name()).map(parse);
            match (stored.as_ref().and_then(Lease::version), lease.version()) {
                (Some(_), None) => return Err(LeaseError::AlreadyExists),
                (stored, read) if stored != read => return Err(LeaseError::Conflict),
                _ => {}
            }
            let stored = self.server.edit(lease.name(), |it| *it = json!(lease));
            if lease.name() == "bulkhead-a" && self.loses_next_reply.swap(false, Relaxed) {
                return Err(LeaseError::Other("the reply was lost".into()));
            }
            Ok(stored)
        })
    }

    fn delete<'a>(&'a self, name: &'a str, _: Option<&'a str>) -> BoxFuture<'a, Result<(), LeaseError>> {
        self.answer(|| {
            self.server.leases.lock().remove(name);
            Ok(())
        })
    }
}

/// A replica that competes for the plugin `a`.
struct Host {
    connection: Connection,
    elector: Elector,
    gate: Arc<WriteGate>,
    candidate: Candidate,
}

impl Host {
    fn start(server: &Arc<Server>) -> Self {
        let connection = Connection { server: server.clone(), ..Connection::default() };
        let elector = Elector::start(connection.clone(), LEASE_DURATION, Handle::current());
        let gate = Arc::new(WriteGate::default());
        let candidate = elector.compete("a", gate.clone());
        Self { connection, elector, gate, candidate }
    }

    async fn acquire_within(&mut self, seconds: u64) -> Option<Leadership> {
        timeout(Duration::from_secs(seconds), self.candidate.acquire()).await.ok().flatten()
    }
}

async fn leader_and_standby() -> (Host, Leadership, Host) {
    let server = Arc::default();
    let mut leader = Host::start(&server);
    let leadership = leader.acquire_within(1).await.unwrap();
    let mut standby = Host::start(&server);
    assert!(standby.acquire_within(60).await.is_none());
    (leader, leadership, standby)
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_renews_keeps_its_lease_and_a_standby_cannot_write() {
    let (leader, leadership, standby) = leader_and_standby().await;
    assert!(leader.gate.is_open() && !leadership.ending.is_cancelled());
    assert!(!standby.gate.is_open());
    assert_eq!(standby.elector.holder("a").as_deref(), Some(leader.elector.identity()));
    assert!(standby.connection.lists.load(Relaxed) <= 62, "it lists more than once a second");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_writing_well_before_another_starts() {
    let (leader, leadership, mut standby) = leader_and_standby().await;
    leader.connection.cut.store(true, Relaxed);
    timeout(RENEW_DEADLINE, leadership.lost.cancelled()).await.unwrap();
    assert!(!leader.gate.is_open());

    let stopped = Instant::now();
    let successor = standby.acquire_within(10).await.unwrap();
    assert!(stopped.elapsed() >= LEASE_DURATION - RENEW_DEADLINE);
    assert!(standby.gate.is_open() && successor.succeeded_at.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_released_lease_is_taken_without_waiting_for_it_to_expire() {
    let (leader, leadership, mut standby) = leader_and_standby().await;
    leader.elector.leave().await;
    drop(leadership);
    leader.candidate.withdraw().await;
    assert!(!leader.gate.is_open());
    assert!(standby.acquire_within(2).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_renewal_whose_reply_is_lost_does_not_end_the_leadership() {
    let (leader, leadership, _standby) = leader_and_standby().await;
    leader.connection.loses_next_reply.store(true, Relaxed);
    sleep(LEASE_DURATION * 2).await;
    assert!(!leader.connection.loses_next_reply.load(Relaxed));
    assert!(leader.gate.is_open() && !leadership.ending.is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_leader_gives_up_a_lease_that_someone_else_has_overwritten() {
    let (leader, leadership, _standby) = leader_and_standby().await;
    leader.connection.server.edit("bulkhead-a", |lease| lease["spec"]["holderIdentity"] = "other".into());
    timeout(Duration::from_secs(3), leadership.lost.cancelled()).await.unwrap();
    assert!(!leader.gate.is_open());
}

#[tokio::test(start_paused = true)]
async fn a_lease_without_the_label_is_respected_and_then_taken() {
    let server = Arc::new(Server::default());
    let spec = json!({"holderIdentity": "other", "leaseDurationSeconds": 15});
    server.edit("bulkhead-a", |lease| *lease = json!({"metadata": {"name": "bulkhead-a"}, "spec": spec}));
    let mut host = Host::start(&server);
    assert!(host.acquire_within(14).await.is_none());
    assert!(host.acquire_within(5).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_leader_of_two_plugins_offers_one_to_a_replica_that_joins() {
    let server = Arc::default();
    let mut first = Host::start(&server);
    let mut other_plugin = first.elector.compete("b", Arc::default());
    let leaderships = [first.acquire_within(5).await.unwrap(), other_plugin.acquire().await.unwrap()];

    let second = Host::start(&server);
    let _also_other_plugin = second.elector.compete("b", Arc::default());
    sleep(Duration::from_secs(40)).await;
    assert_eq!(leaderships.iter().filter(|it| it.ending.is_cancelled()).count(), 1);
    assert!(leaderships.iter().all(|it| !it.lost.is_cancelled()), "an offered Lease is renewed until it is dropped");
}
