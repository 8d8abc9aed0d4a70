//! The flags for the log.

use bulkhead_telemetry::logging::{self, Format, Level};
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
pub struct LogFlags {
    /// The level at start; a plugin with the `verbosity` capability may change it
    #[arg(long, env = "BULKHEAD_LOG_LEVEL", default_value = "info", global = true)]
    #[arg(value_parser = PossibleValuesParser::new(Level::ALL.map(Level::as_str)).try_map(|name| name.parse::<Level>()))]
    log_level: Level,

    /// Lines for people, or one JSON object each
    #[arg(long, env = "BULKHEAD_LOG_FORMAT", default_value = "text", global = true, value_parser = ["text", "json"])]
    log_format: String,
}

impl LogFlags {
    pub fn init(&self) {
        logging::init(self.log_level, if self.log_format == "json" { Format::Json } else { Format::Text });
    }
}
