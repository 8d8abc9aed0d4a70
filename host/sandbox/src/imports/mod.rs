//! The contract's imports. Each only keeps an option on a handle or turns its arguments into a capability's call.

mod cluster;
mod clusters;
mod declare;
mod host;
mod http;
mod webhooks;
