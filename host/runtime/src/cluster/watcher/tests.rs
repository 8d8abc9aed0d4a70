//! The watcher against a server that each test plays by hand, on a paused clock.

use std::io;

use bulkhead_budget::{Account, Budget};
use bytesize::ByteSize;
use http_body::Frame;
use http_body_util::StreamBody;
use http_body_util::combinators::BoxBody;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::cluster::{CacheSpec, Resource, Shape};

type Response = http::Response<BoxBody<Bytes, io::Error>>;

/// A request that waits for its answer.
struct Pending {
    uri: String,
    respond: oneshot::Sender<Response>,
}

/// The body of a reply, which ends when this is dropped.
struct Stream(mpsc::UnboundedSender<Value>);

impl Pending {
    fn open(self, code: u16) -> Stream {
        let (sender, mut lines) = mpsc::unbounded_channel::<Value>();
        let frames = futures::stream::poll_fn(move |context| {
            lines.poll_recv(context).map(|line| line.map(|line| Ok(Frame::data(format!("{line}\n").into()))))
        });
        _ = self.respond.send(http::Response::builder().status(code).body(StreamBody::new(frames).boxed()).unwrap());
        Stream(sender)
    }

    fn reply(self, code: u16, body: Value) {
        self.open(code).0.send(body).unwrap();
    }

    fn page(self, version: u64, names: &[&str], next: &str) {
        let items: Vec<_> = names.iter().map(|name| object(name, version)).collect();
        self.reply(
            200,
            json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": items}),
        );
    }
}

impl Stream {
    fn event(&self, type_: &str, object: Value) {
        self.0.send(json!({"type": type_, "object": object})).unwrap();
    }
}

fn object(name: &str, version: u64) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}})
}

struct Server {
    requests: mpsc::UnboundedReceiver<Pending>,
    store: Arc<Store>,
    watcher: AbortOnDropHandle<()>,
}

impl Server {
    fn start() -> Self {
        Self::of(Resource::new("v1", "Node", "nodes", false))
    }

    fn of(resource: Resource) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let client = Client::with_handler(move |request| {
            let (respond, response) = oneshot::channel();
            _ = sender.send(Pending { uri: request.uri().to_string(), respond });
            Box::pin(async { response.await.expect("the test answers each request that it takes") })
        });
        let spec = CacheSpec {
            resource: Arc::new(resource),
            namespace: None,
            labels: LabelSelector::default(),
            fields: FieldSelector::default(),
            shape: Shape::default(),
            excluded: Default::default(),
        };
        let store = Store::new(spec, Arc::default(), &Account::new(&Budget::new(ByteSize::gib(1)), "test"));
        let filled = store.clone();
        let run = async move { Watcher::new(&client, &filled, &Semaphore::new(1)).run().await };
        let watcher = AbortOnDropHandle::new(tokio::spawn(run));
        Self { requests, store, watcher }
    }

    /// One whose cache holds `a` at version 5, and the open watch.
    async fn watching() -> (Self, Stream) {
        let mut server = Self::start();
        server.expect("limit=").await.page(5, &["a"], "");
        let watch = server.expect("resourceVersion=5").await.open(200);
        (server, watch)
    }

    async fn expect(&mut self, part_of_uri: &str) -> Pending {
        let pending = timeout(Duration::from_secs(600), self.requests.recv()).await.unwrap().unwrap();
        assert!(pending.uri.contains(part_of_uri), "expected {part_of_uri}, got {}", pending.uri);
        pending
    }

    fn cached(&self) -> Vec<String> {
        self.store.select(None, || ()).iter().map(|(key, _)| key.to_string()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_published_only_once_its_last_page_has_come() {
    let mut server = Server::start();
    server.expect("limit=").await.page(5, &["a"], "more");
    let last = server.expect("continue=more").await;
    assert!(server.cached().is_empty() && server.store.health().borrow().listed.is_none());
    last.page(5, &["b"], "");
    let _watch = server.expect("resourceVersion=5").await;
    assert_eq!(server.cached(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_page_is_asked_for_again_when_the_server_says() {
    let mut server = Server::start();
    server.expect("limit=").await.page(5, &["a"], "more");
    server.expect("continue=more").await.reply(429, json!({"details": {"retryAfterSeconds": 3}}));
    let refused = Instant::now();
    server.expect("continue=more").await.page(5, &["b"], "");
    assert_eq!(refused.elapsed().as_secs(), 3);
    let _watch = server.expect("resourceVersion=5").await;
    assert_eq!(server.cached(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_too_long_is_asked_for_again_with_fewer_objects() {
    let mut server = Server::start();
    let long = json!("x".repeat(4 << 20));
    server.expect("limit=100").await.reply(200, long.clone());
    let fewer = server.expect("limit=").await;
    assert!(fewer.uri.ends_with("limit=10"), "{}", fewer.uri);
    fewer.page(5, &["a"], "more");
    server.expect("limit=100&continue=more").await.reply(200, long);
    server.expect("limit=10&continue=more").await.page(5, &["b"], "");
    let _watch = server.expect("resourceVersion=5").await;
    assert_eq!(server.cached(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_resumes_from_its_last_event_with_no_list() {
    let (mut server, watch) = Server::watching().await;
    watch.event("ADDED", object("b", 6));
    watch.event("DELETED", object("a", 7));
    watch.event("BOOKMARK", json!({"metadata": {"resourceVersion": "9"}}));
    drop(watch);
    server.expect("bulkhead-version-check").await.page(9, &[], "");
    let _watch = server.expect("resourceVersion=9").await;
    assert_eq!(server.cached(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_custom_resource_is_listed_again_if_its_last_events_may_have_had_an_old_schema() {
    let mut server = Server::of(Resource::new("example.com/v1", "Shop", "shops", false));
    server.expect("limit=100").await.page(5, &[], "");
    let watch = server.expect("resourceVersion=5").await.open(200);
    watch.event("ADDED", object("a", 6));
    sleep(2 * OLD_SCHEMA_WINDOW).await;
    drop(watch);
    server.expect("bulkhead-version-check").await.page(6, &[], "");

    server.expect("resourceVersion=6").await.open(200).event("MODIFIED", object("a", 7));
    let mut whole = object("a", 7);
    whole["spec"] = json!({"added": true});
    server.expect("limit=100").await.reply(200, json!({"metadata": {"resourceVersion": "7"}, "items": [whole]}));
    let _watch = server.expect("resourceVersion=7").await;
    let (_, cached) = server.store.select(None, || ()).remove(0);
    assert!(cached.to_json(&server.store.spec.resource.kind).contains("added"));
}

#[tokio::test(start_paused = true)]
async fn an_expired_watch_is_followed_by_a_list_while_the_cache_serves_on() {
    let (mut server, watch) = Server::watching().await;
    watch.event("ERROR", json!({"code": 410, "reason": "Expired"}));
    let list = server.expect("limit=").await;
    assert_eq!(server.cached(), ["a"]);
    assert_eq!(server.store.health().borrow().problem, None);
    list.page(20, &["b"], "");
    let _watch = server.expect("resourceVersion=20").await;
    assert_eq!(server.cached(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_was_restored_from_a_backup_is_listed_again() {
    let (mut server, watch) = Server::watching().await;
    drop(watch);
    server.expect("bulkhead-version-check").await.page(3, &[], "");
    server.expect("limit=").await.page(3, &["older"], "");
    let _watch = server.expect("resourceVersion=3").await;
    assert_eq!(server.cached(), ["older"]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_given_up_soon_after_it_was_to_end() {
    let (mut server, _silent) = Server::watching().await;
    let began = Instant::now();
    let _check = server.expect("bulkhead-version-check").await;
    assert!((63..=95).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    assert!(server.store.health().borrow().problem.as_ref().is_some_and(|it| it.message.contains("went silent")));
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_and_wait_as_long_as_the_server_asks() {
    let mut server = Server::start();
    let mut asked_at = Vec::new();
    for attempt in 0..12 {
        let retry_after = (attempt == 1).then_some(40);
        server.expect("limit=").await.reply(503, json!({"details": {"retryAfterSeconds": retry_after}}));
        asked_at.push(Instant::now());
    }
    let delays: Vec<_> = asked_at.windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect();
    assert!(matches!(delays[..], [0, 40, 0, .., 7..=15]), "{delays:?}");
}

/// Two readers ask for a list, and an event comes while it is under way.
async fn catching_up() -> (Server, Stream, Pending) {
    let (mut server, watch) = Server::watching().await;
    sleep(Duration::from_secs(1)).await;
    let since = Instant::now();
    server.store.want_list(since);
    let list = server.expect("limit=").await;
    server.store.want_list(since);
    watch.event("ADDED", object("b", 7));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(server.cached(), ["a", "b"], "the watch goes on");
    (server, watch, list)
}

#[tokio::test(start_paused = true)]
async fn catching_up_takes_one_list_and_the_watch_goes_on_meanwhile() {
    let (mut server, _watch, list) = catching_up().await;
    list.page(9, &["b", "c"], "");
    let _watch = server.expect("resourceVersion=9").await;
    assert_eq!(server.cached(), ["b", "c"]);
    assert!(timeout(Duration::from_secs(30), server.requests.recv()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_list_that_the_watch_has_overtaken_does_not_take_the_cache_back() {
    let (mut server, _watch, list) = catching_up().await;
    let since = server.store.health().borrow().wanted.unwrap();
    list.page(6, &["a"], "");
    timeout(Duration::from_secs(1), server.store.catch_up(since)).await.unwrap();
    assert_eq!(server.cached(), ["a", "b"]);
    assert!(timeout(Duration::from_secs(30), server.requests.recv()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_status_in_place_of_a_list_does_not_empty_the_cache() {
    let (mut server, watch) = Server::watching().await;
    watch.event("ERROR", json!({"code": 410, "reason": "Expired"}));
    server.expect("limit=").await.reply(200, json!({"kind": "Status", "metadata": {}}));
    let _again = server.expect("limit=").await;
    assert_eq!(server.cached(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn it_ends_when_the_kind_is_no_longer_served() {
    let mut server = Server::start();
    server.expect("limit=").await.reply(404, json!({"reason": "NotFound"}));
    timeout(Duration::from_secs(1), server.watcher).await.unwrap().unwrap();
}
