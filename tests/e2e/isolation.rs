//! Measurements of how well plugins are kept apart. `make bench-isolation` runs them.

use std::fs;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::guests::stage::*;
use crate::support::*;

const SAMPLES: usize = 1000;
/// Between changes, so that the good plugin is as idle as most are when an event comes.
const PAUSE: Duration = Duration::from_millis(10);
const MEMORY: u64 = 32 * MIB;
const CONCURRENCY: u64 = 8;

/// Eight plugins, each with eight keys that never rest. All limits but that of memory are the defaults.
fn install_rogues(stage: &mut Stage) -> Vec<String> {
    let here = stage.namespace();
    let flood = |of| json!({"flood": {"of": of, "times": 100_000, "namespace": here}});
    let spin = json!("spin");
    let within_limit = json!({"allocate": 28});
    let past_limit = json!({"allocate": 1000});
    let habits = [spin.clone(), spin, within_limit, past_limit]
        .into_iter()
        .chain(["logs", "keys", "events", "requests"].map(flood));
    let rules = [rule(&here, "events", &["create", "patch"]), rule(&here, "configmaps", &["get"])];
    let install = |(number, habit)| {
        let plugin = format!("rogue-{number}");
        let limits = json!({"memory": MEMORY.to_string()});
        stage.install(&plugin, json!({"config": {"habit": habit, "rules": rules}, "limits": limits}));
        plugin
    };
    habits.enumerate().map(install).collect()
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
async fn a_good_plugin_keeps_its_pace_beside_eight_rogues() -> Result<()> {
    let mut stage = Stage::new().await;
    let proxy = Proxy::start(&stage.cluster).await;
    stage.install("good", json!({})).host.through(&proxy).start().await;
    proxy.expect_watch("configmaps").await;
    let alone = sample(&stage, &proxy, "alone").await?;

    let rogues = install_rogues(&mut stage);
    for rogue in &rogues {
        eventually("a rogue is at work", async || {
            ensure!(stage.metric("bulkhead_plugin_cpu_seconds_total", rogue).await? > 0.05, "{rogue} is not");
            Ok(())
        })
        .await;
    }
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

    for (what, latencies) in [("alone", &alone), ("beside the rogues", &beside)] {
        println!("{what}: p50 {:.2?}, p99 {:.2?}", percentile(latencies, 50), percentile(latencies, 99));
    }
    let ratio = percentile(&beside, 99).div_duration_f64(percentile(&alone, 99));
    let peak = stage.host.peak_memory();
    let allowed = rogues.len() as u64 * CONCURRENCY * MEMORY;
    println!("ratio of p99: {ratio:.2}; slowest probe: {slowest_probe:.2?}");
    println!("plugins used {cpu:.1} s of CPU in {:.1?}", began.elapsed());
    println!("peak memory: {} MiB; the rogues' limits: {} MiB", peak / MIB, allowed / MIB);
    println!("load average: {}", fs::read_to_string("/proc/loadavg")?.trim());
    ensure!(ratio <= 3.0 && peak < allowed, "the plugins are not kept apart");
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
