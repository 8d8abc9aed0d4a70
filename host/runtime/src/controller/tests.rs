//! A controller on a paused clock. Its server answers only discovery, and each test fills the caches by hand.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::sync::LazyLock;

use bulkhead_budget::{Account, Budget, CacheLimit};
use bytesize::ByteSize;
use futures::FutureExt;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::*;
use crate::cluster::{CacheSpec, Change, Client, Kind, Object, Parts, Resource, Shape, Subscriber, Written};

const V1: &str = "example.com/v1";

struct AnyAccess;

impl Access for AnyAccess {
    fn review<'a>(&'a self, _: &'a CacheSpec) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    fn watchable_in(&self, _: &str) -> Vec<String> {
        vec!["things".into()]
    }
}

fn cluster_with(documents: &[(&str, Value)]) -> Arc<Cluster> {
    let documents: HashMap<_, _> = documents.iter().map(|(path, body)| (path.to_string(), body.to_string())).collect();
    Arc::new(Cluster::new(Client::with_handler(move |request| {
        let path = request.uri().path();
        if path.ends_with("/things") {
            return std::future::pending().boxed();
        }
        let not_found = json!({"details": {"name": "it"}}).to_string();
        let (code, body) = documents.get(path).map_or((404, not_found), |body| (200, body.clone()));
        let body = Full::from(body).map_err(|never| match never {}).boxed();
        std::future::ready(http::Response::builder().status(code).body(body).unwrap()).boxed()
    })))
}

fn listing() -> Value {
    json!({"resources": [{"name": "things", "kind": "Thing", "namespaced": false}]})
}

fn cluster() -> Arc<Cluster> {
    cluster_with(&[("/apis/example.com/v1", listing())])
}

fn resource() -> Resource {
    Resource::new(V1, "Thing", "things", false)
}

fn things() -> WatchSpec {
    WatchSpec::new("things".into(), Kind::new(V1, "Thing"))
}

fn key(name: &str) -> Key {
    Key::new(None, name)
}

fn thing(name: &str, version: u64) -> String {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}}).to_string()
}

/// Lets every task go as far as it can.
async fn settle() {
    sleep(Duration::from_millis(1)).await;
}

fn owner(cache_limit: Option<ByteSize>) -> Owner {
    static BUDGET: LazyLock<Arc<Budget>> = LazyLock::new(|| Budget::new(ByteSize::gib(1)));
    Owner::new(Account::new(&BUDGET, "test"), CacheLimit::new(cache_limit))
}

async fn start(cluster: &Arc<Cluster>, keys: &[&str], watches: Vec<WatchSpec>) -> Arc<Controller> {
    start_as(&owner(None), cluster, keys, watches).await
}

async fn start_as(owner: &Owner, cluster: &Arc<Cluster>, keys: &[&str], watches: Vec<WatchSpec>) -> Arc<Controller> {
    let keys = keys.iter().map(|name| key(name)).collect();
    let spec = ControllerSpec { keys, watches, ..ControllerSpec::new("main".into()) };
    let controller = Controller::start(owner, spec, cluster.clone(), Arc::new(AnyAccess));
    settle().await;
    controller
}

/// Ends an empty list of the only cache.
async fn publish_list(cluster: &Cluster, version: u64, began: Instant) {
    cluster.caches.all()[0].replace(BTreeMap::new(), version, began);
    settle().await;
}

fn deliver(cluster: &Cluster, name: &str, version: u64) {
    let (key, object) = Object::parse(&thing(name, version), &Shape::default()).unwrap();
    cluster.caches.all()[0].apply(key, Some(Arc::new(object)), version);
}

fn next_run(controller: &Arc<Controller>) -> Option<Run> {
    let job = controller.schedule.next(std::time::Instant::now())?;
    Some(Run::new(controller.clone(), job.key, job.trigger, Default::default()))
}

fn finish(run: Run) {
    run.controller.schedule.finish(&run.key, &Outcome::Done, std::time::Instant::now());
}

fn create(run: &Run, name: &str, version: u64) {
    let siblings = [run.controller.clone()];
    let resource = resource();
    let pending = run.will_write(&resource, &key(name), &siblings);
    let reply = thing(name, version);
    pending.answered(&Written::from_reply(&reply, &Parts::parse(&reply).unwrap(), None).unwrap(), Intent::Changed);
}

/// One that is at work, with a filled and empty watch of things.
async fn working(cluster: &Arc<Cluster>, keys: &[&str]) -> Arc<Controller> {
    let controller = start(cluster, keys, vec![things()]).await;
    publish_list(cluster, 1, Instant::now()).await;
    controller.schedule.begin();
    controller
}

#[tokio::test(start_paused = true)]
async fn a_write_during_an_added_watchs_first_list_is_waited_for() {
    let cluster = cluster();
    let controller = start(&cluster, &["k"], Vec::new()).await;
    controller.schedule.begin();
    let run = next_run(&controller).unwrap();
    assert_eq!(run.add_watch(&things()), Ok(false));
    let began = Instant::now();
    settle().await;
    create(&run, "a", 2);
    publish_list(&cluster, 1, began).await;

    let a = key("a");
    let mut read = std::pin::pin!(run.get("things", &a));
    assert_eq!((&mut read).now_or_never(), None);
    deliver(&cluster, "a", 2);
    assert!(read.await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_added_to_a_neighbours_cache_shows_earlier_writes() {
    let cluster = cluster();
    let _neighbour = working(&cluster, &[]).await;
    let controller = start(&cluster, &["k"], Vec::new()).await;
    controller.schedule.begin();
    let run = next_run(&controller).unwrap();
    create(&run, "a", 2);
    run.add_watch(&things()).unwrap();
    settle().await;
    assert_eq!(run.add_watch(&things()), Ok(false), "the cache has yet to show the write");

    publish_list(&cluster, 3, Instant::now()).await;
    assert_eq!(run.add_watch(&things()), Ok(true));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_comes_only_from_enqueue_runs_again_when_what_it_read_changes() {
    let cluster = cluster();
    let controller = working(&cluster, &[]).await;
    controller.enqueue(&key("job"), Duration::ZERO, 10).unwrap();
    let run = next_run(&controller).unwrap();
    run.get("things", &key("a")).await.unwrap();
    finish(run);

    deliver(&cluster, "a", 2);
    let run = next_run(&controller).expect("the key runs again");
    finish(run);
    assert!(controller.schedule.remembers_nothing(), "its last run read nothing");
}

#[tokio::test(start_paused = true)]
async fn past_the_limit_the_key_that_was_enqueued_longest_ago_is_forgotten() {
    let cluster = cluster();
    let controller = working(&cluster, &[]).await;
    for name in ["first", "second", "first", "third"] {
        controller.enqueue(&key(name), Duration::ZERO, 2).unwrap();
        let run = next_run(&controller).unwrap();
        run.get("things", &key("a")).await.unwrap();
        finish(run);
    }
    deliver(&cluster, "a", 2);
    let woken: Vec<_> = std::iter::from_fn(|| next_run(&controller)).map(|run| run.key).collect();
    assert_eq!(woken, [key("first"), key("third")]);
}

#[tokio::test(start_paused = true)]
async fn a_relist_wakes_the_keys_that_read_live_and_no_others() {
    let cluster = cluster();
    let controller = working(&cluster, &["cached", "live"]).await;
    let run = next_run(&controller).unwrap();
    run.get("things", &key("a")).await.unwrap();
    finish(run);
    // The watch is cut. The object comes, is read, and goes.
    let mut run = next_run(&controller).unwrap();
    run.will_get(&resource(), &key("a"));
    finish(run);

    publish_list(&cluster, 3, Instant::now()).await;
    let woken: Vec<_> = std::iter::from_fn(|| next_run(&controller)).map(|run| run.key).collect();
    assert_eq!(woken, [key("live")]);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_has_not_begun_queues_only_what_is_enqueued() {
    let cluster = cluster();
    let controller = start(&cluster, &[], vec![WatchSpec { key_sources: vec![KeySource::Object], ..things() }]).await;
    publish_list(&cluster, 1, Instant::now()).await;
    controller.enqueue(&key("job"), Duration::ZERO, 1).unwrap();
    assert!(controller.enqueue(&key("another"), Duration::ZERO, 1).is_err());
    deliver(&cluster, "a", 2);
    cluster.caches.all()[0].apply(key("a"), None, 3);
    assert_eq!(controller.status().queued, 1);

    controller.schedule.begin();
    assert_eq!(next_run(&controller).map(|run| run.key), Some(key("job")));
}

#[tokio::test(start_paused = true)]
async fn a_standby_keeps_no_enqueued_key_and_refuses_none() {
    let controller = start(&cluster(), &[], Vec::new()).await;
    controller.set_standby(true);
    assert!(["a", "b"].iter().all(|name| controller.enqueue(&key(name), Duration::ZERO, 1).is_ok()));
    assert_eq!(controller.status().queued, 0);
}

#[tokio::test(start_paused = true)]
async fn an_optional_watch_is_empty_only_if_its_kind_is_stored_in_no_version() {
    let group = ("/apis/example.com", json!({"versions": [{"groupVersion": "example.com/v2"}]}));
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/things.example.com";
    for (documents, is_empty) in [
        (vec![], true),
        (vec![group.clone()], true),
        (vec![group, ("/apis/example.com/v2", listing())], false),
        (vec![(crd, json!({"spec": {"names": {"kind": "Thing"}}}))], false),
    ] {
        let controller = start(&cluster_with(&documents), &[], vec![WatchSpec { optional: true, ..things() }]).await;
        match controller.readiness() {
            Readiness::Waiting(reason) => assert!(!is_empty && reason.message.contains("still exist"), "{reason}"),
            readiness => assert!(is_empty && readiness == Readiness::Ready, "{documents:?}"),
        }
    }
}

/// Delivers a thing whose `spec` is this.
fn deliver_with(cluster: &Cluster, name: &str, spec: Value) {
    let thing = json!({"metadata": {"name": name, "resourceVersion": "2"}, "spec": spec});
    let (key, object) = Object::parse(&thing.to_string(), &Shape::default()).unwrap();
    cluster.caches.all()[0].apply(key, Some(Arc::new(object)), 2);
}

fn is_stopped(controller: &Controller) -> bool {
    controller.status().waiting.is_some_and(|reason| reason.contains("(limits.cacheBytes)"))
}

#[tokio::test(start_paused = true)]
async fn a_controller_whose_cache_outgrows_the_limit_lets_go_of_it_and_later_starts_afresh() {
    let cluster = cluster();
    let controller = start_as(&owner(Some(ByteSize::kib(200))), &cluster, &["fixed"], vec![things()]).await;
    publish_list(&cluster, 1, Instant::now()).await;
    controller.schedule.begin();
    let run = next_run(&controller).unwrap();
    deliver_with(&cluster, "large", json!("x".repeat(200 << 10)));
    settle().await;
    assert!(is_stopped(&controller) && cluster.caches.all().is_empty());
    assert!(run.get("things", &key("large")).await.is_err(), "a stopped cache does not read as empty");
    finish(run);

    sleep(Duration::from_secs(31)).await;
    assert_eq!(controller.readiness(), Readiness::Starting);
    publish_list(&cluster, 3, Instant::now()).await;
    assert_eq!(controller.readiness(), Readiness::Ready);
    assert_eq!(next_run(&controller).map(|run| run.key), Some(key("fixed")));
}

#[tokio::test(start_paused = true)]
async fn an_index_counts_against_its_own_plugin_and_no_other_reader_of_the_cache() {
    let cluster = cluster();
    let indexed = WatchSpec { indexes: vec![("items".into(), vec!["spec".into()])], ..things() };
    let indexer = start_as(&owner(Some(ByteSize::kib(200))), &cluster, &[], vec![indexed]).await;
    let neighbour = start_as(&owner(Some(ByteSize::kib(200))), &cluster, &[], vec![things()]).await;
    publish_list(&cluster, 1, Instant::now()).await;
    deliver_with(&cluster, "many", (0..3000).collect());
    settle().await;
    assert!(is_stopped(&indexer));
    assert_eq!(neighbour.readiness(), Readiness::Ready);
    assert_eq!(cluster.caches.all()[0].size().0, 1);
}

#[tokio::test(start_paused = true)]
async fn a_queue_counts_too_and_the_keys_that_it_loses_are_enqueued_again() {
    let cluster = cluster();
    let owner = owner(Some(ByteSize::kib(200)));
    let producer = start_as(&owner, &cluster, &["source"], Vec::new()).await;
    let consumer = start_as(&owner, &cluster, &[], Vec::new()).await;
    producer.schedule.begin();
    consumer.schedule.begin();
    finish(next_run(&producer).unwrap());
    assert!((0..10_000).any(|number| consumer.enqueue(&key(&number.to_string()), Duration::ZERO, 10_000).is_err()));
    settle().await;
    assert!(is_stopped(&consumer) && consumer.status().queued == 0);

    sleep(Duration::from_secs(31)).await;
    assert_eq!(next_run(&producer).map(|run| run.key), Some(key("source")));
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_dies_is_started_again() {
    struct Faulty(Arc<Reader>);
    impl Subscriber for Faulty {
        fn reader(&self) -> &Reader {
            &self.0
        }
        fn changed(self: Arc<Self>, _: &Arc<[Change]>) {
            panic!("a fault in the host");
        }
        fn relisted(self: Arc<Self>) {}
        fn unsubscribed(self: Arc<Self>, _: Arc<[Change]>) {}
    }

    let cluster = Arc::new(Cluster::new(Client::with_handler(|request| {
        let body = match request.uri().query() {
            None => listing().to_string(),
            Some(query) if query.contains("watch=true") => return std::future::pending().boxed(),
            Some(_) => format!(r#"{{"metadata":{{"resourceVersion":"2"}},"items":[{}]}}"#, thing("a", 2)),
        };
        std::future::ready(http::Response::new(Full::from(body).map_err(|never| match never {}).boxed())).boxed()
    })));
    let spec = things().cache_specs(&Arc::new(resource())).remove(0);
    let faulty = cluster.caches.subscribe(spec, Arc::new(Faulty(owner(None).new_reader())));
    let controller = start(&cluster, &[], vec![things()]).await;
    sleep(Duration::from_secs(10)).await;
    assert!(faulty.store.health().borrow().ended);
    assert_eq!(controller.readiness(), Readiness::Ready);
    assert!(!Arc::ptr_eq(&controller.stores()[0], &faulty.store));
}
