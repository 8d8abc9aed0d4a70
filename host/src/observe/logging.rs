//! The log on standard error, with a level that can change while the host runs.

use std::borrow::Cow;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use clap::ValueEnum;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::Metadata;
use tracing::subscriber::Interest;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::metrics::METRICS;

/// Lines with this target have been held against their plugin's own level already.
pub const PLUGIN_TARGET: &str = "plugin";

static LEVEL: AtomicU8 = AtomicU8::new(Level::Info as u8);
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// From the fewest lines to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

const LEVELS: [(Level, &str, tracing::Level); 5] = [
    (Level::Error, "error", tracing::Level::ERROR),
    (Level::Warn, "warn", tracing::Level::WARN),
    (Level::Info, "info", tracing::Level::INFO),
    (Level::Debug, "debug", tracing::Level::DEBUG),
    (Level::Trace, "trace", tracing::Level::TRACE),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Log")]
pub struct LogOptions {
    /// The level at start; a plugin with the `verbosity` capability may change it
    #[arg(long, env = "BULKHEAD_LOG_LEVEL", value_enum, default_value = "info", global = true)]
    pub log_level: Level,

    /// Lines for people, or one JSON object each
    #[arg(long, env = "BULKHEAD_LOG_FORMAT", value_enum, default_value = "text", global = true)]
    pub log_format: Format,
}

pub fn init(options: &LogOptions) {
    set_level(options.log_level);
    IS_JSON.store(options.log_format == Format::Json, Ordering::Relaxed);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = match options.log_format {
        Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    // Libraries are left out: the host reports their failures itself, and their own lines may quote objects.
    let is_ours = |line: &Metadata<'_>| {
        line.is_event() && (line.target() == PLUGIN_TARGET || line.target().starts_with(env!("CARGO_CRATE_NAME")))
    };
    let ours = dynamic_filter_fn(move |line, _| {
        is_ours(line) && (line.target() == PLUGIN_TARGET || *line.level() <= LEVELS[level() as usize].2)
    });
    let ours =
        ours.with_callsite_filter(move |line| if is_ours(line) { Interest::sometimes() } else { Interest::never() });
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
}

pub fn level() -> Level {
    LEVELS[usize::from(LEVEL.load(Ordering::Relaxed))].0
}

pub fn set_level(level: Level) {
    static SETTING: Mutex<()> = Mutex::new(());
    let _setting = SETTING.lock();
    LEVEL.store(level as u8, Ordering::Relaxed);
    for (each, name, _) in LEVELS {
        METRICS.log_level.with_label_values(&[name]).set((each == level).into());
    }
}

/// Someone else's lines, set below a line of the log in a way that cannot pose as one.
pub fn indented(text: &str) -> String {
    if IS_JSON.load(Ordering::Relaxed) {
        return text.into();
    }
    text.lines().map(|line| format!("\n    at {}", one_line(line))).collect()
}

/// Someone else's text as a message that cannot pose as further lines or drive a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if IS_JSON.load(Ordering::Relaxed) || !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
