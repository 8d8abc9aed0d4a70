//! An [`Explanation`] in sentences: for each key first what is wrong, then what comes next, and then its last runs.

use jiff::Timestamp;

use super::{Block, Cell, Tone, ago, count, due, span, table};
use crate::explanation::{
    ExplainedCall, ExplainedKey, ExplainedRun, Explanation, KeyState, Matches, Relation, Subject,
};

/// A key that looks for many things that need not exist would otherwise fill the screen with them.
const MOST_MISSING: usize = 3;

pub fn explanation(explanation: &Explanation) -> Vec<Block> {
    let Explanation { subject, keys, time, .. } = explanation;
    let total = keys.len() + explanation.keys_left_out;
    let concerns = if total == 0 { "no key".into() } else { count(total, "key") };
    let mut blocks = Vec::new();
    if subject.kind.is_some() {
        blocks.push(Block::Note(format!("{subject} concerns {concerns}, as of {time:.0}.")));
    } else if keys.is_empty() {
        blocks.push(Block::Note(format!("No controller has the {subject}.")));
    }
    blocks.extend(explanation.notes.iter().cloned().map(Block::Warning));
    blocks.extend(keys.iter().flat_map(|key| key_blocks(key, *time)));
    if let left_out @ 1.. = explanation.keys_left_out {
        blocks.push(Block::Heading(format!("And {left_out} more"), None));
        blocks.push(Block::Note("To see one of those, ask about its own object.".into()));
    }
    if keys.is_empty() {
        blocks.extend(table("These have its name", &[], explanation.similar.iter().map(subject_row)));
    }
    blocks
}

pub fn matches(Matches { text, subjects, is_complete }: &Matches) -> Vec<Block> {
    let mut blocks = vec![Block::Note(match (subjects.len(), is_complete) {
        (0, _) => format!("No cached object and no key matches {text}."),
        (_, true) => format!("These match {text}."),
        (shown, false) => format!("These are the first {shown} that match {text}."),
    })];
    blocks.extend(table("", &[], subjects.iter().map(subject_row)));
    blocks
}

fn subject_row(subject: &Subject) -> Vec<Cell> {
    let plugin = subject.plugin.as_ref().map(|plugin| format!(" of {plugin}")).unwrap_or_default();
    vec![Cell::explained(format!("{subject}{plugin}"), subject.clone())]
}

fn key_blocks(key: &ExplainedKey, now: Timestamp) -> Vec<Block> {
    let mut blocks = vec![Block::Heading(format!("{}/{} {}", key.plugin, key.controller, key.key), Some(state(key)))];
    blocks.extend(causes(key));
    let relation = match key.relation {
        Relation::Key => "",
        Relation::Object => "This is the object's own key. ",
        Relation::Owner => "The object belongs to this key. ",
        Relation::Reader => "This key has read or written the object. ",
    };
    blocks.push(Block::Note(format!("{relation}{}", prospect(key, now))));
    blocks.extend(table("A change to any of these runs it", &[], key.depends_on.iter().map(|line| vec![line.into()])));
    if key.runs.is_empty() && key.state == KeyState::AtRest {
        blocks.push(Block::Note("Its last run succeeded, and is no longer remembered.".into()));
    }
    // The newest error is among the causes.
    let mut shown_error = key.runs.first().and_then(|run| run.error.as_ref()).filter(|_| key.failures > 0);
    for run in &key.runs {
        let mut rows: Vec<_> = run.calls.iter().map(call_row).collect();
        if run.calls_left_out > 0 {
            rows.push(vec!["and".into(), count(run.calls_left_out as usize, "more call").into()]);
        }
        if let Some(error) = run.error.as_ref().filter(|error| shown_error != Some(error)) {
            rows.push(vec!["error".into(), Cell::default(), Cell::bad(error)]);
            shown_error = Some(error);
        }
        if rows.is_empty() {
            rows.push(vec!["It read and wrote nothing.".into()]);
        }
        blocks.extend(table(&run_title(run, now), &[], rows.into_iter()));
    }
    blocks
}

fn state(key: &ExplainedKey) -> Cell {
    let state = match key.state {
        KeyState::Running => "running",
        KeyState::Queued => "queued",
        KeyState::Retrying => "retrying",
        KeyState::Sleeping => "sleeping",
        KeyState::Slowed => "slowed",
        KeyState::GaveUp => "gave up",
        KeyState::AtRest if key.fights.is_empty() => "at rest",
        KeyState::AtRest => "in a fight",
        KeyState::Gone => "gone",
        KeyState::Waiting => "waiting",
        KeyState::Paused => "paused",
        KeyState::Standby => "standby",
    };
    let tone = match key.state {
        _ if key.failures > 0 || key.waiting.is_some() || !key.fights.is_empty() => Tone::Bad,
        KeyState::Gone | KeyState::Paused | KeyState::Standby => Tone::Plain,
        _ => Tone::Good,
    };
    Cell::toned(state, tone)
}

/// A plugin may word a failure as it likes, or pass over it, so the calls that went wrong are named too.
fn causes(key: &ExplainedKey) -> Vec<Block> {
    let mut causes = Vec::from_iter(key.waiting.iter().map(|reason| format!("Its controller waits: {reason}")));
    let last = key.runs.first();
    let error = last.and_then(|run| run.error.as_deref());
    match (key.failures, error) {
        (0, _) => {}
        (_, None) => causes.push("It has failed, and its error is no longer remembered. A retry will show it.".into()),
        (1, Some(error)) => causes.push(format!("It has failed: {error}")),
        (failures, Some(error)) => causes.push(format!("It has failed {failures} times in a row: {error}")),
    }
    causes.extend(
        key.fights
            .iter()
            .map(|fight| format!("It is in a fight: {fight}. It answers at most once in {} s.", fight.pause_seconds)),
    );

    let calls = || last.iter().flat_map(|run| &run.calls);
    let mut failed = calls().filter_map(|call| Some((call, call.error.as_deref()?)));
    if let Some((call, cause)) = failed.rfind(|(_, cause)| error.is_none_or(|error| !error.contains(cause))) {
        causes.push(format!("Its last run could not {} {}: {cause}", call.verb, target(call).text));
    }
    let mut blocks: Vec<_> = causes.into_iter().map(Block::Warning).collect();
    // An object that it has gone on to make is not missing.
    let is_made = |read: &ExplainedCall| {
        calls().any(|it| {
            it.result == "done" && (&it.kind, &it.namespace, &it.name) == (&read.kind, &read.namespace, &read.name)
        })
    };
    let missing: Vec<_> =
        calls().filter(|it| it.result == "not found" && !is_made(it)).map(|it| target(it).text).collect();
    if !missing.is_empty() {
        let more = if missing.len() > MOST_MISSING { " and more" } else { "" };
        let sentence =
            format!("Its last run did not find {}{more}.", missing[..missing.len().min(MOST_MISSING)].join(", "));
        blocks.push(if key.failures > 0 { Block::Warning(sentence) } else { Block::Note(sentence) });
    }
    blocks
}

fn prospect(key: &ExplainedKey, now: Timestamp) -> String {
    let next = key.next_run.map(|time| due(time, now)).unwrap_or_default();
    let replica = key.replica.as_ref().map(|replica| format!(" It runs on {replica}.")).unwrap_or_default();
    let prospect = match (key.state, &key.pending_call) {
        (KeyState::Running, Some(call)) => format!("It is running, and waits to {} {}.", call.verb, target(call).text),
        (KeyState::Running, None) => "It is running.".into(),
        (KeyState::Queued, _) => "It waits for a worker.".into(),
        (KeyState::Retrying, _) => format!("Its next retry is due {next}."),
        (KeyState::Sleeping, _) => format!("It has asked to run again, and that is due {next}."),
        (KeyState::Slowed, _) => format!("Its next answer in the fight is due {next}."),
        (KeyState::GaveUp, _) => "It is not retried, and waits for a change.".into(),
        (KeyState::AtRest, _) => "No run is due.".into(),
        (KeyState::Gone, _) => "No object names it any more, so it will not run again.".into(),
        (KeyState::Waiting, _) => "It runs once its controller can.".into(),
        (KeyState::Paused, _) => "Its plugin is paused.".into(),
        (KeyState::Standby, _) => "This replica stands by for its plugin.".into(),
    };
    prospect + &replica
}

fn run_title(run: &ExplainedRun, now: Timestamp) -> String {
    let summary = &run.summary;
    let woken = match (summary.trigger.as_str(), &run.edit) {
        ("start", _) => "as its controller started".into(),
        ("retry", _) => "as a retry".into(),
        ("requeue", _) => "as it had asked to".into(),
        ("enqueue", _) => "because its plugin enqueued it".into(),
        ("manual", _) => "because of `bulkhead retry`".into(),
        (changed, None) => format!("because of {changed}"),
        (changed, Some(edit)) => {
            let author = match (edit.managers.join(" or "), edit.is_certain) {
                (managers, _) if managers.is_empty() => String::new(),
                (manager, true) => format!(" by {manager}"),
                (managers, false) => format!(", probably by {managers}"),
            };
            format!("because {changed} was {}{author}", edit.action)
        }
    };
    let when = ago(summary.ended, now);
    format!("{when} it ran {woken} ({} in {}, id {})", summary.result, span(summary.seconds), summary.id)
}

fn call_row(call: &ExplainedCall) -> Vec<Cell> {
    let result = match (&call.error, call.result.as_str(), call.number) {
        (Some(error), ..) => Cell::bad(error),
        (_, "listed", Some(number)) => count(number as usize, "object").into(),
        (_, _, Some(code)) => Cell::toned(format!("status {code}"), if code < 400 { Tone::Plain } else { Tone::Bad }),
        (_, result @ ("not found" | "unanswered"), _) => Cell::bad(result),
        (_, result, _) => result.into(),
    };
    vec![Cell::from(&call.verb), target(call), result]
}

fn target(call: &ExplainedCall) -> Cell {
    let mut cell = match (&call.namespace, &call.name) {
        (namespace, Some(name)) => Cell::object(&call.kind, namespace.as_deref(), name),
        (Some(namespace), None) => format!("{} in {namespace}", call.kind).into(),
        (None, None) => Cell::from(&call.kind),
    };
    cell.text.extend(call.subresource.iter().map(|subresource| format!(" ({subresource})")));
    cell.text.extend(call.detail.iter().map(|detail| format!(" with {detail}")));
    cell
}
