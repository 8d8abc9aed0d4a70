//! The controller runtime: everything between the API server and a reconcile, with no WebAssembly in it.
//!
//! [`cluster`] has the client, discovery, and the watches that fill the shared caches. [`controller`] turns changes in
//! those caches into keys, queues them, and hands them to a [`Reconciler`](controller::Reconciler).

pub mod cluster;
pub mod controller;
pub mod redact;
