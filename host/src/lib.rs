//! Bulkhead runs Kubernetes controllers as sandboxed WebAssembly components.

pub mod dev;
