//! Runs the real program. The tests in `kustomize` need `kustomize` on `PATH`.

mod files;
mod flags;
mod harness;
mod input;
mod kustomize;
mod namespaces;
mod protection;
mod webhooks;
mod workloads;
