//! Bulkhead runs Kubernetes controllers as sandboxed WebAssembly components.
//!
//! Data goes one way: watch → cache ([`cluster`]) → trigger → queue ([`controller`]) → [`sandbox`] → [`capability`] →
//! client. [`plugin`] puts these together for each file in the folder, and [`cli`] for the process.

pub mod capability;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod dev;
pub mod observe;
pub mod oci;
mod pages;
pub mod plugin;
pub mod sandbox;
pub mod scaffold;
pub mod scenario;
