//! The flags for recording failed reconciles.

use std::num::NonZeroU32;
use std::path::PathBuf;

use bulkhead_supervisor::RecordOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct RecordFlags {
    /// Save failed reconciles in this folder, for `bulkhead replay`
    #[arg(long, env = "BULKHEAD_RECORD", value_name = "DIR")]
    record: Option<PathBuf>,

    /// How many recordings of each plugin to keep
    #[arg(long, env = "BULKHEAD_RECORD_KEEP", value_name = "COUNT", default_value = "20")]
    record_keep: NonZeroU32,

    /// Also save those that hold Secret data
    #[arg(long, env = "BULKHEAD_RECORD_SECRETS")]
    record_secrets: bool,
}

impl RecordFlags {
    /// None unless the flags ask for recordings.
    pub fn options(self) -> Option<RecordOptions> {
        Some(RecordOptions { folder: self.record?, keep: self.record_keep, with_secrets: self.record_secrets })
    }
}
