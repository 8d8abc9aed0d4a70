//! What the end-to-end tests stand on: a real control plane, the built host, a registry, and a proxy that misbehaves.
//!
//! A test has this shape:
//!
//! ```ignore
//! #[tokio::test]
//! async fn a_greeting_gets_a_config_map() -> Result<()> {
//!     let cluster = Cluster::shared().await;
//!     cluster.apply(&greeting_crd()).await?;
//!     let _host = Host::run(&cluster, "greeter", json!({})).await;
//!     cluster.apply(&cluster.named("example.com/v1", "Greeting", "hello")).await?;
//!     cluster.expect(&cluster.named("v1", "ConfigMap", "hello")).await;
//!     Ok(())
//! }
//! ```
//!
//! Setting up and waiting panic when they fail. Calls to the API server return a `Result`.

mod artifacts;
mod cluster;
mod command;
mod host;
mod pattern;
mod proxy;
mod raw;
mod registry;
mod wait;

pub use anyhow::{Context, Result, bail, ensure};
pub use artifacts::{bulkhead, component, in_repository, in_target, manifests_gen, optimised_profile};
pub use bulkhead_control_plane::proxy::{Answer, Fault, Injection};
pub use bulkhead_control_plane::{Admin, Options, Refusal, Request, Requests, Scratch, find_program, named};
pub use cluster::Cluster;
pub use command::{failure_of, output_of};
pub use host::{Host, Metrics};
pub use pattern::matches;
pub use proxy::{ExpectHits, Proxy};
pub use raw::{RawRequests, Reply};
pub use registry::{Image, Layer, Registry};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use wait::{eventually, within};

/// A client for plain HTTP on loopback.
pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().expect("an HTTP client")
}
