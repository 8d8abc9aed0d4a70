//! What the host shows of itself: logs, metrics, traces and its status.

pub mod clusters;
pub mod explanation;
pub mod logging;
pub mod metrics;
pub mod page;
pub mod report;
pub mod status;
pub mod traces;
pub mod usage;
