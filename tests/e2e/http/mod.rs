//! Outbound HTTP and the store, against servers on loopback.

mod credentials;
mod debugging;
mod protocol;
mod secret_sync;
mod server;
mod setup;
mod store;
mod vault;
