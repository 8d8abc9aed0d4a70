//! Seeing what the host does: the status in its three forms, the shipped dashboard and alerts, and traces.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;

use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// A host with a key that succeeds and one that fails, a controller that waits, and a plugin that is refused.
async fn troubled_host(cluster: &Cluster) -> Host {
    let secret = json!({"stringData": {"password": "body-canary"}});
    cluster.apply(&cluster.object("v1", "Secret", "login", secret)).await.unwrap();
    let controllers = json!([
        {"name": "good", "quiet": true, "watches": [{"kind": "Secret", "keyBy": "object"}]},
        {"name": "bad", "quiet": true, "keys": ["broken"], "steps": [{"fail": MARKUP}]},
        {"name": "early", "watches": [{"apiVersion": "absent.example/v1", "kind": "Missing"}]},
    ]);
    let mut host = Host::new(cluster);
    host.install("puppet").configure("puppet", json!({"namespace": cluster.namespace(), "controllers": controllers}));
    host.write("junk.wasm", "not a component").start().await;

    let controllers = json!([
        {"name": "good", "errors": 0, "recent": [{"key": format!("{}/login", cluster.namespace()), "trigger": "start", "result": "done"}]},
        {"name": "bad", "failingKeys": 1, "failing": [{"error": MARKUP}]},
    ]);
    let plugins = json!([{"name": "junk", "state": "refused"}, {"name": "puppet", "state": "running", "controllers": controllers}]);
    eventually("the status shows it all", async || {
        matches(
            &serde_json::from_str(&host.get("/status").await?.1)?,
            &json!({"plugins": plugins, "caches": [{"objects": 1}]}),
        )
    })
    .await;
    host
}

fn assert_explains(text: &str) {
    for part in ["not a WebAssembly component", "is its CRD installed?", "/broken", "/login", "apiGroups"] {
        assert!(text.contains(part), "{part:?} is missing from {text}");
    }
    assert!(!text.contains("body-canary") && !text.contains("Ym9keS1jYW5hcnk"));
}

#[tokio::test]
async fn the_status_says_why_things_do_not_reconcile_and_shows_no_object() {
    let host = troubled_host(&Cluster::shared().await).await;
    let output = bulkhead().args(["status", &host.url("")]).output().unwrap();
    assert!(output.status.success());
    assert_explains(&String::from_utf8(output.stdout).unwrap());
    let page = host.get("/").await.unwrap().1;
    assert_explains(&page);
    assert!(!page.contains(MARKUP));
}

/// Passes connections on to the host from another address than localhost's, as a sidecar does. Returns its URL.
async fn relay_to(host: &Host) -> Result<String> {
    let target = host.url("").trim_start_matches("http://").parse()?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let socket = tokio::net::TcpSocket::new_v4().unwrap();
            socket.bind(([127, 0, 0, 6], 0).into()).unwrap();
            let mut server = socket.connect(target).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    Ok(url)
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a second loopback address")]
async fn from_elsewhere_the_status_takes_a_token_that_the_api_server_authorises() -> Result<()> {
    let cluster = Cluster::shared().await;
    let mut host = Host::new(&cluster);
    host.settings("puppet", json!({"required": true, "config": {"controllers": "hunter2"}})).install("puppet").spawn();
    host.expect_log(&["plugin refused", "string <config.controllers>"]).await;
    assert!(!host.log().contains("hunter2"));
    let url = relay_to(&host).await?;
    let get = async |path: &str, token: Option<&str>| {
        let request = http_client().get(format!("{url}{path}"));
        let reply = token.into_iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await?;
        let code = reply.status().as_u16();
        ensure!(path == "/metrics" || !reply.text().await?.contains("puppet"), "{path} tells of the plugin");
        Ok(code)
    };
    for (path, code) in [("/", 401), ("/status", 401), ("/readyz", 503), ("/healthz", 200), ("/metrics", 200)] {
        assert_eq!(get(path, None).await?, code, "{path}");
    }
    for path in ["/explain?name=a", "/object?name=a", "/find?q=a"] {
        assert_eq!(get(path, None).await?, 401, "{path}");
    }
    assert_eq!(http_client().post(format!("{url}/retry")).json(&json!([])).send().await?.status(), 401);
    assert_eq!(get("/status", Some("made-up")).await?, 401);

    let account = cluster.named("v1", "ServiceAccount", "reader");
    cluster.apply(&account).await?;
    let path = format!("{}/token", cluster.path(&account).await?);
    let issued = cluster.request(http::Method::POST, &path, Some(&json!({"spec": {}}))).await?.success()?;
    let token = issued["status"]["token"].as_str().context("no token")?;
    assert_eq!(get("/", Some(token)).await?, 403);

    let name = format!("{}-reader", cluster.namespace());
    let mut role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "", &name);
    role["rules"] = json!([{"nonResourceURLs": ["/status"], "verbs": ["get"]}]);
    let mut binding = named("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", &name);
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": cluster.namespace(), "name": "reader"}]);
    cluster.apply(&role).await?;
    cluster.apply(&binding).await?;
    let read = async || output_of(bulkhead().args(["status", &url, "--token", token])).await;
    assert!(eventually("the token may read the status", read).await.contains("puppet is required"));
    assert!(failure_of(bulkhead().args(["status", &url])).await?.1.contains("--token"));

    cluster.grant(&[]).await;
    eventually("a host that cannot ask lets no one in", async || {
        (get("/status", Some(token)).await? == 503).then_some(()).context("it does")
    })
    .await;
    assert!(!host.log().contains(token));
    Ok(())
}

#[test]
fn the_dashboard_and_the_alerts_use_only_metrics_that_the_host_has() {
    let dashboard = include_str!("../../deploy/monitoring/dashboard.json");
    let declared =
        [include_str!("../../host/telemetry/src/metrics.rs"), include_str!("../../host/telemetry/src/clusters.rs")]
            .concat();
    assert!(serde_json::from_str::<Value>(dashboard).unwrap()["panels"].is_array());
    let both = [dashboard, include_str!("../../deploy/monitoring/alerts.yaml")].concat();
    let words = both.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let used: Vec<_> = words
        .filter(|word| ["bulkhead_", "controller_", "workqueue_", "leader_"].iter().any(|it| word.starts_with(it)))
        .collect();
    assert!(used.len() > 10);
    for metric in used {
        assert!(declared.contains(&format!("\"{}\"", metric.trim_end_matches("_bucket"))), "{metric}");
    }
}

#[tokio::test]
async fn each_reconcile_and_host_call_is_exported_as_a_span() {
    let cluster = Cluster::shared().await;
    let received = Arc::new(Mutex::new(Vec::new()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let spans = received.clone();
    let mut host = Host::new(&cluster);
    host.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", listener.local_addr().unwrap()));
    let collect = axum::routing::post(async move |body: Bytes| spans.lock().unwrap().extend(body));
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", collect)).into_future());

    let controllers = json!([{"keys": ["traced-key"], "steps": [{"get": {"metadata": {"name": "absent"}}}]}]);
    host.install("puppet").configure("puppet", json!({"namespace": cluster.namespace(), "controllers": controllers}));
    host.start().await;
    host.expect_log(&["ran {"]).await;
    host.stop().await;
    // Protobuf leaves strings as they are.
    let received = String::from_utf8_lossy(&received.lock().unwrap()).into_owned();
    for part in ["service.name", "reconcile", "client.get", "traced-key"] {
        assert!(received.contains(part), "{part} is missing from {received:?}");
    }
}
