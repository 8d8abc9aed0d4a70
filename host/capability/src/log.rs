//! The `log` import, and a plugin's standard output and error.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus::IntCounter;

use crate::{Limits, Rate};
use bulkhead_runtime::cluster::Key;
use bulkhead_runtime::controller::{Notes, Run, Trigger};
use bulkhead_telemetry::logging::{self, Level, PLUGIN_TARGET, indented, one_line};
use bulkhead_telemetry::metrics::METRICS;

/// Of a message, and of all its fields together.
pub const LONGEST_TEXT: usize = 8192;
/// The one field whose lines stay lines.
const BACKTRACE: &str = "backtrace";
const MOST_BACKTRACES: usize = 256;

/// One plugin's share of the log.
pub struct PluginLog {
    plugin: Arc<str>,
    /// The host's, if none.
    level: Option<Level>,
    rate: Rate,
    /// For the host's lines about the plugin, so that a flood of its own does not hide why it failed.
    report_rate: Rate,
    dropped: IntCounter,
    /// Digests of those that are in the log already.
    backtraces: Mutex<HashSet<u64>>,
    hasher: RandomState,
}

impl PluginLog {
    pub fn new(plugin: Arc<str>, level: Option<Level>, limits: &Limits) -> Arc<Self> {
        let [rate, report_rate] = [(); 2].map(|()| Rate::new(limits.log_lines_per_second, Duration::from_secs(10)));
        Arc::new(Self {
            dropped: METRICS.dropped_lines.with_label_values(&[&plugin]),
            plugin,
            level,
            rate,
            report_rate,
            backtraces: Mutex::default(),
            hasher: RandomState::new(),
        })
    }

    /// A key that panics does so at each retry, and so may every other key.
    fn is_new_backtrace(&self, frames: &str) -> bool {
        let digest = self.hasher.hash_one(cut(frames, LONGEST_TEXT));
        let mut known = self.backtraces.lock();
        if known.len() >= MOST_BACKTRACES && !known.contains(&digest) {
            known.clear();
        }
        known.insert(digest)
    }

    /// The log of one reconcile or, with no run, of `describe`.
    pub fn of(self: &Arc<Self>, run: Option<&Run>) -> Arc<RunLog> {
        let about = |run: &Run| (run.controller.spec.name.clone(), run.key.clone(), run.trigger.clone(), run.id);
        let notes = run.map(|run| run.notes.clone());
        Arc::new(RunLog {
            plugin: self.clone(),
            run: run.map(about),
            review: None,
            notes,
            last_error: Mutex::default(),
        })
    }

    /// The log of one review, which is about the object of this key.
    pub fn of_review(self: &Arc<Self>, webhook: Arc<str>, key: Key, notes: Option<Arc<Notes>>) -> Arc<RunLog> {
        Arc::new(RunLog {
            plugin: self.clone(),
            run: None,
            review: Some((webhook, key)),
            notes,
            last_error: Mutex::default(),
        })
    }
}

pub struct RunLog {
    plugin: Arc<PluginLog>,
    /// The controller, key, trigger and id.
    run: Option<(String, Key, Trigger, u64)>,
    /// The webhook and the key.
    review: Option<(Arc<str>, Key)>,
    /// They know which Secrets the plugin was given.
    notes: Option<Arc<Notes>>,
    last_error: Mutex<Option<String>>,
}

impl RunLog {
    pub fn plugin_name(&self) -> &str {
        &self.plugin.plugin
    }

    pub fn enabled(&self, level: Level) -> bool {
        level <= self.plugin.level.unwrap_or_else(logging::level)
    }

    /// A line from the plugin.
    pub fn write(&self, level: Level, message: &str, fields: &[(String, String)]) {
        if level == Level::Error {
            self.remember(message);
        }
        if self.admits(level, &self.plugin.rate) {
            let backtrace = fields.iter().find(|(name, _)| name == BACKTRACE).map(|(_, frames)| frames.as_str());
            let pairs = fields
                .iter()
                .filter(|(name, _)| name != BACKTRACE)
                .take(64)
                .map(|(name, value)| format!("{}={:?}", cut(name, 128), self.shown(level, value)));
            let fields = pairs.collect::<Vec<_>>().join(" ");
            let fields = Some(cut(&fields, LONGEST_TEXT)).filter(|fields| !fields.is_empty());
            self.emit(
                level,
                &self.shown(level, message),
                None,
                fields,
                backtrace.filter(|frames| self.plugin.is_new_backtrace(frames)),
            );
        }
    }

    /// A line from the host about this run. Returns whether it was kept.
    pub fn report(&self, level: Level, message: &str, error: Option<&str>) -> bool {
        let admitted = self.admits(level, &self.plugin.report_rate);
        if admitted {
            self.emit(level, message, error, None, None);
        }
        admitted
    }

    /// A repeated one is left to the line that says that the reconcile has failed.
    pub fn report_trap(&self, cause: &str, backtrace: &str) {
        if self.admits(Level::Error, &self.plugin.report_rate) && self.plugin.is_new_backtrace(backtrace) {
            self.emit(
                Level::Error,
                "the plugin trapped",
                Some(&self.shown(Level::Error, cause)),
                None,
                Some(backtrace),
            );
        }
    }

    /// Keeps a line as the likely cause, should the run go on to trap.
    pub fn remember(&self, line: &str) {
        *self.last_error.lock() = Some(cut(line, 1024).into());
    }

    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().take()
    }

    /// Warnings and errors are where a parser's words end up, which quote its input.
    fn shown<'a>(&self, level: Level, text: &'a str) -> Cow<'a, str> {
        let text = cut(text, LONGEST_TEXT);
        self.notes.as_ref().filter(|_| level <= Level::Warn).map_or(text.into(), |notes| notes.redact(text))
    }

    fn admits(&self, level: Level, rate: &Rate) -> bool {
        let wanted = self.enabled(level);
        let admitted = wanted && rate.try_take();
        if wanted && !admitted {
            self.plugin.dropped.inc();
        }
        admitted
    }

    fn emit(&self, level: Level, message: &str, error: Option<&str>, fields: Option<&str>, backtrace: Option<&str>) {
        let backtrace = backtrace.map(|frames| tracing::field::display(indented(cut(frames, LONGEST_TEXT))));
        let run = self.run.as_ref();
        let plugin = &*self.plugin.plugin;
        let controller = run.map(|(controller, ..)| controller.as_str());
        let webhook = self.review.as_ref().map(|(webhook, _)| &**webhook);
        let key = run.map(|(_, key, ..)| key).or(self.review.as_ref().map(|(_, key)| key)).map(Key::to_string);
        let trigger = run.map(|(_, _, trigger, _)| trigger.to_string());
        let reconcile_id = run.map(|(.., id)| format!("{id:016x}"));
        let error = error.map(|error| cut(error, LONGEST_TEXT));
        let message = one_line(cut(message, LONGEST_TEXT));
        let fields = fields.map(|it| tracing::field::display(format!("{{{}}}", one_line(it))));
        macro_rules! line {
            ($level:ident) => {
                tracing::$level!(target: PLUGIN_TARGET, plugin, controller, webhook, key, trigger, reconcile_id, error, fields, backtrace, "{message}")
            };
        }
        match level {
            Level::Error => line!(error),
            Level::Warn => line!(warn),
            Level::Info => line!(info),
            Level::Debug => line!(debug),
            Level::Trace => line!(trace),
        }
    }
}

/// At most `bytes` of the text.
pub fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_and_errors_do_not_quote_a_secret() {
        let notes = Arc::<Notes>::default();
        notes.gave_secret_json(r#"{"data": {"pin": "aHVudGVyMg=="}}"#);
        let plugin = PluginLog::new("masked".into(), None, &Limits::default());
        let log = plugin.of_review("check".into(), Key::new(None, "a"), Some(notes));
        for level in [Level::Error, Level::Warn] {
            assert_eq!(log.shown(level, "invalid literal: 'hunter2'"), "invalid literal: <data.pin of a Secret>");
        }
    }
}
