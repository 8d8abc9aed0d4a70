//! Sends HTTP/1.1 requests over a pool of connections.

use std::error::Error as _;

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::{Connector, Error, Proxies};

/// It follows no redirect, repeats nothing that was sent, and leaves the deadline to the caller.
///
/// A connection lives on the runtime whose request opened it. Only this client uses it, so it never serves another
/// identity or guard.
pub struct Client {
    pool: legacy::Client<Connector, Full<Bytes>>,
    proxies: Proxies,
}

impl Client {
    pub fn new(connector: Connector) -> Self {
        Self::with_idle_limit(connector, usize::MAX)
    }

    /// Keeps at most this many idle connections to each server.
    pub fn with_idle_limit(connector: Connector, connections: usize) -> Self {
        let proxies = connector.proxies.clone();
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_max_idle_per_host(connections);
        Self { pool: builder.build(connector), proxies }
    }

    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        if request.uri().scheme_str() == Some("http")
            && let Some(proxy) = self.proxies.select(request.uri())?
            && proxy.forwards(request.uri())
            && let Some(authorization) = proxy.authorization()
        {
            request.headers_mut().insert(PROXY_AUTHORIZATION, authorization);
        }
        self.pool.request(request.map(Full::new)).await.map_err(|error| {
            let from_connector = error.source().and_then(|source| source.downcast_ref::<Error>());
            from_connector.cloned().unwrap_or_else(|| Error::broken(&error))
        })
    }
}
