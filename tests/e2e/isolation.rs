//! Measurements of how well plugins are kept apart. `make bench-isolation` runs them.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::guests::stage::*;
use crate::support::*;
use crate::webhooks::stage::{Replica, create, web_app};

const SAMPLES: usize = 1000;
/// Between changes, so that the good plugin is as idle as most are when an event comes.
const PAUSE: Duration = Duration::from_millis(10);
const BUDGET: u64 = 512 * MIB;
/// What the hoarders of watches and of indexes read: 20 MB in all.
const BULK_OBJECTS: usize = 1000;
const BULK_OBJECT_BYTES: usize = 20_000;

async fn fill(cluster: &Cluster) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..BULK_OBJECTS {
        let mut data = json!({"text": (0..BULK_OBJECT_BYTES).map(|_| random.alphanumeric()).collect::<String>()});
        (0..16).for_each(|field| data[format!("field-{field}")] = format!("value {field} of {number}").into());
        cluster.apply(&cluster.object("v1", "ConfigMap", &format!("bulk-{number}"), json!({"data": data}))).await?;
    }
    Ok(())
}

/// Twelve plugins, all with the default limits. Ten have eight keys each that never rest, and two only watch.
fn install_rogues(stage: &mut Stage, bulk: &str) -> Vec<&'static str> {
    let here = stage.namespace();
    let flood = |of| json!({"habit": {"flood": {"of": of, "times": 100_000, "namespace": here}}});
    let rogues = [
        ("spinner", json!({"habit": "spin"})),
        ("second-spinner", json!({"habit": "spin"})),
        ("allocator", json!({"habit": {"allocate": 28}})),
        ("greedy-allocator", json!({"habit": {"allocate": 1000}})),
        ("log-flood", flood("logs")),
        ("key-flood", flood("keys")),
        ("event-flood", flood("events")),
        ("request-flood", flood("requests")),
        ("large-hoarder", json!({"habit": {"hold": [200, 2]}})),
        ("small-hoarder", json!({"habit": {"hold": [20, 2]}})),
        ("watch-hoarder", json!({"overlapping": {"namespace": bulk, "watches": 120, "distinct": true}})),
        ("index-hoarder", json!({"overlapping": {"namespace": bulk, "watches": 100, "indexes": 16}})),
    ];
    let rules = json!([
        rule(&here, "events", &["create", "patch"]),
        rule(&here, "configmaps", &["get"]),
        rule(bulk, "configmaps", &["list", "watch"]),
    ]);
    let install = |(plugin, mut config): (&'static str, Value)| {
        config["rules"] = rules.clone();
        stage.install(plugin, json!({"config": config}));
        plugin
    };
    rogues.into_iter().map(install).collect()
}

async fn set_rogues_to_work(stage: &mut Stage, bulk: &str) {
    for rogue in install_rogues(stage, bulk) {
        eventually("a rogue is at work", async || {
            let is_waiting = stage.metric("bulkhead_plugin_waiting_for_memory", rogue).await? > 0.0;
            let cpu = stage.metric("bulkhead_plugin_cpu_seconds_total", rogue).await?;
            ensure!(is_waiting || cpu > 0.05, "{rogue} is not");
            Ok(())
        })
        .await;
    }
}

/// The most memory that the host and its compilers have had at one time.
#[derive(Default)]
struct Peak {
    together: AtomicU64,
    compilers: AtomicU64,
}

impl Peak {
    /// Looks every 10 ms, for as long as the result lives. A compiler's code is the host's, and counts once.
    fn follow(host: u32) -> Arc<Self> {
        let peak = Arc::new(Self::default());
        let followed = Arc::downgrade(&peak);
        std::thread::spawn(move || {
            while let Some(peak) = followed.upgrade() {
                let children = fs::read_to_string(format!("/proc/{host}/task/{host}/children")).unwrap_or_default();
                // Until it has started its own program, a child shows its parent's memory.
                let compilers = children.split_whitespace().filter(|child| is_compiler(child));
                let compilers = compilers.map(|child| memory(child, "RssAnon:")).sum();
                peak.compilers.fetch_max(compilers, Relaxed);
                peak.together.fetch_max(memory(&host.to_string(), "VmRSS:") + compilers, Relaxed);
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        peak
    }
}

fn is_compiler(process: &str) -> bool {
    fs::read_to_string(format!("/proc/{process}/cmdline")).is_ok_and(|line| line.contains("compile-component"))
}

/// Nothing, for a process that has ended.
fn memory(process: &str, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB")?.trim().parse().ok());
    kibibytes.unwrap_or(0_u64) * 1024
}

/// From each event leaving the API server to the good plugin's write arriving there, both as a proxy sees them.
async fn sample(stage: &Stage, proxy: &Proxy, round: &str) -> Result<Vec<Duration>> {
    let (events, mut sent) = tokio::sync::mpsc::unbounded_channel();
    let (writes, mut arrived) = tokio::sync::mpsc::unbounded_channel();
    let last_deed = Mutex::new(Value::Null);
    let note_event = Fault::rewrite_events(move |event| {
        // The plugin's answers cause events too.
        let deed = &event["object"]["data"]["deed"];
        if deed.is_string() && std::mem::replace(&mut *last_deed.lock(), deed.clone()) != *deed {
            _ = events.send(Timestamp::now());
        }
        Some(event)
    });
    let is_order = |request: &Request| request.query("labelSelector").as_deref() == Some("for=good");
    let on_events = proxy.inject(move |request| request.verb == "watch" && is_order(request), note_event);
    let note_write = move |request: &Request| {
        if request.is_write() && request.name == "probe" {
            _ = writes.send(request.at);
        }
        false
    };
    let on_writes = proxy.inject(note_write, Fault::Stall);

    let mut latencies = Vec::new();
    for number in 0..SAMPLES {
        stage.order("good", "probe", &json!({"say": format!("{round} {number}")})).await;
        let both = tokio::time::timeout(Duration::from_secs(60), async { sent.recv().await.zip(arrived.recv().await) });
        let (event, write) = both.await?.context("the proxy is gone")?;
        latencies.push(write.duration_since(event).try_into()?);
        sleep(PAUSE).await;
    }
    stage.expect_answer("probe", json!({"result": format!("{round} {}", SAMPLES - 1)})).await;
    ensure!(sent.is_empty() && arrived.is_empty(), "events and writes do not pair up");
    [on_events, on_writes].iter().for_each(|injection| injection.clear());
    latencies.sort();
    Ok(latencies)
}

fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "a measurement: make bench-isolation"]
async fn a_good_plugin_keeps_its_pace_beside_twelve_rogues() -> Result<()> {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    let bulk = Cluster::shared().await;
    fill(&bulk).await?;
    stage.host.args(["--memory-budget", &BUDGET.to_string()]).own_cache();
    stage.install("good", json!({})).host.through(&proxy).start().await;
    proxy.expect_watch("configmaps").await;
    let alone = sample(&stage, &proxy, "alone").await?;

    let peak = Peak::follow(stage.host.id());
    set_rogues_to_work(&mut stage, bulk.namespace()).await;
    // It is the largest of the plugins, and has to be compiled among the rogues.
    stage.host.settings("installer", json!({"paused": true})).install("installer");
    let mut slowest_probe = Duration::ZERO;
    let began = Instant::now();
    let probe = async {
        loop {
            let asked = Instant::now();
            ensure!(stage.host.get("/healthz").await?.0.is_success(), "a probe failed");
            slowest_probe = slowest_probe.max(asked.elapsed());
            sleep(Duration::from_millis(100)).await;
        }
    };
    let before = stage.host.metrics().await?.sum("bulkhead_plugin_cpu_seconds_total", &[])?;
    let beside =
        tokio::select! { beside = sample(&stage, &proxy, "beside") => beside?, failed = probe => return failed };
    let cpu = stage.host.metrics().await?.sum("bulkhead_plugin_cpu_seconds_total", &[])? - before;

    let took = began.elapsed();
    while stage.host.metrics().await?.sum("bulkhead_compilations_total", &[])? < 2.0 {
        ensure!(began.elapsed() < Duration::from_secs(600), "the compiler never got its turn");
        sleep(Duration::from_millis(500)).await;
    }

    let metrics = stage.host.metrics().await?;
    let failures = metrics.sum("controller_runtime_reconcile_errors_total", &[("controller", "good/main")])?;
    let ended = metrics.sum("bulkhead_plugin_aborts_total", &[("cause", "budget")]).unwrap_or(0.0);
    let stops = stage.host.log().matches("controller stopped").count();
    let ratio = percentile(&beside, 99).div_duration_f64(percentile(&alone, 99));
    let together = peak.together.load(Relaxed).max(stage.host.peak_memory());
    println!("| | alone | beside the rogues |\n| --- | --- | --- |");
    println!("| p50 | {:.1?} | {:.1?} |", percentile(&alone, 50), percentile(&beside, 50));
    let [alone, beside] = [&alone, &beside].map(|latencies| percentile(latencies, 99));
    println!("| p99 | {alone:.1?} | {beside:.1?}, which is {ratio:.1} times as long |");
    println!("| the good plugin's failed reconciles | | {failures} |");
    println!("| slowest answer of `/healthz` | | {slowest_probe:.0?} |");
    println!("| CPU time that the plugins got | | {cpu:.1} s in {took:.1?} |");
    println!(
        "| peak memory of the host and the compiler, in a budget of {} MiB | | {} MiB |",
        BUDGET / MIB,
        together / MIB
    );
    println!("| the compiler's own peak | | {} MiB |", peak.compilers.load(Relaxed) / MIB);
    println!(
        "| rogues' reconciles that were ended for memory, and controllers that were stopped | | {ended} and {stops} |"
    );
    println!("load average: {}", fs::read_to_string("/proc/loadavg")?.trim());
    ensure!(together <= BUDGET && failures == 0.0, "the budget does not hold");
    // A host that is not optimised says nothing of speed.
    ensure!(ratio <= 3.0 || optimised_profile().is_none(), "the good plugin is slowed");
    Ok(())
}

/// Of writes that are each converted, mutated and validated, within the default timeout.
async fn sample_reviews(cluster: &Cluster) -> Result<Vec<Duration>> {
    let app = web_app(cluster, "v1alpha1", "shop", json!({"image": "shop:1"}));
    let mut latencies = Vec::new();
    for _ in 0..SAMPLES / 2 {
        let sent = Instant::now();
        let created = create(cluster, &app, "?dryRun=All").await?.success()?;
        latencies.push(sent.elapsed());
        matches(&created, &json!({"spec": {"image": "shop:1", "replicas": 1}}))?;
        sleep(PAUSE).await;
    }
    latencies.sort();
    Ok(latencies)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "a measurement: make bench-isolation"]
async fn no_review_times_out_beside_twelve_rogues() -> Result<()> {
    let cluster = Cluster::shared().await;
    let bulk = Cluster::shared().await;
    fill(&bulk).await?;
    let mut replica = Replica::new(&cluster, None);
    replica.host.install("webapp").args(["--memory-budget", &BUDGET.to_string()]);
    replica.apply_crds(&cluster, &replica.url()).await?;
    let Replica { host, port: _port } = replica;
    let mut stage = Stage::with(host, cluster);
    stage.host.start().await;
    let alone = sample_reviews(&stage.cluster).await?;
    set_rogues_to_work(&mut stage, bulk.namespace()).await;
    let beside = sample_reviews(&stage.cluster).await?;

    let metrics = stage.host.metrics().await?;
    let reviews = |code| metrics.sum("controller_runtime_webhook_requests_total", &[("code", code)]);
    println!("| a reviewed write | alone | beside the rogues |\n| --- | --- | --- |");
    for (name, percent) in [("p50", 50), ("p99", 99), ("slowest", 100)] {
        println!("| {name} | {:.1?} | {:.1?} |", percentile(&alone, percent), percentile(&beside, percent));
    }
    println!("{} reviews were answered, and {} failed", reviews("200")?, reviews("500")?);
    ensure!(reviews("500")? == 0.0, "a review failed");
    Ok(())
}

#[tokio::test]
#[ignore = "a measurement: make bench-isolation"]
async fn a_dropped_in_plugin_reconciles_soon_after_it_is_compiled() -> Result<()> {
    let mut stage = Stage::new().await;
    stage.host.own_cache();
    stage.host.start().await;
    let time_of = |line: String| line.split(' ').next().unwrap_or_default().parse::<Timestamp>();
    for (plugin, start) in [("new", "compiled a component"), ("cached", "")] {
        stage.order(plugin, plugin, &json!({"say": "here"})).await;
        let dropped = Timestamp::now();
        stage.install(plugin, json!({}));
        stage.expect_answer(plugin, json!({"result": "here"})).await;
        let written = stage.cluster.requests().writes().last().context("it wrote nothing")?.at;
        let compiled = if start.is_empty() { dropped } else { time_of(stage.host.expect_log(&[start]).await)? };
        let [in_all, after_compiling] = [dropped, compiled].map(|then| written.duration_since(then).unsigned_abs());
        println!(
            "a {plugin} component first writes {in_all:.2?} after it is dropped in, {after_compiling:.2?} after it is compiled"
        );
        ensure!(after_compiling.as_secs_f64() < 2.0, "that is too late");
    }
    Ok(())
}
