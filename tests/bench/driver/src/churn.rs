//! Steady edits of converged objects, and how long each takes to cause a write and to show in its child.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bench_logic::{child_name, greet};
use futures::future::try_join_all;
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::audit::AuditLog;
use crate::contender::{Running, Usage};
use crate::converge::CONTROLLER;
use crate::samples::Metric;
use crate::stage::{PATIENCE, Stage, widget_name};
use crate::turns::TURN;
use crate::{Bench, Sizes};

/// What became of one contender's edits.
struct Edits {
    /// The data that each calls for in its child, and when it was sent.
    sent: Vec<(Value, Timestamp)>,
    seen: HashMap<Value, Timestamp>,
    audit: AuditLog,
    before: Usage,
    collections_before: f64,
}

pub async fn run(bench: &Bench, contenders: &[(Running, Stage)]) -> Result<()> {
    let began = Instant::now() + TURN;
    let round = TURN * u32::try_from(contenders.len())?;
    let edits = contenders
        .iter()
        .zip(0..)
        .map(|((running, stage), turn)| edit(bench, running, stage, began + TURN * turn, round));
    for ((running, stage), edits) in contenders.iter().zip(try_join_all(edits).await?) {
        evaluate(bench, running, stage, edits).await?;
    }
    Ok(())
}

/// One edit for each contender, after it has had nothing to do for long enough to give back what it can.
pub async fn after_idleness(bench: &Bench, contenders: &[(Running, Stage)]) -> Result<()> {
    sleep(Duration::from_secs(bench.sizes.idle_seconds)).await;
    for (running, stage) in contenders {
        let events = watch_children(stage).await?;
        let audit = AuditLog::from_now(&stage.plane)?;
        let sent = Timestamp::now();
        stage.set_text(CONTROLLER, 0, "after idleness").await?;
        timeout(PATIENCE, first_sightings(events, 1)).await??;
        running.finish(async || Ok(())).await?;
        let writes = audit.first_writes("configmaps")?;
        let write = writes.get(&child_name(CONTROLLER, &widget_name(0))).context("the write was not audited")?;
        let delay = write.received.duration_since(sent);
        bench.samples.add(Metric::AfterIdlenessMilliseconds, running.contender, delay.as_millis_f64());
    }
    Ok(())
}

async fn watch_children(stage: &Stage) -> Result<kube::client::Body> {
    let listed: Value = serde_json::from_str(&stage.get("/api/v1/configmaps?limit=1").await?)?;
    let version = listed["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
    let watch = http::Request::get(format!("/api/v1/configmaps?watch=true&resourceVersion={version}"));
    Ok(stage.client.send(watch.body(Vec::new().into())?).await?.into_body())
}

/// Sends edits for one turn in each `round`.
async fn edit(bench: &Bench, running: &Running, stage: &Stage, first_turn: Instant, round: Duration) -> Result<Edits> {
    let Sizes { churn_per_second: per_turn, churn_seconds: turns, converge_widgets, .. } = bench.sizes;
    let count = per_turn * turns;
    ensure!(count as usize <= converge_widgets, "each edit needs a Widget of its own");
    let events = watch_children(stage).await?;

    let collections_before = stage.collections().await?;
    let audit = AuditLog::from_now(&stage.plane)?;
    let before = running.usage()?;
    // Each is sent at its time, however slow those before it are.
    let send = async |number: u32| {
        sleep_until(first_turn + round * (number / per_turn) + TURN * (number % per_turn) / per_turn).await;
        let text = format!("edit {number}");
        let sent = Timestamp::now();
        stage.set_text(CONTROLLER, number as usize, &text).await?;
        anyhow::Ok((json!(greet(&text)), sent))
    };
    let seen = async { timeout(PATIENCE, first_sightings(events, count as usize)).await? };
    let (sent, seen) = tokio::try_join!(try_join_all((0..count).map(send)), seen)?;
    Ok(Edits { sent, seen, audit, before, collections_before })
}

async fn evaluate(bench: &Bench, running: &Running, stage: &Stage, edits: Edits) -> Result<()> {
    let Edits { sent, seen, audit, before, collections_before } = edits;
    let collections = stage.collections().await? - collections_before;
    let after = running.finish(async || stage.check(&[CONTROLLER.into()], bench.sizes.converge_widgets).await).await?;
    let writes = audit.first_writes("configmaps")?;
    let mut to_write = Vec::new();
    let mut in_server = Vec::new();
    let mut to_child = Vec::new();
    for (number, (data, sent)) in sent.iter().enumerate() {
        let write = writes.get(&child_name(CONTROLLER, &widget_name(number))).context("a write was not audited")?;
        to_write.push(write.received.duration_since(*sent));
        in_server.push(write.answered.duration_since(write.received));
        to_child.push(seen.get(data).context("an edit was not seen")?.duration_since(*sent));
    }
    let record = |metric, value| bench.samples.add(metric, running.contender, value);
    for (mut delays, p50, p99) in [
        (to_write, Metric::ToWriteP50Milliseconds, Metric::ToWriteP99Milliseconds),
        (in_server, Metric::WriteP50Milliseconds, Metric::WriteP99Milliseconds),
        (to_child, Metric::ToChildP50Milliseconds, Metric::ToChildP99Milliseconds),
    ] {
        delays.sort();
        record(p50, delays[delays.len() / 2].as_millis_f64());
        record(p99, delays[delays.len() * 99 / 100].as_millis_f64());
    }
    record(Metric::ServerCollections, collections);
    record(Metric::ChurnCpuMicroseconds, (after.cpu - before.cpu).as_secs_f64() * 1e6 / sent.len() as f64);
    Ok(())
}

/// When a ConfigMap first had each `data`, until there are `count` of them.
async fn first_sightings(mut events: kube::client::Body, count: usize) -> Result<HashMap<Value, Timestamp>> {
    let mut seen = HashMap::new();
    let mut unread = Vec::new();
    while seen.len() < count {
        let frame = events.frame().await.context("the watch has ended")??;
        let now = Timestamp::now();
        unread.extend(frame.into_data().unwrap_or_default());
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let mut event: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
            seen.entry(event["object"]["data"].take()).or_insert(now);
        }
    }
    Ok(seen)
}
