//! Steady edits of converged objects, and how long each takes to show in its child.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::{sleep_until, timeout};

use crate::Bench;
use crate::contender::Running;
use crate::converge::CONTROLLER;
use crate::samples::Metric;
use crate::stage::{PATIENCE, Stage};

pub async fn run(bench: &Bench, stage: &Stage, running: &Running) -> Result<()> {
    let sizes = &bench.sizes;
    let edits = sizes.churn_per_second * sizes.churn_seconds;
    ensure!(edits as usize <= sizes.converge_widgets, "each edit needs a Widget of its own");
    let listed: Value = serde_json::from_str(&stage.get("/api/v1/configmaps?limit=1").await?)?;
    let version = listed["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
    let watch = http::Request::get(format!("/api/v1/configmaps?watch=true&resourceVersion={version}"));
    let events = stage.client.send(watch.body(Vec::new().into())?).await?.into_body();

    let (began, before) = (tokio::time::Instant::now(), running.usage()?);
    // Each is sent at its time, however slow those before it are.
    let edit = async |number: u32| {
        sleep_until(began + Duration::from_secs(number.into()) / sizes.churn_per_second).await;
        let (text, sent) = (format!("edit {number}"), Instant::now());
        stage.set_text(CONTROLLER, number as usize, &text).await?;
        anyhow::Ok((json!(bench_logic::greet(&text)), sent))
    };
    let seen = async { timeout(PATIENCE, first_sightings(events, edits as usize)).await? };
    let (sent, seen) = tokio::try_join!(try_join_all((0..edits).map(edit)), seen)?;
    let (_, after) = running.finish(async || stage.check(&[CONTROLLER.into()], sizes.converge_widgets).await).await?;

    let delay = |(data, sent): &(Value, Instant)| Ok(*seen.get(data).context("an edit was not seen")? - *sent);
    let mut delays = sent.iter().map(delay).collect::<Result<Vec<_>>>()?;
    delays.sort();
    let record = |metric, value| bench.samples.add(metric, running.contender, value);
    record(Metric::ChurnP50Milliseconds, delays[delays.len() / 2].as_secs_f64() * 1e3);
    record(Metric::ChurnP99Milliseconds, delays[delays.len() * 99 / 100].as_secs_f64() * 1e3);
    record(Metric::ChurnCpuMicroseconds, (after.cpu - before.cpu).as_secs_f64() * 1e6 / f64::from(edits));
    Ok(())
}

/// When a ConfigMap first had each `data`, until there are `count` of them.
async fn first_sightings(mut events: kube::client::Body, count: usize) -> Result<HashMap<Value, Instant>> {
    let (mut seen, mut unread) = (HashMap::new(), Vec::new());
    while seen.len() < count {
        let frame = events.frame().await.context("the watch has ended")??;
        let now = Instant::now();
        unread.extend(frame.into_data().unwrap_or_default());
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            let mut event: Value = serde_json::from_slice(unread.drain(..=end).as_slice())?;
            seen.entry(event["object"]["data"].take()).or_insert(now);
        }
    }
    Ok(seen)
}
