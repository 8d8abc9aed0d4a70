//! What the host shows of itself: logs, metrics and probes.

pub mod logging;
pub mod metrics;
pub mod server;
