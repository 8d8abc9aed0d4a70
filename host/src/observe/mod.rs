//! What the host shows of itself: logs, metrics, traces, probes and its status.

pub mod logging;
pub mod metrics;
mod page;
pub mod report;
pub mod server;
pub mod status;
pub mod traces;
