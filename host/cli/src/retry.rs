//! `bulkhead retry`: runs an object's keys now, and says how that went.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use bulkhead_capability::events::Emit;
use bulkhead_runtime::cluster::{Client, Key, Kind};
use bulkhead_telemetry::explanation::{ExplainedKey, KeyState, Relation, RetriedKey, RetryChallenge, Subject};
use bulkhead_telemetry::logging::one_line;
use tokio::time::{Instant, sleep};

use crate::flags::SubjectFlags;
use crate::print;
use crate::replicas::{self, Replica};

/// How long it waits for the runs, in all.
const PATIENCE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: SubjectFlags,
}

pub async fn execute(args: Args) -> Result<()> {
    let (subject, replicas) = args.subject.resolve().await?;
    let client = args.subject.client().await.context("a retry is authorised through your kubeconfig")?;
    let answers = replicas::explain(&replicas, &subject).await?;
    let all = || answers.iter().flat_map(|(_, answer)| &answer.keys);
    // Those that only read the object are meant only if it belongs to none.
    let has_owner = all().any(|key| key.relation != Relation::Reader);
    let is_meant = |key: &&ExplainedKey| key.relation != Relation::Reader || !has_owner;
    let can_run = |key: &&ExplainedKey| obstacle(key).is_none();
    if !all().filter(is_meant).any(|key| can_run(&key)) {
        match all().filter(is_meant).find_map(|key| Some((retried(key), obstacle(key)?))) {
            Some((key, obstacle)) => bail!("{key} cannot run: {obstacle}"),
            None => bail!("{subject} concerns no key: `bulkhead explain` may say why"),
        }
    }

    let mut queued = Vec::new();
    for (replica, answer) in &answers {
        let keys: Vec<_> = answer.keys.iter().filter(is_meant).filter(can_run).collect();
        if !keys.is_empty() {
            queue(replica, &client, &keys.iter().map(|key| retried(key)).collect::<Vec<_>>()).await?;
            queued.extend(keys.into_iter().map(|key| (replica, key)));
        }
    }
    let deadline = Instant::now() + PATIENCE;
    for (replica, key) in queued {
        let result = next_result(replica, key, deadline).await?;
        print(&format!("{}\n", one_line(&format!("{}: {result}", retried(key)))))?;
    }
    match answers.iter().map(|(_, answer)| answer.keys_left_out).sum::<usize>() {
        left_out @ 1.. if !has_owner => print(&format!("{left_out} more keys have read it, and were not run.\n")),
        _ => Ok(()),
    }
}

fn retried(key: &ExplainedKey) -> RetriedKey {
    RetriedKey { plugin: key.plugin.clone(), controller: key.controller.clone(), key: key.key.clone() }
}

fn obstacle(key: &ExplainedKey) -> Option<String> {
    match key.state {
        KeyState::Paused => Some("its plugin is paused".into()),
        KeyState::Standby => Some(format!("its plugin is held by {}", key.replica.as_deref().unwrap_or("no replica"))),
        _ => key.waiting.as_ref().map(|reason| format!("its controller waits: {reason}")),
    }
}

/// The host queues the keys once it has read an Event of the name that it chose, which only the API server can admit.
async fn queue(replica: &Replica, client: &Client, keys: &[RetriedKey]) -> Result<()> {
    let RetryChallenge { namespace, name } = replica.post("/retry", &keys).await?;
    let event = Emit {
        kind: Kind::new("bulkhead.dev/v1alpha1", "Plugin"),
        key: Key::new(Some(&namespace), &keys[0].plugin),
        uid: None,
        warning: false,
        reason: RetryChallenge::REASON.into(),
        message: RetryChallenge::message(keys),
    };
    let created = client.send(event.to_request(&name, "bulkhead retry")?).await;
    created
        .with_context(|| format!("a retry needs the right to create events in the host's namespace, {namespace}"))?;
    let refusals: Vec<Option<String>> = replica.post(&format!("/retry/{name}"), &()).await?;
    for (key, refusal) in keys.iter().zip(refusals) {
        ensure!(refusal.is_none(), "{key} cannot run: {}", refusal.unwrap_or_default());
    }
    Ok(())
}

/// Of the key's first run that began after it was explained as `before`.
async fn next_result(replica: &Replica, before: &ExplainedKey, deadline: Instant) -> Result<String> {
    let is_new = |id: &str| before.runs.iter().all(|run| run.summary.id != id);
    loop {
        let keys = replica.explain(&Subject::key(&before.plugin, &before.key)).await?.keys;
        let key = keys.iter().find(|key| key.controller == before.controller);
        let is_idle = key.is_some_and(|key| !matches!(key.state, KeyState::Queued | KeyState::Running));
        // If it was queued already, the run has that earlier trigger.
        let mut runs = key.iter().flat_map(|key| &key.runs).filter(|run| is_new(&run.summary.id));
        if let Some(run) = runs.find(|run| is_idle || run.summary.trigger == "manual") {
            return Ok(run.error.iter().fold(run.summary.result.clone(), |result, error| format!("{result}: {error}")));
        }
        if Instant::now() >= deadline {
            return Ok("queued, and not done yet".into());
        }
        sleep(POLL).await;
    }
}
