//! Makes one connection: past the guard, through the proxy, and then with TLS.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use tokio::sync::Semaphore;
use tower::{Service, ServiceExt, service_fn};

use crate::error::root_cause;
use crate::proxy::{Protocol, Proxy};
use crate::stream::Stream;
use crate::{Endpoint, Error, Guard, Proxies, Tls};

const KEEPALIVE: Duration = Duration::from_secs(30);
const MOST_LOOKUPS: usize = 16;

#[derive(Clone)]
pub struct Connector {
    tls: Tls,
    pub(crate) proxies: Proxies,
    guard: Option<Guard>,
    proxy_guard: Option<Guard>,
    timeout: Duration,
    lookups: Arc<Semaphore>,
}

impl Connector {
    /// It goes to any address, and so is only for URLs that the admin gave.
    pub fn new(tls: Tls, proxies: Proxies) -> Self {
        let lookups = Arc::new(Semaphore::new(MOST_LOOKUPS));
        Self { tls, proxies, guard: None, proxy_guard: None, lookups, timeout: Duration::from_secs(30) }
    }

    /// For URLs that a plugin or a server can choose. Proxies are the admin's, so the guard does not judge them.
    #[must_use]
    pub fn guarded(self, guard: Guard) -> Self {
        Self { guard: Some(guard), ..self }
    }

    /// For a proxy that is not the admin's either.
    #[must_use]
    pub fn with_guarded_proxy(self) -> Self {
        Self { proxy_guard: self.guard.clone(), ..self }
    }

    /// The time from the name lookup to the end of the TLS handshake. The default is 30 s.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    async fn connect(&self, uri: Uri) -> Result<Stream, Error> {
        let endpoint = Endpoint::of(&uri)?;
        self.guard.iter().try_for_each(|guard| guard.check(&endpoint))?;
        let stream = match self.proxies.select(&uri)? {
            None => self.dial(&endpoint, self.guard.as_ref()).await?,
            Some(proxy) => self
                .through(&proxy, &uri)
                .await
                .map_err(|error| Error::unreachable(format_args!("the proxy at {}: {error}", proxy.endpoint)))?,
        };
        if uri.scheme_str() == Some("http") {
            return Ok(stream);
        }
        let name = self.tls.options.server_name.clone().unwrap_or_else(|| endpoint.bare_host());
        self.tls.handshake(&name, stream).await
    }

    async fn dial(&self, endpoint: &Endpoint, guard: Option<&Guard>) -> Result<Stream, Error> {
        let mut addresses = self.look_up(endpoint).await?;
        if let Some(guard) = guard {
            addresses = guard.select(endpoint, addresses)?;
        }
        // hyper-util races IPv6 against IPv4. It is given these addresses, so a second lookup cannot bring others.
        let resolver = service_fn(move |_: Name| ready(Ok::<_, Infallible>(addresses.clone().into_iter())));
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        // It divides this among the addresses, so one that stays silent leaves time for the next.
        tcp.set_connect_timeout(Some(self.timeout));
        let uri = Uri::try_from(format!("http://{endpoint}")).map_err(Error::unreachable)?;
        let connecting: BoxFuture<'_, _> = Box::pin(tcp.oneshot(uri));
        connecting.await.map(Stream::new).map_err(|error| Error::unreachable(root_cause(&error)))
    }

    /// A lookup holds a thread and cannot be cancelled, so it counts until it ends, whether or not anyone still waits.
    async fn look_up(&self, endpoint: &Endpoint) -> Result<Vec<SocketAddr>, Error> {
        if let Some(address) = endpoint.address() {
            return Ok(vec![SocketAddr::new(address, endpoint.port())]);
        }
        let permit = self.lookups.clone().acquire_owned().await.map_err(Error::unreachable)?;
        let target = (endpoint.bare_host(), endpoint.port());
        let lookup = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            target.to_socket_addrs().map(Vec::from_iter)
        });
        lookup.await.map_err(Error::unreachable)?.map_err(Error::unreachable)
    }

    async fn through(&self, proxy: &Proxy, uri: &Uri) -> Result<Stream, Error> {
        let mut stream = self.dial(&proxy.endpoint, self.proxy_guard.as_ref()).await?;
        if proxy.protocol == Protocol::Https {
            stream = self.tls.handshake(&proxy.endpoint.bare_host(), stream).await?;
        }
        if proxy.forwards(uri) {
            return Ok(stream.forwarded());
        }
        let dialled = Dialled(Some(stream));
        if proxy.protocol == Protocol::Socks5 {
            let mut socks = SocksV5::new(Uri::default(), dialled);
            if let Some((user, password)) = proxy.login.clone() {
                socks = socks.with_auth(user, password);
            }
            return socks.call(uri.clone()).await.map_err(Error::unreachable);
        }
        let mut tunnel = Tunnel::new(Uri::default(), dialled);
        if let Some(authorization) = proxy.authorization() {
            tunnel = tunnel.with_auth(authorization);
        }
        tunnel.call(uri.clone()).await.map_err(Error::unreachable)
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Stream, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move {
            let timeout = connector.timeout;
            let outcome = tokio::time::timeout(timeout, connector.connect(uri)).await;
            outcome.map_err(|_| Error::unreachable(format_args!("no connection was made within {timeout:?}")))?
        })
    }
}

/// Hands hyper-util's tunnels, which want to dial the proxy themselves, the connection that is already made.
struct Dialled(Option<Stream>);

impl Service<Uri> for Dialled {
    type Response = Stream;
    type Error = Error;
    type Future = Ready<Result<Stream, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().ok_or_else(|| Error::unreachable("the connection is already in use")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ErrorKind, TlsOptions, Trust};

    #[tokio::test]
    async fn the_guard_judges_what_a_name_resolves_to() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new("localhost", listener.local_addr().unwrap().port()).unwrap();
        let tls = Tls::new(&TlsOptions { trust: Trust::Anyone, ..TlsOptions::default() }).unwrap();
        let connector = Connector::new(tls, Proxies::default());
        assert!(connector.dial(&endpoint, None).await.is_ok());
        assert_eq!(connector.dial(&endpoint, Some(&Guard::default())).await.err().unwrap().kind, ErrorKind::Refused);
    }
}
