//! `bulkhead replay`: runs a recorded reconcile again, with no cluster.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde_json::Value;
use similar::TextDiff;

use crate::flags::LoadFlags;
use crate::print;
use bulkhead_budget::Account;
use bulkhead_capability::Session;
use bulkhead_capability::log::{PluginLog, cut};
use bulkhead_capability::recording::{Answer, Entry, Progress, Replay, unfold};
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
    let replay = Replay::new(recording.calls.clone());
    let config = Value::Object(plugin.config.clone()).to_string();
    let log = PluginLog::new(name.clone(), None, &plugin.limits);
    let session = Session::replaying(config.into(), log.of(None), request, replay.clone());
    let account = Account::new(loader.sandbox.budget(), &name);
    let outcome = Guest::new(account, program, plugin.limits).reconcile(session, &replay.ended).await;

    let progress = replay.progress();
    for (number, entry) in (1..).zip(&progress.entries[..progress.repeated]) {
        lines.push(format!("{number:>4}  {} -> {}", summary(entry), answer(entry)));
        if args.bodies {
            lines.extend(yaml(&serde_json::to_value(entry)?).lines().map(|line| format!("        {line}")));
        }
    }
    let difference = first_difference(&recording, &progress, &outcome, args.bodies);
    let same = difference.is_none();
    lines
        .extend(difference.unwrap_or_else(|| vec![format!("The same calls and the same result: {}", recording.error)]));
    print(&lines.iter().map(|line| format!("{}\n", one_line(line))).collect::<String>())?;
    if !same {
        bail!("the plugin does not behave as recorded");
    }
    Ok(())
}

fn first_difference(
    recording: &Recording,
    progress: &Progress,
    outcome: &Outcome,
    bodies: bool,
) -> Option<Vec<String>> {
    let recorded_end = ending(&recording.error, recording.terminal);
    let next = progress.entries.get(progress.repeated);
    let end = match outcome {
        Outcome::Done => "it succeeded".into(),
        Outcome::RequeueAfter(delay) => format!("it succeeded, to run again after {delay:?}"),
        Outcome::Retry { message, .. } => ending(message, false),
        Outcome::Terminal(message) => ending(message, true),
    };
    // The host ended the recorded run during its last call, so there is no result to compare.
    let was_cut_short = progress.entries.last().is_some_and(|last| last.answer.is_none());
    if progress.departure.is_none() && next.is_none() && (was_cut_short || end == recorded_end) {
        return None;
    }
    let mut lines = vec![
        format!("The first difference is at step {}:", progress.repeated + 1),
        format!("  recorded: {}", next.map_or(recorded_end, summary)),
        format!("  now:      {}", progress.departure.as_ref().map_or(end, summary)),
    ];
    if let (Some(recorded), Some(now)) = (next, &progress.departure) {
        let recorded = yaml(&recorded.arguments);
        let now = yaml(&now.arguments);
        let diff = TextDiff::from_lines(&recorded, &now).unified_diff().header("recorded", "now").to_string();
        let shown = if bodies { diff.as_str() } else { "(--bodies shows how their arguments differ)" };
        lines.extend(shown.lines().map(|line| format!("  {line}")));
    }
    Some(lines)
}

fn ending(message: &str, terminal: bool) -> String {
    format!("it {}: {message}", if terminal { "gave up" } else { "failed" })
}

/// The call, and those of its arguments that name what it is about.
fn summary(entry: &Entry) -> String {
    let naming = [
        "/method",
        "/origin",
        "/options/kind",
        "/options/subresource",
        "/kind",
        "/watch",
        "/controller",
        "/name",
        "/namespace",
        "/key",
        "/reason",
        "/reference",
        "/path",
    ];
    let words = naming.iter().filter_map(|pointer| entry.arguments.pointer(pointer)?.as_str());
    words.fold(entry.call.clone(), |summary, word| format!("{summary} {}", cut(word, 200)))
}

fn answer(entry: &Entry) -> String {
    match &entry.answer {
        None => "no answer before the run was ended".into(),
        Some(Answer::Error(error)) => format!("{:?}: {error}", error.kind),
        Some(Answer::Reply(Value::Array(items))) => format!("{} found", items.len()),
        Some(Answer::Reply(Value::Null)) => "nothing".into(),
        Some(Answer::Reply(plain @ (Value::Bool(_) | Value::Number(_)))) => plain.to_string(),
        Some(Answer::Reply(_)) => "ok".into(),
    }
}

fn yaml(value: &Value) -> String {
    bulkhead_yaml::to_string(&unfold(value))
}
