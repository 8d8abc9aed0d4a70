//! The log on standard error, with a level that can change while the host runs.

use std::borrow::Cow;
use std::io::IsTerminal;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::Metadata;
use tracing::subscriber::Interest;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::metrics::METRICS;

/// Lines with this target have been held against their plugin's own level already.
pub const PLUGIN_TARGET: &str = "plugin";
/// A line's target starts with the name of its crate, and the name of each of the host's crates starts with this.
const CRATE_PREFIX: &str = "bulkhead";

static LEVEL: AtomicU8 = AtomicU8::new(Level::Info as u8);
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// From the fewest lines to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

impl Level {
    pub const ALL: [Self; 5] = [Self::Error, Self::Warn, Self::Info, Self::Debug, Self::Trace];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warn => "warn",
            Self::Info => "info",
            Self::Debug => "debug",
            Self::Trace => "trace",
        }
    }

    fn to_tracing(self) -> tracing::Level {
        match self {
            Self::Error => tracing::Level::ERROR,
            Self::Warn => tracing::Level::WARN,
            Self::Info => tracing::Level::INFO,
            Self::Debug => tracing::Level::DEBUG,
            Self::Trace => tracing::Level::TRACE,
        }
    }
}

impl FromStr for Level {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|level| level.as_str() == name).ok_or_else(|| format!("{name:?} is no log level"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

pub fn init(at_start: Level, format: Format) {
    set_level(at_start);
    IS_JSON.store(format == Format::Json, Ordering::Relaxed);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    // Libraries are left out: the host reports their failures itself, and their own lines may quote objects.
    let is_ours = |line: &Metadata<'_>| {
        line.is_event() && (line.target() == PLUGIN_TARGET || line.target().starts_with(CRATE_PREFIX))
    };
    let ours = dynamic_filter_fn(move |line, _| {
        is_ours(line) && (line.target() == PLUGIN_TARGET || *line.level() <= level().to_tracing())
    });
    let ours =
        ours.with_callsite_filter(move |line| if is_ours(line) { Interest::sometimes() } else { Interest::never() });
    tracing_subscriber::registry().with(lines.with_filter(ours)).init();
}

pub fn level() -> Level {
    Level::ALL[usize::from(LEVEL.load(Ordering::Relaxed))]
}

pub fn set_level(level: Level) {
    static SETTING: Mutex<()> = Mutex::new(());
    let _setting = SETTING.lock();
    LEVEL.store(level as u8, Ordering::Relaxed);
    for each in Level::ALL {
        METRICS.log_level.with_label_values(&[each.as_str()]).set((each == level).into());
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
