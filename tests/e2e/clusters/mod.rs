//! Plugins that work in other clusters.

mod access;
mod debugging;
pub mod fleet;
mod isolation;
mod outages;
mod replicator;
mod secrets;
mod two_servers;
