//! The way to one API server, as a kubeconfig describes it. Where kube and client-go differ, this follows client-go.
//!
//! `kubeconfig` finds the context. `credential` reads what the context says of its user, and `exec` and `oidc` ask
//! others for it. `credentials` decides when to do that again. `inline` reads another cluster's kubeconfig, which
//! may do none of that.

mod credential;
mod credentials;
mod exec;
mod inline;
mod kubeconfig;
mod logins;
mod oidc;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use bulkhead_net::{self as net, Connector, Endpoint, Guard, Proxies, Tls};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use parking_lot::Mutex;

use credentials::Credentials;
pub(super) use credentials::Login;
pub use inline::Kubeconfig;
use kubeconfig::Context;
use logins::Logins;

pub(super) struct Connection {
    server: Arc<Server>,
    logins: Logins,
    /// A connection keeps the certificates that it was opened with, so new ones get a new pool.
    pool: Mutex<Option<(Arc<Tls>, Arc<net::Client>)>>,
}

struct Server {
    /// With no slash at its end.
    url: String,
    address: String,
    /// Credentials do not cross a network in clear text.
    gets_credentials: bool,
    namespace: String,
    impersonation: HeaderMap,
    proxies: Proxies,
    /// Only the host's own cluster has none.
    guard: Option<Guard>,
    /// The proxy is not the admin's choice.
    guards_proxy: bool,
}

impl Server {
    fn new(context: &Context) -> Result<Self> {
        let url = context.url()?;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let address = format!("{}{port}", url.host().unwrap_or_default());
        let is_local = Endpoint::of(&url)?.is_loopback() && context.cluster.proxy_url.is_none();
        Ok(Self {
            url: format!("{}://{address}{}", url.scheme_str().unwrap_or_default(), url.path().trim_end_matches('/')),
            address,
            gets_credentials: url.scheme_str() == Some("https") || is_local,
            namespace: context.namespace.clone(),
            impersonation: context.impersonation()?,
            proxies: context.proxies(),
            guard: None,
            guards_proxy: false,
        })
    }
}

impl Connection {
    /// With no `kubeconfig`, it takes `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub async fn new(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        match Context::find(kubeconfig, context).context("cannot use the kubeconfig")? {
            Some(context) => Self::of(context).await.context("cannot use the kubeconfig"),
            None => Self::of(Context::of_pod()?).await.context("cannot use the pod's service account"),
        }
    }

    async fn of(context: Context) -> Result<Self> {
        let server = Arc::new(Server::new(&context)?);
        Ok(Self { server, logins: Logins::Renewed(Credentials::obtain(context).await?), pool: Mutex::default() })
    }

    /// To another cluster. `tls` is made from the kubeconfig's options.
    pub fn remote(kubeconfig: &Kubeconfig, tls: Arc<Tls>, guard: Guard) -> Result<Self> {
        let mut server = Server::new(&kubeconfig.context)?;
        server.guard = Some(guard);
        server.guards_proxy = kubeconfig.proxy.is_some();
        if kubeconfig.proxy.is_none() {
            server.proxies = Proxies::from_env();
        }
        let login = tokio::sync::watch::Sender::new(Login::given(kubeconfig.authorization.clone(), tls));
        Ok(Self { server: Arc::new(server), logins: Logins::Given(login), pool: Mutex::default() })
    }

    /// Gives another cluster's connection the credentials of a newer kubeconfig.
    pub fn log_in(&self, kubeconfig: &Kubeconfig, tls: Arc<Tls>) {
        if let Logins::Given(login) = &self.logins {
            login.send_replace(Login::given(kubeconfig.authorization.clone(), tls));
        }
    }

    pub fn is_remote(&self) -> bool {
        self.server.guard.is_some()
    }

    pub fn with_own_pool(&self) -> Self {
        Self { server: self.server.clone(), logins: self.logins.clone(), pool: Mutex::default() }
    }

    pub fn close_idle_connections(&self) {
        *self.pool.lock() = None;
    }

    /// The server's `host[:port]`.
    pub fn address(&self) -> &str {
        &self.server.address
    }

    pub fn namespace(&self) -> &str {
        &self.server.namespace
    }

    pub fn impersonates(&self) -> bool {
        !self.server.impersonation.is_empty()
    }

    pub fn credentials(&self) -> &Logins {
        &self.logins
    }

    /// The request's URI is a path with its query.
    pub async fn send(
        &self,
        login: &Login,
        mut request: Request<Bytes>,
    ) -> Result<Response<BoxBody<Bytes, io::Error>>, net::Error> {
        let path = request.uri().path_and_query().map_or("", |it| it.as_str());
        let uri = [self.server.url.as_str(), path].concat().try_into();
        *request.uri_mut() = uri.map_err(net::Error::unreachable)?;
        for (name, value) in &self.server.impersonation {
            request.headers_mut().append(name, value.clone());
        }
        if let Some(authorization) = login.authorization.as_ref().filter(|_| self.server.gets_credentials) {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        let response = self.client(&login.tls).send(request).await?;
        Ok(response.map(|body| body.map_err(io::Error::other).boxed()))
    }

    fn client(&self, tls: &Arc<Tls>) -> Arc<net::Client> {
        let mut pool = self.pool.lock();
        pool.take_if(|(opened_with, _)| !Arc::ptr_eq(opened_with, tls));
        pool.get_or_insert_with(|| (tls.clone(), Arc::new(net::Client::new(self.connector(tls))))).1.clone()
    }

    fn connector(&self, tls: &Tls) -> Connector {
        let connector = Connector::new(tls.clone(), self.server.proxies.clone());
        match self.server.guard.clone() {
            Some(guard) if self.server.guards_proxy => connector.guarded(guard).with_guarded_proxy(),
            Some(guard) => connector.guarded(guard),
            None => connector,
        }
    }
}
