//! Outbound HTTP and the store, against servers on loopback.

mod credentials;
mod debugging;
mod hidden;
mod protocol;
mod secret_sync;
pub mod server;
mod setup;
mod store;
mod vault;
