//! One run in about 70 bytes, so that the last run of every key can be kept.

use std::time::Duration;

use bulkhead_telemetry::explanation::{ExplainedCall, ExplainedEdit, ExplainedRun};
use bulkhead_telemetry::status::PastReconcile;
use jiff::Timestamp;

use super::bytes::{Reader, Words, Writer, take_framed};
use crate::cluster::Key;
use crate::controller::trigger::Action;
use crate::controller::{Answer, Outcome, Step, Trigger};

const LONGEST_ERROR: usize = 1024;

/// One run that has ended.
pub(in crate::controller) struct Ended<'a> {
    pub key: &'a Key,
    pub trigger: &'a Trigger,
    pub id: u64,
    pub took: Duration,
    pub outcome: &'a Outcome,
    /// The delay until the key's next run.
    pub next: Option<Duration>,
    pub steps: Vec<Step>,
    pub steps_left_out: u32,
}

/// A record, read back.
pub(in crate::controller) struct Remembered {
    pub key: Key,
    pub run: ExplainedRun,
    /// The kinds and keys of the objects that it has read or written by name.
    pub objects: Vec<(String, Key)>,
}

/// The part of a record that is the same for all runs of its key.
pub(super) fn key_bytes(record: &[u8]) -> &[u8] {
    let mut rest = record;
    _ = take_framed(&mut rest).and(take_framed(&mut rest));
    &record[..record.len() - rest.len()]
}

/// What [`key_bytes`] gives for the records of this key.
pub(super) fn bytes_of_key(key: &Key) -> Vec<u8> {
    let mut bytes = Vec::new();
    Writer { bytes: &mut bytes, words: &mut Words::default() }.key(key);
    bytes
}

pub(super) fn write(run: &Ended<'_>, ended: Timestamp, words: &mut Words, bytes: &mut Vec<u8>) {
    let mut writer = Writer { bytes, words };
    writer.key(run.key);
    writer.bytes.extend(run.id.to_le_bytes());
    writer.number(ended.as_millisecond() as u64);
    writer.number(run.took.as_micros() as u64);
    writer.number(run.next.map_or(0, |delay| delay.as_millis() as u64 + 1));
    writer.word(match run.outcome {
        Outcome::Done => "done",
        Outcome::RequeueAfter(_) => "requeued",
        Outcome::Retry { .. } => "failed",
        Outcome::Terminal(_) => "gave up",
    });
    if let Some(error) = run.outcome.error() {
        writer.text(&error[..error.floor_char_boundary(LONGEST_ERROR)]);
    }
    write_trigger(&mut writer, run.trigger, run.key);
    writer.number(run.steps_left_out.into());
    run.steps.iter().for_each(|step| write_step(&mut writer, step, run.key));
}

pub(super) fn read(record: &[u8], words: &Words) -> Option<Remembered> {
    let mut reader = Reader { bytes: record, words };
    let key = reader.key()?;
    let id = u64::from_le_bytes(reader.bytes.split_off(..size_of::<u64>())?.try_into().ok()?);
    let ended = Timestamp::from_millisecond(reader.number()? as i64).ok()?;
    let seconds = Duration::from_micros(reader.number()?).as_secs_f64();
    let next = reader.number()?.checked_sub(1).and_then(|delay| ended.checked_add(Duration::from_millis(delay)).ok());
    let result = reader.word()?;
    let error = if matches!(result, "failed" | "gave up") { Some(reader.text()?.into()) } else { None };
    let (trigger, edit) = read_trigger(&mut reader, &key)?;
    let calls_left_out = reader.number()?;
    let mut calls = Vec::new();
    let mut objects = Vec::new();
    while !reader.bytes.is_empty() {
        let (call, object) = read_step(&mut reader, &key)?;
        objects.extend(object.map(|object| (call.kind.clone(), object)));
        calls.push(call);
    }
    let id = format!("{id:016x}");
    let summary = PastReconcile { id, key: key.to_string(), trigger, result: result.into(), ended, seconds, next };
    Some(Remembered { key, run: ExplainedRun { summary, error, edit, calls, calls_left_out }, objects })
}

fn write_trigger(writer: &mut Writer<'_>, trigger: &Trigger, own: &Key) {
    let (kind, object, edit) = match trigger {
        Trigger::Start => return writer.word("start"),
        Trigger::Requeue => return writer.word("requeue"),
        Trigger::Retry => return writer.word("retry"),
        Trigger::Enqueue => return writer.word("enqueue"),
        Trigger::Manual => return writer.word("manual"),
        Trigger::Change { kind, object, edit } => (kind, object, edit),
    };
    writer.word(match edit.as_ref().map(|edit| edit.action) {
        None => "unknown",
        Some(Action::Added) => "added",
        Some(Action::Changed) => "changed",
        Some(Action::Deleting) => "marked for deletion",
        Some(Action::Removed) => "removed",
    });
    writer.word(kind);
    writer.key_beside(object.as_ref(), own);
    let author = edit.as_ref().and_then(|edit| edit.author.as_deref());
    writer.number(author.map_or(0, |author| 2 * author.managers.len() as u64 + u64::from(author.is_certain)));
    author.iter().flat_map(|author| &author.managers).for_each(|manager| writer.word(&manager.name));
}

fn read_trigger(reader: &mut Reader<'_>, own: &Key) -> Option<(String, Option<ExplainedEdit>)> {
    let action = reader.word()?;
    if matches!(action, "start" | "requeue" | "retry" | "enqueue" | "manual") {
        return Some((action.into(), None));
    }
    let trigger = Trigger::change(reader.word()?.into(), reader.key_beside(own)?);
    let author = reader.number()?;
    let managers = (0..author / 2).map(|_| reader.word().map(String::from)).collect::<Option<_>>()?;
    let edit = ExplainedEdit { action: action.into(), managers, is_certain: author % 2 == 1 };
    Some((trigger.to_string(), (action != "unknown").then_some(edit)))
}

fn write_step(writer: &mut Writer<'_>, step: &Step, own: &Key) {
    writer.word(step.verb);
    writer.word(&step.kind);
    writer.key_beside(step.object.as_ref(), own);
    writer.word(step.subresource.as_deref().unwrap_or_default());
    writer.text(step.detail.as_deref().unwrap_or_default());
    writer.word(result(&step.answer));
    match &step.answer {
        Answer::Listed(count) => writer.number(*count as u64),
        Answer::Status(code) => writer.number((*code).into()),
        Answer::Failed(error) => writer.text(error),
        _ => {}
    }
}

fn read_step(reader: &mut Reader<'_>, own: &Key) -> Option<(ExplainedCall, Option<Key>)> {
    let mut call =
        ExplainedCall { verb: reader.word()?.into(), kind: reader.word()?.into(), ..ExplainedCall::default() };
    let object = reader.key_beside(own)?;
    place(&mut call, object.as_ref());
    call.subresource = unless_empty(reader.word()?);
    call.detail = unless_empty(reader.text()?);
    call.result = reader.word()?.into();
    match call.result.as_str() {
        "listed" | "answered" => call.number = Some(reader.number()?),
        "failed" => call.error = Some(reader.text()?.into()),
        _ => {}
    }
    Some((call, object))
}

/// A call that has not ended.
pub(super) fn pending_call(step: &Step) -> ExplainedCall {
    let mut call = ExplainedCall {
        verb: step.verb.into(),
        kind: step.kind.to_string(),
        result: result(&step.answer).into(),
        ..ExplainedCall::default()
    };
    place(&mut call, step.object.as_ref());
    call
}

fn place(call: &mut ExplainedCall, object: Option<&Key>) {
    call.namespace = object.and_then(Key::namespace).map(Into::into);
    call.name = object.and_then(|key| unless_empty(key.name()));
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

fn result(answer: &Answer) -> &'static str {
    match answer {
        Answer::Pending => "unanswered",
        Answer::Done => "done",
        Answer::Found => "found",
        Answer::Missing => "not found",
        Answer::Listed(_) => "listed",
        Answer::Unchanged => "unchanged",
        Answer::Status(_) => "answered",
        Answer::Failed(_) => "failed",
    }
}
