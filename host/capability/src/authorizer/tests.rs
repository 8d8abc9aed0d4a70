//! Access reviews against a server in memory, on a paused clock.

use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use bulkhead_budget::{Account, Budget, CacheLimit};
use bulkhead_runtime::controller::{Controller, ControllerSpec, Owner, Readiness, WatchSpec};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::*;

const ACCOUNT: &str = "system:serviceaccount:ops:reader";

/// Serves no Secrets, and answers reviews.
#[derive(Default)]
struct Server {
    /// What RBAC gives the account.
    verbs: Mutex<Vec<&'static str>>,
    /// The status with which reviews fail, unless it is 0.
    failure: AtomicU16,
    reviews: Mutex<Vec<Value>>,
}

impl Server {
    fn allowing(verbs: &[&'static str]) -> Arc<Self> {
        Arc::new(Self { verbs: Mutex::new(verbs.into()), ..Self::default() })
    }

    /// None for a watch, which is never answered.
    fn answer(&self, request: &http::Request<bytes::Bytes>) -> Option<(u16, Value)> {
        match request.uri().path() {
            "/api/v1" => Some((
                200,
                json!({"resources": [{"name": "secrets", "kind": "Secret", "namespaced": true, "verbs": ["list", "watch"]}]}),
            )),
            path if path.ends_with("/selfsubjectaccessreviews") => {
                assert_eq!(request.headers()["impersonate-user"], ACCOUNT);
                let review: Value = serde_json::from_slice(request.body()).unwrap();
                let asked = &review["spec"]["resourceAttributes"];
                self.reviews.lock().push(asked.clone());
                let allowed = self.verbs.lock().iter().any(|verb| asked["verb"] == *verb);
                Some((self.failure.load(Relaxed).max(201), json!({"status": {"allowed": allowed}})))
            }
            _ if request.uri().to_string().contains("watch=true") => None,
            _ => Some((200, json!({"metadata": {"resourceVersion": "1"}, "items": []}))),
        }
    }

    /// A controller that watches the Secrets in `ops`, with a grant for those in `granted`.
    fn controller(self: &Arc<Self>, granted: &str, account: Option<&str>) -> Arc<Controller> {
        let server = self.clone();
        let client = Client::with_handler(move |request| {
            let Some((code, body)) = server.answer(&request) else { return Box::pin(std::future::pending()) };
            let body = Full::from(body.to_string()).map_err(|never| match never {}).boxed();
            Box::pin(std::future::ready(http::Response::builder().status(code).body(body).unwrap()))
        });
        let cluster = Arc::new(Cluster::new(client.clone()));
        let rule =
            json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"], "namespaces": [granted]});
        let grant = serde_json::from_value(json!({"rules": [rule]})).unwrap();
        let caller = Caller::new("reader", account).unwrap();
        let account = Account::new(&Budget::new(Budget::SMALLEST), "reader");
        let usage = account.usage.clone();
        let authorizer =
            Authorizer::new(usage, grant, caller, &Limits::default(), cluster.clone(), client, Arc::default());
        let watch =
            WatchSpec { namespaces: vec!["ops".into()], ..WatchSpec::new("all".into(), Kind::new("v1", "Secret")) };
        let spec = ControllerSpec { watches: vec![watch], ..ControllerSpec::new("main".into()) };
        Controller::start(&Owner::new(account, CacheLimit::new(None)), spec, cluster, Arc::new(authorizer))
    }
}

/// Why the controller waits once so many seconds have passed, if it does.
async fn refusal_after(seconds: u64, controller: &Controller) -> Option<Error> {
    sleep(Duration::from_secs(seconds)).await;
    match controller.readiness() {
        Readiness::Waiting(reason) => Some(reason),
        Readiness::Ready => None,
        Readiness::Starting => panic!("it is still starting"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_outside_the_grant_is_refused_whatever_the_account_may_do() {
    let server = Server::allowing(&["list", "watch"]);
    let refusal = refusal_after(1, &server.controller("elsewhere", Some(ACCOUNT))).await.unwrap();
    assert_eq!(refusal.kind, ErrorKind::NotGranted);
    assert!(server.reviews.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_plugin_with_no_account_needs_no_review() {
    let server = Server::allowing(&[]);
    assert_eq!(refusal_after(1, &server.controller("ops", None)).await, None);
    assert!(server.reviews.lock().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_account_needs_both_verbs_and_the_refusal_names_the_missing_rule() {
    let server = Server::allowing(&["list"]);
    let controller = server.controller("ops", Some(ACCOUNT));
    let refusal = refusal_after(1, &controller).await.unwrap();
    assert!(refusal.message.contains(r#"verbs: ["watch"], namespaces: ["ops"]"#), "{refusal}");
    let asked = json!({"verb": "list", "group": "", "resource": "secrets", "namespace": "ops", "name": null});
    assert_eq!(server.reviews.lock()[0], asked);

    server.verbs.lock().push("watch");
    assert_eq!(refusal_after(5, &controller).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_right_that_is_taken_away_closes_the_cache_within_a_minute() {
    let server = Server::allowing(&["list", "watch"]);
    let controller = server.controller("ops", Some(ACCOUNT));
    assert_eq!(refusal_after(1, &controller).await, None);
    server.verbs.lock().clear();
    assert_eq!(refusal_after(60, &controller).await.unwrap().kind, ErrorKind::Forbidden);
    assert!(controller.stores().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_review_that_fails_opens_no_cache_and_closes_none() {
    let server = Server::allowing(&["list", "watch"]);
    let running = server.controller("ops", Some(ACCOUNT));
    assert_eq!(refusal_after(1, &running).await, None);
    server.failure.store(503, Relaxed);
    let starting = server.controller("ops", Some(ACCOUNT));
    assert_eq!(refusal_after(300, &running).await, None);
    assert!(refusal_after(0, &starting).await.is_some() && starting.stores().is_empty());
}

#[tokio::test]
async fn writes_to_another_cluster_stop_with_the_lease_at_home() {
    let client = Client::with_handler(|_| {
        Box::pin(std::future::ready(http::Response::new(Full::from("{}").map_err(|never| match never {}).boxed())))
    });
    let cluster = Arc::new(Cluster::new(client.clone()));
    let limits = Limits::default();
    let caller = Caller::new("writer", None).unwrap();
    let home = Authorizer::new(
        Usage::new("writer"),
        Grant::default(),
        caller,
        &limits,
        cluster.clone(),
        client,
        Arc::default(),
    );
    let rules = serde_json::from_value(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])).unwrap();
    let remote = home.in_cluster("fleet/east", cluster, rules, &limits);
    let maps = Resource::new("v1", "ConfigMap", "configmaps", true);
    let target = Target::collection(&maps, Some("shop")).unwrap();
    let send = async |verb| remote.send(remote.request(verb, &target, None)?, &target).await.map(drop);

    assert_eq!(send(Verb::Create).await, Ok(()));
    home.writes.close();
    assert_eq!(send(Verb::Create).await.unwrap_err().kind, ErrorKind::NotLeader);
    assert_eq!(send(Verb::List).await, Ok(()));
}
