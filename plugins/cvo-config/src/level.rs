//! OpenShift's log levels and the host's.

use bulkhead_sdk::log::Level;

/// The host's level for one of OpenShift's, if it is a known one.
pub fn host_level(level: &str) -> Option<Level> {
    match level {
        "" | "Normal" => Some(Level::Info),
        "Debug" => Some(Level::Debug),
        "Trace" | "TraceAll" => Some(Level::Trace),
        _ => None,
    }
}

/// A level as the host's flags and metrics spell it.
pub fn name(level: Level) -> &'static str {
    match level {
        Level::Error => "error",
        Level::Warn => "warn",
        Level::Info => "info",
        Level::Debug => "debug",
        Level::Trace => "trace",
    }
}
