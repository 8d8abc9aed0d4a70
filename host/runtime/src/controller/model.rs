//! The real caches, schedule and runs against a model of the API server, with their steps interleaved at random.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bulkhead_budget::{Account, Budget, CacheLimit};
use bytesize::ByteSize;
use fastrand::Rng;
use futures::FutureExt;
use futures::future::{BoxFuture, LocalBoxFuture};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::keys::KeyMapper;
use super::listener::Listener;
use super::watch::Watch;
use super::*;
use crate::cluster::{
    CacheSpec, Client, Kind, LabelSelector, LabelTest, Object, Parts, Resource, Subscription, Written,
};

const NAMES: [&str; 3] = ["a", "b", "c"];
const KEYS: [&str; 2] = ["k0", "k1"];

/// Objects by name. Each has a label `tier`, and under `data` a field for each writer.
type Objects = BTreeMap<String, Value>;

/// Every state that the server has been in. A state's position is its resource version.
struct Server(Vec<Objects>);

impl Server {
    fn now(&self) -> &Objects {
        self.0.last().unwrap()
    }

    /// As on a real server, a change that changes nothing makes no version.
    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut Option<Value>)) -> Option<Value> {
        let mut objects = self.now().clone();
        let mut object = self.now().get(name).cloned();
        edit(&mut object);
        if object.as_ref() != objects.get(name) {
            objects.remove(name);
            object
                .iter_mut()
                .for_each(|object| object["metadata"]["resourceVersion"] = self.0.len().to_string().into());
            objects.extend(object.clone().map(|object| (name.into(), object)));
            self.0.push(objects);
        }
        object
    }

    fn disturb(&mut self, random: &mut Rng) {
        let name = NAMES[random.usize(..3)];
        let uid = self.0.len().to_string();
        self.edit(name, |object| match (random.u8(..6), object) {
            (_, object @ None) => {
                *object =
                    Some(json!({"metadata": {"name": name, "uid": uid, "labels": {"tier": "0"}}, "data": {"other": 0}}))
            }
            (0, object) => *object = None,
            (1 | 2, Some(object)) => object["metadata"]["labels"]["tier"] = random.u8(..2).to_string().into(),
            // Sometimes just what a key was about to write, which makes that write a no-op.
            (3, Some(object)) => object["data"] = json!({"other": random.u8(..), KEYS[random.usize(..2)]: true}),
            (_, Some(object)) => object["data"]["other"] = random.u8(..).into(),
        });
    }
}

/// A cache, and how far its watch has got.
struct Informer {
    subscription: Subscription,
    listener: Arc<Listener>,
    version: usize,
}

impl Informer {
    fn held(&self, objects: &Objects) -> BTreeMap<Key, Object> {
        let source = &self.subscription.store.spec;
        let selected = objects
            .values()
            .map(Value::to_string)
            .filter(|object| source.selects(object, &Parts::parse(object).unwrap()));
        selected.map(|object| Object::parse(&object, &source.shape).unwrap()).collect()
    }

    /// The next event, and all that follows from it.
    fn deliver(&mut self, server: &Server) {
        self.apply_next(server);
        while self.listener.step_once() {}
    }

    fn apply_next(&mut self, server: &Server) {
        let Some(next) = server.0.get(self.version + 1) else { return };
        let mut before = self.held(&server.0[self.version]);
        let after = self.held(next);
        self.version += 1;
        let store = &self.subscription.store;
        let version = self.version as u64;
        for (key, object) in after {
            if before.remove(&key).as_ref() != Some(&object) {
                let (key, object) = store.share(key, object);
                store.apply(key, Some(object), version);
            }
        }
        before.into_keys().for_each(|key| store.apply(key, None, version));
    }

    fn relist(&mut self, server: &Server) {
        let store = &self.subscription.store;
        let objects = self.held(server.now()).into_iter().map(|(key, object)| store.share(key, object)).collect();
        self.version = server.0.len() - 1;
        store.replace(objects, self.version as u64, tokio::time::Instant::now());
    }
}

/// One read: which objects it covers, and what it took their data to be.
struct Belief {
    name: Option<&'static str>,
    tier: Option<String>,
    data: BTreeMap<String, Value>,
}

impl Belief {
    fn holds(&self, objects: &Objects) -> bool {
        let covered = objects.iter().filter(|(name, object)| {
            self.name.is_none_or(|it| it == *name)
                && self.tier.as_ref().is_none_or(|it| object["metadata"]["labels"]["tier"] == **it)
        });
        covered.map(|(name, object)| (name, &object["data"])).eq(&self.data)
    }
}

struct World {
    server: Server,
    random: Rng,
    /// The version of the plugin's last answered write.
    written: BTreeMap<&'static str, usize>,
    runs: usize,
    disturbed: bool,
}

fn resource() -> Arc<Resource> {
    Arc::new(Resource::new("v1", "Thing", "things", false))
}

fn tier(value: &str) -> LabelSelector {
    LabelSelector::new(vec![("tier".into(), LabelTest::OneOf(vec![value.into()]))])
}

/// Lets anything else happen.
async fn pause() {
    let mut paused = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

/// A reconcile of a few random steps. It returns what it believes at its end.
async fn reconcile(mut run: Run, world: Rc<RefCell<World>>, steps: usize) -> Vec<Belief> {
    let mut beliefs = Vec::new();
    for _ in 0..steps {
        pause().await;
        let random = || world.borrow_mut().random.usize(..);
        let name = NAMES[random() % 3];
        let value = (random() % 2).to_string();
        let key = Key::new(None, name);
        let written = world.borrow().written.clone();
        let query = Query { watch: "all".into(), ..Query::default() };
        let (name, tier, found, cached) = match random() % 7 {
            0 => (Some(name), None, Vec::from_iter(run.get("all", &key).await.unwrap()), true),
            1 => (Some(name), Some("0".into()), Vec::from_iter(run.get("some", &key).await.unwrap()), true),
            2 => (
                None,
                Some(value.clone()),
                run.list(&Query { labels: tier(&value), ..query }, usize::MAX).await.unwrap(),
                true,
            ),
            3 => (
                None,
                Some(value.clone()),
                run.list(&Query { index: Some(("tier".into(), value)), ..query }, usize::MAX).await.unwrap(),
                true,
            ),
            // After a live read, a write's echo in a watch of named fields cannot be told from news.
            4 if world.borrow().disturbed => {
                run.will_get(&resource(), &key);
                pause().await;
                (Some(name), None, Vec::from_iter(world.borrow().server.now().get(name).map(Value::to_string)), false)
            }
            _ => {
                write(&run, &world, name, &mut beliefs).await;
                continue;
            }
        };
        let found = found.iter().map(|json| serde_json::from_str::<Value>(json).unwrap());
        let data =
            found.map(|object| (object["metadata"]["name"].as_str().unwrap().into(), object["data"].clone())).collect();
        let belief = Belief { name, tier, data };
        if let Some(since) = name.and_then(|name| written.get(name)).filter(|_| cached) {
            assert!(
                world.borrow().server.0[*since..].iter().any(|then| belief.holds(then)),
                "a read missed an own write"
            );
        }
        beliefs.push(belief);
    }
    beliefs
}

/// A merge patch with no precondition. The key learns nothing from the reply: it knows only what it asked for.
async fn write(run: &Run, world: &RefCell<World>, name: &'static str, beliefs: &mut [Belief]) {
    let field = run.key.name();
    let resource = resource();
    let pending = run.will_write(&resource, &Key::new(None, name), std::slice::from_ref(&run.controller));
    pause().await;
    let reply =
        world.borrow_mut().server.edit(name, |object| object.iter_mut().for_each(|it| it["data"][field] = true.into()));
    pause().await;
    let Some(reply) = reply.map(|reply| reply.to_string()) else { return };
    let parts = Parts::parse(&reply).unwrap();
    let written = Written::from_reply(&reply, &parts, None).unwrap();
    pending.answered(&written, Intent::Fields(&json!({"data": {field: true}}).to_string()));
    world.borrow_mut().written.insert(name, written.version as usize);
    beliefs.iter_mut().filter_map(|belief| belief.data.get_mut(name)).for_each(|data| data[field] = true.into());
}

struct Unreviewed;

impl Access for Unreviewed {
    fn review<'a>(&'a self, _: &'a CacheSpec) -> BoxFuture<'a, Result<(), Error>> {
        unreachable!("the model fills its watches itself")
    }
}

/// A controller needs one, though the model never sends it a request.
fn unused_cluster() -> Arc<Cluster> {
    Arc::new(Cluster::new(Client::with_handler(|_| unreachable!("the model sends no request"))))
}

fn owner() -> Owner {
    Owner::new(Account::new(&Budget::new(ByteSize::gib(1)), "model"), CacheLimit::new(None))
}

fn informer(controller: &Controller, id: u32, spec: WatchSpec, server: &Server) -> Informer {
    let reader = controller.reader();
    let store = Store::new(spec.cache_specs(&resource()).remove(0), Arc::default(), &reader.account);
    let watch = Arc::new(Watch::new(id, spec.clone(), true, controller.schedule.clone(), reader));
    let mapper = KeyMapper { sources: spec.key_sources.clone(), ..KeyMapper::default() };
    let subscription = watch.listen(mapper, &tokio::runtime::Handle::current(), |listener| store.subscribe(listener));
    let mut informer = Informer { subscription, listener: watch.listener_of(&store).unwrap(), version: 0 };
    informer.relist(server);
    while informer.listener.step_once() {}
    watch.set(Condition::Filled([store].into()));
    controller
        .watches
        .write()
        .home
        .insert(spec.name, Supervised { watch, _task: AbortOnDropHandle::new(tokio::spawn(async {})) });
    informer
}

/// Runs until all is quiet, with `disturbances` changes by others. Returns how many runs there were.
fn simulate(cluster: &Arc<Cluster>, seed: u64, keys: &[&str], mut disturbances: usize) -> usize {
    let mut random = Rng::with_seed(seed);
    let mut server = Server(vec![Objects::new()]);
    (0..6).for_each(|_| server.disturb(&mut random));
    let spec = ControllerSpec {
        keys: keys.iter().map(|key| Key::new(None, key)).collect(),
        ..ControllerSpec::new("model".into())
    };
    let controller = Controller::start(&owner(), spec, cluster.clone(), Arc::new(Unreviewed));
    let thing = |name: &str| WatchSpec::new(name.into(), Kind::new("v1", "Thing"));
    let all = WatchSpec {
        indexes: vec![("tier".into(), ["metadata", "labels", "tier"].map(Into::into).into())],
        ..thing("all")
    };
    let some = WatchSpec { labels: tier("0"), shape: ShapeSpec::Fields(vec![vec!["data".into()]]), ..thing("some") };
    let mut informers = [informer(&controller, 0, all, &server), informer(&controller, 1, some, &server)];

    let faulty = disturbances > 0;
    let world = Rc::new(RefCell::new(World {
        server,
        random: random.fork(),
        written: BTreeMap::new(),
        runs: 0,
        disturbed: faulty,
    }));
    let schedule = &controller.schedule;
    let mut now = Instant::now();
    let mut running = Vec::<(Key, LocalBoxFuture<'_, Vec<Belief>>)>::new();
    let mut believed = BTreeMap::new();
    schedule.begin();
    loop {
        now += Duration::from_millis(1);
        let job = (running.is_empty() || random.bool()).then(|| schedule.next(now)).flatten();
        if let Some(job) = job {
            world.borrow_mut().runs += 1;
            let run = Run::new(controller.clone(), job.key.clone(), job.trigger, Default::default());
            let reconcile = reconcile(run, world.clone(), random.usize(1..5));
            running.push((job.key, tokio::task::unconstrained(reconcile).boxed_local()));
        }
        let delivered = informers.iter().all(|informer| informer.version + 1 == world.borrow().server.0.len());
        let is_behind = informers.iter().any(|informer| informer.listener.is_behind());
        if delivered && !is_behind && disturbances == 0 && running.is_empty() && schedule.next_timer().is_none() {
            break;
        }
        match (random.u8(..20), random.usize(..2)) {
            (0..2, _) if disturbances > 0 => {
                disturbances -= 1;
                world.borrow_mut().server.disturb(&mut random);
            }
            (2, which) if faulty && random.u8(..4) == 0 => informers[which].relist(&world.borrow().server),
            (3..6, which) => informers[which].apply_next(&world.borrow().server),
            (6..8, which) => {
                let listener = informers[which].listener.clone();
                listener.while_busy(|| informers[which].apply_next(&world.borrow().server));
            }
            (8..10, which) => _ = informers[which].listener.step_once(),
            (_, which) if which < running.len() => {
                let Some(beliefs) = (&mut running[which].1).now_or_never() else { continue };
                let (key, _) = running.swap_remove(which);
                let outcome = if faulty && random.u8(..8) == 0 { Outcome::retry("") } else { Outcome::Done };
                schedule.finish(&key, &outcome, now);
                believed.insert(key, beliefs);
            }
            _ => {}
        }
    }
    let world = world.borrow();
    assert_eq!(believed.len(), keys.len());
    assert!(
        believed.values().flatten().all(|belief| belief.holds(world.server.now())),
        "seed {seed}: a wake-up was lost"
    );
    world.runs
}

#[tokio::test]
async fn however_reads_writes_replies_and_events_interleave_no_wake_up_is_lost() {
    let cluster = unused_cluster();
    (0..2000).for_each(|seed| _ = simulate(&cluster, seed, &KEYS, 1 + seed as usize % 6));
}

#[tokio::test]
async fn a_key_is_not_woken_by_its_own_writes_whenever_their_events_come() {
    let cluster = unused_cluster();
    (0..500).for_each(|seed| assert_eq!(simulate(&cluster, seed, &KEYS[..1], 0), 1, "seed {seed}"));
}

#[tokio::test]
async fn an_enqueued_key_that_gave_up_runs_again_when_what_it_read_changes() {
    let mut server = Server(vec![Objects::new()]);
    let key = Key::new(None, "job");
    let spec = ControllerSpec::new("jobs".into());
    let controller = Controller::start(&owner(), spec, unused_cluster(), Arc::new(Unreviewed));
    let mut informer = informer(&controller, 0, WatchSpec::new("all".into(), Kind::new("v1", "Thing")), &server);
    controller.enqueue(&key, Duration::ZERO, 1).unwrap();
    controller.schedule.begin();
    let job = controller.schedule.next(Instant::now()).unwrap();
    let run = Run::new(controller.clone(), job.key, job.trigger, Default::default());
    run.list(&Query { watch: "all".into(), ..Query::default() }, usize::MAX).await.unwrap();
    controller.schedule.finish(&key, &Outcome::Terminal(String::new()), Instant::now());

    server.disturb(&mut Rng::with_seed(0));
    informer.deliver(&server);
    assert_eq!(controller.schedule.next(Instant::now()).map(|job| job.key), Some(key));
}

#[tokio::test]
async fn a_child_that_is_created_and_deleted_between_two_lists_wakes_its_writer() {
    let mut server = Server(vec![Objects::new()]);
    let key = Key::new(None, "owner");
    let spec = ControllerSpec { keys: vec![key.clone()], ..ControllerSpec::new("owners".into()) };
    let controller = Controller::start(&owner(), spec, unused_cluster(), Arc::new(Unreviewed));
    let mut informer = informer(&controller, 0, WatchSpec::new("all".into(), Kind::new("v1", "Thing")), &server);
    controller.schedule.begin();
    let job = controller.schedule.next(Instant::now()).unwrap();
    let run = Run::new(controller.clone(), job.key, job.trigger, Default::default());
    let resource = resource();
    let pending = run.will_write(&resource, &Key::new(None, "a"), std::slice::from_ref(&controller));
    let created = server.edit("a", |object| *object = Some(json!({"metadata": {"name": "a", "uid": "u"}})));
    let reply = created.unwrap().to_string();
    pending.answered(&Written::from_reply(&reply, &Parts::parse(&reply).unwrap(), None).unwrap(), Intent::Changed);
    controller.schedule.finish(&key, &Outcome::Done, Instant::now());

    server.edit("a", |object| *object = None);
    informer.relist(&server);
    while informer.listener.step_once() {}
    assert_eq!(controller.schedule.next(Instant::now()).map(|job| job.key), Some(key));
}

#[tokio::test]
async fn a_deleted_primary_runs_once_more_and_is_then_forgotten() {
    let mut server = Server(vec![Objects::new()]);
    server.disturb(&mut Rng::with_seed(0));
    let controller =
        Controller::start(&owner(), ControllerSpec::new("primary".into()), unused_cluster(), Arc::new(Unreviewed));
    let primary =
        WatchSpec { key_sources: vec![KeySource::Object], ..WatchSpec::new("all".into(), Kind::new("v1", "Thing")) };
    let mut informer = informer(&controller, 0, primary, &server);
    let schedule = &controller.schedule;
    schedule.begin();
    for forgotten in [false, true] {
        let job = schedule.next(Instant::now()).unwrap();
        let run = Run::new(controller.clone(), job.key.clone(), job.trigger, Default::default());
        run.get("all", &Key::new(None, "another")).await.unwrap();
        schedule.finish(&job.key, &Outcome::Done, Instant::now());
        assert_eq!(schedule.remembers_nothing(), forgotten);
        server.edit(job.key.name(), |object| *object = None);
        informer.deliver(&server);
    }
}
