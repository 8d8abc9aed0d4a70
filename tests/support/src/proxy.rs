//! The control plane's proxy, with what tests need to start one and to wait for it.
//!
//! ```ignore
//! let proxy = Proxy::start(&cluster).await;
//! host.through(&proxy).start().await;
//! let lost = proxy.inject_times(1, |request| request.is("create", "secrets"), Fault::DropReply);
//! lost.expect_hits(1).await;
//! ```

use std::net::SocketAddr;
use std::ops::Deref;

use anyhow::ensure;
use bulkhead_control_plane::proxy::{self, Injection};

use crate::{Cluster, Registry, eventually};

/// It runs on the test's own runtime, so a test that blocks its thread stalls it.
pub struct Proxy(proxy::Proxy);

impl Proxy {
    /// Starts a proxy in front of the API server.
    pub async fn start(cluster: &Cluster) -> Self {
        let upstream = cluster.plane().client_config().expect("the API server's address");
        Self(proxy::Proxy::start(upstream).await.expect("a proxy"))
    }

    /// Starts a proxy in front of a registry.
    pub async fn to_registry(registry: &Registry) -> Self {
        Self::to_plain_http(registry.address()).await
    }

    /// Starts a proxy in front of a server without TLS.
    pub async fn to_plain_http(address: SocketAddr) -> Self {
        let upstream = bulkhead_control_plane::plain_http(address).expect("the server's address");
        Self(proxy::Proxy::start(upstream).await.expect("a proxy"))
    }

    /// Waits until a resource is being watched. A host can be ready a moment before that.
    #[track_caller]
    pub fn expect_watch(&self, resource: &str) -> impl Future<Output = ()> {
        eventually("a watch is open", async move || {
            ensure!(self.open_watches().count("watch", resource) > 0, "none is for {resource}");
            Ok(())
        })
    }
}

impl Deref for Proxy {
    type Target = proxy::Proxy;

    fn deref(&self) -> &proxy::Proxy {
        &self.0
    }
}

/// Waiting for an [`Injection`].
pub trait ExpectHits {
    /// Waits until it has struck at least this many requests.
    fn expect_hits(&self, wanted: usize) -> impl Future<Output = ()>;
}

impl ExpectHits for Injection {
    #[track_caller]
    fn expect_hits(&self, wanted: usize) -> impl Future<Output = ()> {
        eventually("a fault strikes", async move || {
            ensure!(self.hits() >= wanted, "it struck {} of {wanted} requests", self.hits());
            Ok(())
        })
    }
}
