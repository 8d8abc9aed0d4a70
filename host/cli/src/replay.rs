//! `bulkhead replay`: runs a recorded reconcile or review again, with no cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;
use similar::TextDiff;

use crate::flags::LoadFlags;
use crate::print;
use bulkhead_budget::Account;
use bulkhead_capability::Session;
use bulkhead_capability::log::PluginLog;
use bulkhead_capability::recording::{Answer, Entry, unfold};
use bulkhead_capability::replay::{ChangedWrite, Origin, Progress, Replay, ReplayedCall, changed_writes};
use bulkhead_runtime::controller::Outcome;
use bulkhead_sandbox::Guest;
use bulkhead_supervisor::{Recording, read_component};
use bulkhead_telemetry::logging::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `bulkhead run --record` saved
    #[arg(value_name = "FILE")]
    recording: PathBuf,

    /// The plugin, as it was or changed
    #[arg(value_name = "PLUGIN.wasm")]
    component: PathBuf,

    /// Show each call's arguments and answer, Secret data included
    #[arg(long, env = "BULKHEAD_BODIES")]
    bodies: bool,

    /// End with status 0 if the reconcile now succeeds, and not if it fails as recorded
    #[arg(long, env = "BULKHEAD_FIXED")]
    fixed: bool,

    #[command(flatten)]
    load: LoadFlags,
}

pub async fn execute(args: Args) -> Result<()> {
    let recording = Recording::read(&args.recording).with_context(|| args.recording.display().to_string())?;
    let loader = args.load.loader()?;
    let plugin = &recording.plugin;
    let program = loader.sandbox.load(read_component(&args.component).await?).await;
    let program = program.with_context(|| args.component.display().to_string())?;
    let request = recording.request();
    let version = if program.digest == plugin.digest { "the same" } else { "another" };
    let mut lines = vec![format!(
        "{}/{} {}, triggered by {} at {:.0}, replayed with {version} build",
        plugin.plugin, request.controller, request.key, request.trigger, recording.time
    )];

    let name = Arc::<str>::from(plugin.plugin.as_str());
    let replay = Replay::new(recording.calls.clone(), recording.time);
    let config = Value::Object(plugin.config.clone()).to_string();
    let log = PluginLog::new(name.clone(), None, &plugin.limits);
    let account = Account::new(loader.sandbox.budget(), &name);
    let guest = Guest::new(account, program, plugin.limits);
    let mut is_denial = false;
    let outcome = match recording.review()? {
        None => {
            let session = Session::replaying(config.into(), log.of(None), request, replay.clone());
            guest.reconcile(session, &replay.ended).await
        }
        Some(review) => {
            let session = Session::replaying_review(config.into(), log.of(None), review, replay.clone());
            let reviewed = guest.review(session, &replay.ended).await;
            is_denial = reviewed.as_ref().is_ok_and(|reviewed| reviewed.is_denial);
            reviewed.map_or_else(|message| Outcome::Retry { message, max_delay: None }, |_| Outcome::Done)
        }
    };

    let progress = replay.progress();
    lines.extend(calls(&progress, args.bodies)?);
    let recorded_end = ending(&recording.error, recording.terminal);
    let end = match &outcome {
        _ if progress.was_stopped() => "it is not known, since the recording has no answer to the last call".into(),
        Outcome::Done if is_denial => "it denied the request".into(),
        Outcome::Done => "it succeeded".into(),
        Outcome::RequeueAfter(delay) => format!("it succeeded, to run again after {delay:?}"),
        Outcome::Retry { message, .. } => ending(message, false),
        Outcome::Terminal(message) => ending(message, true),
    };
    let has_same_calls = progress.repeated == progress.recorded.len() && progress.repeated == progress.made.len();
    // If the host ended the recorded run during its last call, there is no result to compare.
    let is_same = has_same_calls && (progress.was_stopped() || end == recorded_end);
    if is_same {
        lines.push(format!("The same calls and the same result: {}", recording.error));
    } else {
        let step = progress.repeated;
        lines.extend([
            format!("The first difference is at step {}:", step + 1),
            format!("  recorded: {}", progress.recorded.get(step).map_or(recorded_end.clone(), ReplayedCall::summary)),
            format!("  now:      {}", progress.made.get(step).map_or(end.clone(), |(call, _)| call.summary())),
        ]);
        lines.extend(writes(&progress, args.bodies || !holds_secret_data(&progress)));
        lines.extend(["The result:".into(), format!("  recorded: {recorded_end}"), format!("  now:      {end}")]);
    }
    print(&lines.iter().map(|line| format!("{}\n", one_line(line))).collect::<String>())?;
    if args.fixed {
        let run = if recording.review.is_some() { "review" } else { "reconcile" };
        ensure!(!progress.was_stopped(), "the recording cannot tell whether the {run} now succeeds");
        ensure!(outcome.error().is_none(), "the {run} still fails");
    } else {
        ensure!(is_same, "the plugin does not behave as recorded");
    }
    Ok(())
}

fn calls(progress: &Progress, bodies: bool) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (number, (call, origin)) in (1..).zip(&progress.made) {
        let answer = match origin {
            Origin::Recorded(_) => answer(&call.entry),
            Origin::Assumed => "ok (assumed)".into(),
            Origin::Unknown => "not recorded, so the replay ends here".into(),
        };
        lines.push(format!("{number:>4}  {} -> {answer}", call.summary()));
        if bodies {
            lines.extend(yaml(&serde_json::to_value(&call.entry)?).lines().map(|line| format!("        {line}")));
        }
    }
    Ok(lines)
}

fn writes(progress: &Progress, shows_bodies: bool) -> Vec<String> {
    let changes = changed_writes(progress);
    let mut lines = vec![if changes.is_empty() { "The writes are the same." } else { "The writes differ:" }.into()];
    for change in &changes {
        let (label, call, diff) = match *change {
            ChangedWrite::Changed { recorded, now } => ("changed", now, diff(&recorded.arguments, &now.arguments)),
            ChangedWrite::Added(now) => ("added", now, diff(&Value::Null, &now.arguments["body"])),
            ChangedWrite::Dropped(recorded) if progress.was_stopped() => ("not reached", recorded, Vec::new()),
            ChangedWrite::Dropped(recorded) => ("dropped", recorded, Vec::new()),
        };
        lines.push(format!("  {label}: {}", call.summary()));
        lines.extend(diff.iter().filter(|_| shows_bodies).map(|line| format!("    {line}")));
    }
    if !shows_bodies && !changes.is_empty() {
        lines.push("  (Secret data is involved, so only --bodies shows their arguments)".into());
    }
    lines
}

/// What a plugin has read from a Secret may be in any of its writes.
fn holds_secret_data(progress: &Progress) -> bool {
    let mut calls = progress.recorded.iter().chain(progress.made.iter().map(|(call, _)| call));
    calls.any(ReplayedCall::may_hold_secret_data)
}

/// The lines that differ, and a few around them.
fn diff(recorded: &Value, now: &Value) -> Vec<String> {
    let [recorded, now] = [recorded, now].map(|value| if value.is_null() { String::new() } else { yaml(value) });
    let diff = TextDiff::from_lines(&recorded, &now).unified_diff().context_radius(2).to_string();
    diff.lines().skip(1).map(|line| if line.starts_with("@@") { " …" } else { line }.into()).collect()
}

fn ending(message: &str, terminal: bool) -> String {
    format!("it {}: {message}", if terminal { "gave up" } else { "failed" })
}

fn answer(entry: &Entry) -> String {
    match &entry.answer {
        None => "no answer before the run was ended".into(),
        Some(Answer::Error(error)) => format!("{:?}: {error}", error.kind),
        Some(Answer::Reply(Value::Array(items))) => format!("{} found", items.len()),
        Some(Answer::Reply(Value::Null)) => "nothing".into(),
        Some(Answer::Reply(plain @ (Value::Bool(_) | Value::Number(_)))) => plain.to_string(),
        Some(Answer::Reply(reply)) if entry.call == "http.send" => format!("status {}", reply["status"]),
        Some(Answer::Reply(_)) => "ok".into(),
    }
}

fn yaml(value: &Value) -> String {
    bulkhead_yaml::to_string(&unfold(value))
}
