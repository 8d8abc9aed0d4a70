//! What the host does when the API server, the network or other writers get in its way.

mod caches;
mod discovery;
mod outages;
mod queue;
mod restarts;
pub mod stage;
mod watches;
pub mod workload;
mod writes;
