//! The test support itself, where a fault in it would let other tests pass for nothing.

use std::process::Command;
use std::time::Duration;

use http::Method;
use reqwest::Response;
use tokio::time::{Instant, timeout};

use crate::support::*;

/// Stands in for a host behind a proxy.
struct Client {
    cluster: Cluster,
    proxy: Proxy,
}

impl Client {
    async fn start() -> Self {
        let cluster = Cluster::shared().await;
        Self { proxy: Proxy::start(&cluster).await, cluster }
    }

    async fn send(&self, method: Method, suffix: &str, body: Option<Value>) -> Result<Response> {
        let url = format!("{}/api/v1/namespaces/{}/configmaps{suffix}", self.proxy.url(), self.cluster.namespace());
        let request =
            http_client().request(method, url).bearer_auth(std::fs::read_to_string(self.cluster.token_file())?);
        Ok(body.iter().fold(request, |request, body| request.json(body)).send().await?)
    }

    async fn get(&self, suffix: &str) -> Result<Response> {
        self.send(Method::GET, suffix, None).await
    }

    async fn create(&self, name: &str) -> Result<Response> {
        self.send(Method::POST, "", Some(json!({"metadata": {"name": name}}))).await
    }

    async fn watch(&self) -> Result<Response> {
        self.get("?watch=true&resourceVersion=0").await
    }
}

async fn next_event(watch: &mut Response) -> Result<Value> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") {
        line.extend(watch.chunk().await?.context("the watch ended")?);
    }
    Ok(serde_json::from_slice(&line)?)
}

#[tokio::test]
async fn the_audit_log_and_the_proxy_agree_on_a_tests_own_requests() -> Result<()> {
    let client = Client::start().await;
    let neighbour = Client::start().await;
    neighbour.create("other").await?;
    client.create("a").await?;
    for suffix in ["/a", "", "?watch=true"] {
        client.get(suffix).await?.error_for_status()?;
    }
    client.cluster.grant(&[]).await;
    assert_eq!(client.send(Method::DELETE, "/a", None).await?.status(), 403);
    for requests in [client.cluster.requests(), client.proxy.requests()] {
        let verbs: Vec<_> = requests.iter().map(|request| request.verb.as_str()).collect();
        assert_eq!(verbs, ["create", "get", "list", "watch", "delete"], "{requests}");
        assert_eq!((requests.count("*", "configmaps"), requests.writes().len(), &*requests[1].name), (5, 2, "a"));
    }
    Ok(())
}

#[tokio::test]
async fn a_dropped_reply_follows_the_write_and_an_injected_answer_replaces_it() -> Result<()> {
    let client = Client::start().await;
    let busy = Answer::failure(429, "TooManyRequests", "later").header("retry-after", "3");
    client.proxy.inject_times(1, Request::is_write, Fault::Answer(busy));
    client.proxy.inject_times(1, Request::is_write, Fault::Disconnect);
    client.proxy.inject_times(1, Request::is_write, Fault::DropReply);

    assert_eq!(client.create("refused").await?.headers()["retry-after"], "3");
    assert!(client.create("never-sent").await.is_err());
    assert!(client.create("unconfirmed").await.is_err());
    assert_eq!(client.create("unconfirmed").await?.status(), 409);

    let more = Fault::rewrite(|answer| answer.edit_json(|list| list["metadata"]["continue"] = "more".into()));
    client.proxy.inject(|request| request.is("list", "configmaps"), more);
    let list: Value = client.get("").await?.json().await?;
    assert_eq!(list["items"].as_array().map(Vec::len), Some(1));
    matches(&list, &json!({"metadata": {"continue": "more"}}))
}

#[tokio::test]
async fn what_is_stalled_goes_on_once_the_fault_is_cleared() -> Result<()> {
    let client = Client::start().await;
    let mut watch = client.watch().await?;
    let open_watch = client.proxy.inject(|request| request.is("watch", "*"), Fault::Stall);
    let within_body = client.proxy.inject(|request| request.is("get", "*"), Fault::StallAfter(1));
    client.create("a").await?;
    let mut object = client.get("/a").await?;
    assert_eq!(object.chunk().await?.context("no body")?, "{");

    let either = async {
        tokio::select! { _ = watch.chunk() => {}, _ = object.chunk() => {} }
    };
    assert!(timeout(Duration::from_millis(200), either).await.is_err());
    open_watch.clear();
    within_body.clear();
    assert_eq!(next_event(&mut watch).await?["type"], "ADDED");
    assert!(object.text().await?.starts_with(r#""kind":"ConfigMap""#));
    Ok(())
}

#[tokio::test]
async fn an_open_watch_can_be_delayed_and_its_events_rewritten() -> Result<()> {
    let client = Client::start().await;
    let mut watch = client.watch().await?;
    let delay = Duration::from_millis(200);
    let began = Instant::now();
    let delayed = client.proxy.inject(|request| request.is("watch", "*"), Fault::Delay(delay));
    client.create("late").await?;
    next_event(&mut watch).await?;
    assert!(began.elapsed() >= delay);

    delayed.clear();
    let censor = Fault::rewrite_events(|event| (event["object"]["metadata"]["name"] != "hidden").then_some(event));
    client.proxy.inject(|request| request.is("watch", "*"), censor);
    client.create("hidden").await?;
    client.create("shown").await?;
    assert_eq!(next_event(&mut watch).await?["object"]["metadata"]["name"], "shown");
    Ok(())
}

#[tokio::test]
async fn a_watch_can_be_cut_closed_expired_or_left() -> Result<()> {
    let client = Client::start().await;
    let watch = client.watch().await?;
    assert_eq!(client.proxy.cut_watches(|_| true), 1);
    assert!(watch.text().await.is_err());

    let watch = client.watch().await?;
    assert_eq!(client.proxy.close_watches(|_| true), 1);
    assert_eq!(watch.text().await?, "");

    let watch = client.watch().await?;
    assert_eq!(client.proxy.expire_watches(|_| true), 1);
    matches(&watch.json().await?, &json!({"type": "ERROR", "object": {"code": 410}}))?;

    drop(client.watch().await?);
    eventually("the proxy notices", async || {
        ensure!(client.proxy.open_watches().is_empty(), "the watch is open");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn crane_reads_a_pushed_image_through_the_proxy() -> Result<()> {
    let registry = Registry::start().await;
    let proxy = Proxy::to_registry(&registry).await;
    let layers = [Layer::default().file("old", "").file("dir/kept", "text"), Layer::default().file(".wh.old", "")];
    let reference = registry.push("team/image", "v1", Image::new(layers)).await;

    let mut export = Command::new(find_program("crane")?);
    export.args(["export", &reference.replace(&registry.address().to_string(), &proxy.address().to_string()), "-"]);
    let output = tokio::process::Command::from(export).output().await?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut archive = tar::Archive::new(&output.stdout[..]);
    let paths: Result<Vec<_>> = archive.entries()?.map(|entry| Ok(entry?.path()?.display().to_string())).collect();
    assert_eq!(paths?, ["dir/kept"]);
    assert!(proxy.requests().iter().any(|request| request.uri.starts_with("/v2/team/image/blobs/")));
    Ok(())
}

#[test]
fn a_pattern_names_the_field_that_differs() {
    let object = json!({"spec": {"ports": [{"port": 80, "name": "web"}], "size": 1}});
    assert!(matches(&object, &json!({"spec": {"ports": [{"port": 80}], "absent": null}})).is_ok());
    assert!(matches(&object, &json!({"spec": {"ports": [{"port": 81}]}})).is_err());
    assert!(matches(&object, &json!({"spec": {"ports": []}})).is_err());
    assert_eq!(matches(&object, &json!({"spec": {"size": 2}})).unwrap_err().to_string(), ".spec.size is 1, not 2");
}

#[test]
fn a_metric_is_summed_over_the_series_with_its_exact_name_and_labels() {
    let metrics = Metrics("runs{a=\"x\",b=\"y z\"} 1\nruns{a=\"x\"} 2\nruns{ba=\"x\"} 4\nruns_total 8\n".into());
    assert_eq!(metrics.sum("runs", &[("a", "x")]).unwrap(), 3.0);
    assert_eq!(metrics.sum("runs", &[]).unwrap(), 7.0);
    assert_eq!(metrics.sum("runs_total", &[]).unwrap(), 8.0);
    assert!(metrics.sum("runs", &[("a", "other")]).is_err());
}

#[tokio::test]
#[should_panic(expected = "until pigs fly, but they walk")]
async fn a_wait_that_runs_out_says_what_it_saw_last() {
    within(Duration::from_millis(200), "pigs fly", async || Err::<(), _>(anyhow::anyhow!("they walk"))).await;
}
