//! Bulkhead runs Kubernetes controllers as sandboxed WebAssembly components.

pub mod dev;

pub mod oci;
