//! The webhooks of `examples/webapp`, beside the same logic in controller-runtime's webhook server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bulkhead_control_plane::{Options, Port, Scratch, loopback_certificate, named};
use bulkhead_test_support::{RawRequests, matches};
use futures::future::try_join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::Bench;
use crate::contender::Contender::{self, Bulkhead, ControllerRuntime};
use crate::contender::Running;
use crate::samples::{Metric, Spread};
use crate::stage::{PATIENCE, Stage, namespace};

const GROUP: &str = "examples.bulkhead.dev";
/// Between two reviews, so that each meets a server that has gone idle, as most do in a cluster.
const PACE: Duration = Duration::from_millis(2);
const REVIEWS_PER_TURN: usize = 250;
const LISTS: usize = 3;

/// One contender, with a control plane that calls it.
struct Server {
    running: Running,
    stage: Stage,
    mutator: String,
    validator: String,
    http: reqwest::Client,
    _port: Port,
}

/// A review to post, and what its response must hold.
struct Probe {
    is_for_mutator: bool,
    review: String,
    response: Value,
}

pub async fn run(bench: &Bench) -> Result<()> {
    let lineup = bench.lineup(&[Bulkhead, ControllerRuntime]);
    let servers = try_join_all(lineup.into_iter().map(|contender| Server::start(bench, contender))).await?;
    review(bench, &servers).await?;
    list(bench, &servers).await
}

/// The API server's own work on a write would hide the review's, so the reviews are posted directly.
async fn review(bench: &Bench, servers: &[Server]) -> Result<()> {
    let stored = servers[0].stage.admin.get(&web_app(0, "1.0")).await?.context("the first WebApp is missing")?;
    let probes = probes(&stored);
    let mut before = Vec::new();
    for server in servers {
        server.take_turn(&probes).await?;
        before.push(server.running.finish(async || Ok(())).await?);
    }
    let mut latencies = vec![Vec::new(); servers.len()];
    for _ in 0..bench.sizes.reviews / REVIEWS_PER_TURN {
        for (server, latencies) in servers.iter().zip(&mut latencies) {
            latencies.extend(server.take_turn(&probes).await?);
        }
    }
    for ((server, before), mut latencies) in servers.iter().zip(before).zip(latencies) {
        let record = |metric, time: Duration| bench.samples.add(metric, server.running.contender, micros(time));
        let count = latencies.len();
        latencies.sort();
        record(Metric::ReviewP50Microseconds, latencies[count / 2]);
        record(Metric::ReviewP99Microseconds, latencies[count * 99 / 100]);
        record(Metric::ReviewCpuMicroseconds, (server.running.usage()?.cpu - before.cpu) / u32::try_from(count)?);
    }
    Ok(())
}

async fn list(bench: &Bench, servers: &[Server]) -> Result<()> {
    let count = bench.sizes.converted_objects;
    let before = servers.iter().map(|server| server.running.usage()).collect::<Result<Vec<_>>>()?;
    let mut times = vec![Vec::new(); servers.len()];
    for _ in 0..LISTS {
        for (server, times) in servers.iter().zip(&mut times) {
            times.push(server.list_converted(count).await?.as_secs_f64() * 1e3);
        }
    }
    for ((server, before), times) in servers.iter().zip(before).zip(times) {
        let record = |metric, value| bench.samples.add(metric, server.running.contender, value);
        let cpu = server.running.usage()?.cpu - before.cpu;
        ensure!(!cpu.is_zero(), "the lists have not called {}", server.running.contender.label());
        record(Metric::ConvertedListMilliseconds, Spread::of(times).context("nothing was listed")?.median);
        record(Metric::ConversionCpuMicroseconds, micros(cpu) / (LISTS * count) as f64);
    }
    Ok(())
}

impl Server {
    async fn start(bench: &Bench, contender: Contender) -> Result<Self> {
        // The watch cache holds converted objects, and a list from there would call no webhook.
        let stage = Stage::start_with(Options { without_watch_cache: true, ..Options::default() }, &[]).await?;
        let port = Port::reserve()?;
        let url = format!("https://{}", port.address());
        let folder = Scratch::new("bench")?;
        let (certificate, key) = loopback_certificate()?;
        let certificate = certificate.to_pem()?;
        folder.write("ca.crt", &certificate)?;
        folder.write("tls.crt", &certificate)?;
        folder.write("tls.key", key.private_key_to_pem_pkcs8()?)?;
        let (mutator, validator) = match contender {
            Bulkhead => (format!("{url}/webapp/mutate/defaults"), format!("{url}/webapp/validate/image")),
            _ => (format!("{url}/mutate"), format!("{url}/validate")),
        };

        // Bulkhead registers itself, and the peer needs that done for it.
        let client_config = |url: &str| json!({"url": url, "caBundle": BASE64_STANDARD.encode(&certificate)});
        let mut crd = bench.programs.install_webapp(&folder, &url)?;
        if contender != Bulkhead {
            crd["spec"]["conversion"]["webhook"]["clientConfig"] = client_config(&format!("{url}/convert"));
        }
        stage.admin.apply(&crd).await?;
        stage.create((0..bench.sizes.converted_objects).map(|number| web_app(number, "1.0"))).await?;
        if contender != Bulkhead {
            stage.admin.apply(&configuration("Mutating", client_config(&mutator))).await?;
            stage.admin.apply(&configuration("Validating", client_config(&validator))).await?;
        }

        let probes = Port::reserve()?;
        let command = bench.programs.webapp(contender, &folder, probes.address(), port.address());
        let running = Running::launch(contender, vec![(command, probes)], folder, &stage)?.until_ready().await?;
        let http = reqwest::Client::builder().no_proxy().danger_accept_invalid_certs(true).build()?;
        let server = Self { running, stage, mutator, validator, http, _port: port };
        let began = Instant::now();
        while let Err(error) = server.check_is_called().await {
            ensure!(began.elapsed() < PATIENCE, "the API server does not call {}: {error:#}", contender.label());
            sleep(Duration::from_millis(200)).await;
        }
        server.list_converted(bench.sizes.converted_objects).await?;
        Ok(server)
    }

    async fn check_is_called(&self) -> Result<()> {
        let path = format!("/apis/{GROUP}/v1alpha1/namespaces/default/webapps?dryRun=All");
        let create = async |image: &str| {
            let mut app = named(&format!("{GROUP}/v1alpha1"), "WebApp", "default", "probe");
            app["spec"] = json!({"image": image});
            self.stage.admin.request(Method::POST, &path, Some(&app)).await
        };
        matches(&create("shop:1").await?.success()?, &json!({"spec": {"image": "shop:1", "replicas": 1}}))?;
        ensure!(create("shop:latest").await?.status == 422, "the tag latest is not refused");
        Ok(())
    }

    /// Returns how long each review took.
    async fn take_turn(&self, probes: &[Probe]) -> Result<Vec<Duration>> {
        let mut pace = interval(PACE);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut latencies = Vec::new();
        for probe in probes.iter().cycle().take(REVIEWS_PER_TURN) {
            let url = if probe.is_for_mutator { &self.mutator } else { &self.validator };
            let request = self.http.post(format!("{url}?timeout=5s")).header("content-type", "application/json");
            let request = request.body(probe.review.clone());
            pace.tick().await;
            let sent = Instant::now();
            let reply = request.send().await?.error_for_status()?.bytes().await?;
            latencies.push(sent.elapsed());
            let mut response = serde_json::from_slice::<Value>(&reply)?["response"].take();
            if let Some(patch) = response["patch"].as_str() {
                response["patch"] = serde_json::from_slice(&BASE64_STANDARD.decode(patch)?)?;
            }
            matches(&response, &probe.response).with_context(|| format!("{url} answered {response}"))?;
        }
        Ok(latencies)
    }

    /// Lists all objects in the version in which they are not stored, and returns how long that took.
    async fn list_converted(&self, count: usize) -> Result<Duration> {
        let began = Instant::now();
        let listed = self.stage.get(&format!("/apis/{GROUP}/v1alpha1/webapps")).await?;
        let took = began.elapsed();
        let listed: Value = serde_json::from_str(&listed)?;
        let is_right = |app: &&Value| {
            app["spec"]["image"] == format!("registry.example/{}:1.0", app["metadata"]["name"].as_str().unwrap_or(""))
        };
        let right = listed["items"].as_array().into_iter().flatten().filter(is_right).count();
        ensure!(right == count, "{} converted {right} of {count} objects rightly", self.running.contender.label());
        Ok(took)
    }
}

fn web_app(number: usize, tag: &str) -> Value {
    let name = format!("app-{number}");
    let mut app = named(&format!("{GROUP}/v1"), "WebApp", &namespace(number), &name);
    app["metadata"]["labels"] = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"});
    app["spec"] = json!({"image": {"repository": format!("registry.example/{name}"), "tag": tag}, "port": 8080});
    app
}

/// Ten reviews of updates, as the API server sends them. Five get a patch, four are allowed and one is denied.
fn probes(stored: &Value) -> Vec<Probe> {
    let probe = |number: usize| {
        let is_for_mutator = number.is_multiple_of(2);
        let is_denied = number == 1;
        let mut object = stored.clone();
        object["spec"]["image"]["tag"] = if is_denied { "latest" } else { "1.1" }.into();
        let kind = json!({"group": GROUP, "version": "v1", "kind": "WebApp"});
        let resource = json!({"group": GROUP, "version": "v1", "resource": "webapps"});
        let uid = format!("00000000-0000-4000-8000-{number:012}");
        let request = json!({
            "uid": uid, "operation": "UPDATE", "dryRun": false,
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "name": stored["metadata"]["name"], "namespace": stored["metadata"]["namespace"],
            "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": "UpdateOptions", "fieldManager": "kubectl-edit"},
            "object": object, "oldObject": stored,
        });
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let patch = is_for_mutator.then(|| json!([{"op": "add", "path": "/spec/replicas", "value": 1}]));
        let response = json!({"uid": uid, "allowed": !is_denied, "patch": patch});
        Probe { is_for_mutator, review: review.to_string(), response }
    };
    (0..10).map(probe).collect()
}

fn configuration(sort: &str, client_config: Value) -> Value {
    let rule = json!({
        "apiGroups": [GROUP], "apiVersions": ["v1"], "resources": ["webapps"], "operations": ["CREATE", "UPDATE"],
    });
    let kind = format!("{sort}WebhookConfiguration");
    let mut configuration = named("admissionregistration.k8s.io/v1", &kind, "", "peer");
    configuration["webhooks"] = json!([{
        "name": "webapp.peer.bulkhead.dev", "clientConfig": client_config, "rules": [rule],
        "admissionReviewVersions": ["v1"], "sideEffects": "None",
    }]);
    configuration
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
