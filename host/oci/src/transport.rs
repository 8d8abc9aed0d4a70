//! HTTP as we allow it: who is trusted, what may go unencrypted, where credentials may follow, and how long we wait.

use std::{collections::HashMap, fs, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use bulkhead_net::{self as net, Certificates, Client, Connector, Endpoint, Guard, Proxies, Tls, TlsOptions, Trust};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use parking_lot::Mutex;
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout_at},
};
use url::{Position, Url};

use crate::{Error, ErrorKind, Options, Result, error::excerpt, manifest::MANIFEST_TYPES};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server has this long to answer, and again for every `STRIDE` bytes of a body. So a trickle counts as a stall.
const PATIENCE: Duration = Duration::from_secs(20);
const STRIDE: u64 = 128 << 10;
const MAX_REDIRECTS: usize = 10;
const MAX_CLIENTS: usize = 64;
const IDLE_CONNECTIONS: usize = 4;

#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    /// With its media type.
    pub body: Option<(&'static str, Bytes)>,
}

pub(crate) struct Response {
    /// Where the redirects ended.
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
}

pub(crate) struct Transport {
    trust: Trust,
    /// Made when it is first needed, since the system's CAs take time and memory.
    tls: OnceCell<Tls>,
    proxies: Proxies,
    plain_http: Vec<String>,
    /// It opens the registries that the flags name.
    guard: Guard,
    clients: Mutex<HashMap<Guard, Arc<Client>>>,
}

impl Transport {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let mut extra_cas = Certificates::default();
        for file in &options.ca_files {
            extra_cas.extend(read_cas(file).with_context(|| format!("cannot use --registry-ca {}", file.display()))?);
        }
        let mut guard = Guard::default();
        options.registries().flat_map(endpoints).for_each(|endpoint| guard.open(endpoint));
        Ok(Self {
            trust: Trust::SystemAnd(extra_cas),
            tls: OnceCell::new(),
            proxies: Proxies::from_env().or_all_proxy(),
            plain_http: options.plain_http.clone(),
            guard,
            clients: Mutex::default(),
        })
    }

    /// The guard for a registry that the admin chose, which may be anywhere.
    pub fn guard_for_admin(&self, registry: &str) -> Guard {
        let mut guard = self.guard.clone();
        endpoints(registry).for_each(|endpoint| guard.open(endpoint));
        guard
    }

    /// The guard for a registry that a plugin chose. Of those that its admin has `allowed`, only addresses count, since
    /// others decide what a name resolves to.
    pub fn guard_for_plugin(&self, registry: &str, allowed: &[String]) -> Guard {
        let mut guard = self.guard.clone();
        let own = endpoints(registry).filter(|it| it.is_loopback() && !self.proxies.contains(it));
        let allowed = allowed.iter().flat_map(|registry| endpoints(registry));
        let addresses = allowed.filter(|it| it.is_loopback() || it.address().is_some());
        own.chain(addresses).for_each(|endpoint| guard.open(endpoint));
        guard
    }

    /// Whether the registry at this `http` URL is to be spoken to that way.
    pub fn is_plain(&self, url: &Url) -> bool {
        is_loopback(url) || self.is_listed(url)
    }

    fn is_listed(&self, url: &Url) -> bool {
        let origin = |registry| Url::parse(&format!("http://{registry}")).map(|listed| listed.origin());
        self.plain_http.iter().any(|registry| origin(registry) == Ok(url.origin()))
    }

    /// Sends a request on behalf of the registry at `home`, and follows redirects. `authorization` goes only to the
    /// origin that it is paired with.
    pub async fn send(
        &self,
        guard: &Guard,
        home: &Url,
        request: &Request,
        authorization: Option<(&Url, &HeaderValue)>,
    ) -> Result<Response> {
        let client = self.client(guard).await?;
        let length = request.body.as_ref().map_or(0, |(_, body)| body.len() as u64);
        let patience = PATIENCE * (1 + length / STRIDE) as u32;
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            endpoint(&url).and_then(|it| guard.check(&it)).map_err(|cause| network_error(&url, cause))?;
            self.check_encryption(home, &url)?;
            let authorization = authorization.filter(|(owner, _)| owner.origin() == url.origin());
            let attempt = to_http(request, &url, authorization.map(|(_, value)| value))?;
            let (head, body) = timeout_at(Instant::now() + patience, client.send(attempt))
                .await
                .map_err(|_| Error::unavailable(format!("{} did not answer within {patience:?}", host(&url))))?
                .map_err(|cause| network_error(&url, cause))?
                .into_parts();
            let response = Response { url, status: head.status, headers: head.headers, body };
            if !response.status.is_redirection() {
                return Ok(response);
            }
            url = location(&response)?;
        }
        Err(Error::unavailable(format!("{} redirects more than {MAX_REDIRECTS} times", host(home))))
    }

    /// A registry cannot talk us out of TLS: only the operator can.
    fn check_encryption(&self, home: &Url, url: &Url) -> Result<()> {
        let is_near = home.scheme() == "http" && (url.host() == home.host() || is_loopback(home) && is_loopback(url));
        if url.scheme() == "https" || url.scheme() == "http" && (is_near || self.is_listed(url)) {
            return Ok(());
        }
        let home = host(home);
        let other = excerpt(host(url));
        let message = format!("{home} sends us to {other} without TLS; allow that with --registry-plain-http {other}");
        Err(Error::new(ErrorKind::Denied, message))
    }

    async fn client(&self, guard: &Guard) -> Result<Arc<Client>> {
        let set_up = || async {
            let options = TlsOptions { trust: self.trust.clone(), ..TlsOptions::default() };
            tokio::task::spawn_blocking(move || Tls::new(&options)).await?
        };
        let tls = self.tls.get_or_try_init(set_up).await.map_err(|cause| Error::unavailable(cause.to_string()))?;
        let mut clients = self.clients.lock();
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let client = clients.entry(guard.clone()).or_insert_with(|| {
            let connector = Connector::new(tls.clone(), self.proxies.clone()).guarded(guard.clone());
            Arc::new(Client::with_idle_limit(connector.timeout(CONNECT_TIMEOUT), IDLE_CONNECTIONS))
        });
        Ok(client.clone())
    }
}

fn read_cas(file: &Path) -> anyhow::Result<Certificates> {
    Certificates::from_pem(&fs::read(file)?)
}

fn to_http(request: &Request, url: &Url, authorization: Option<&HeaderValue>) -> Result<http::Request<Bytes>> {
    let without_login = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
    let mut builder = http::Request::builder()
        .method(request.method.clone())
        .uri(without_login)
        .header(header::USER_AGENT, concat!("bulkhead/", env!("CARGO_PKG_VERSION")))
        .header(header::ACCEPT, format!("{}, */*;q=0.1", MANIFEST_TYPES.join(", ")));
    if let Some(value) = authorization {
        builder = builder.header(header::AUTHORIZATION, value);
    }
    let mut content = Bytes::new();
    if let Some((media_type, body)) = &request.body {
        builder = builder.header(header::CONTENT_TYPE, *media_type).header(header::CONTENT_LENGTH, body.len());
        content = body.clone();
    }
    builder.body(content).map_err(|cause| Error::invalid(format!("bad URL at {}: {cause}", excerpt(host(url)))))
}

fn endpoint(url: &Url) -> Result<Endpoint, net::Error> {
    Endpoint::new(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

/// Whether allowing a plugin this registry opens an address that the guard would otherwise refuse.
pub fn opens_guarded_address(registry: &str) -> bool {
    endpoints(registry).any(|endpoint| Guard::is_guarded(&endpoint))
}

/// Where `host[:port]` is reached, with TLS and without.
fn endpoints(registry: &str) -> impl Iterator<Item = Endpoint> {
    let urls = ["https", "http"].into_iter().flat_map(move |scheme| Url::parse(&format!("{scheme}://{registry}")));
    urls.flat_map(|url| endpoint(&url))
}

fn is_loopback(url: &Url) -> bool {
    endpoint(url).is_ok_and(|endpoint| endpoint.is_loopback())
}

/// All that a message may say of a URL, whose path and query can be a signature.
pub(crate) fn host(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

pub(crate) fn location(response: &Response) -> Result<Url> {
    let location = response.headers.get(header::LOCATION).and_then(|location| location.to_str().ok());
    location.and_then(|location| response.url.join(location).ok()).ok_or_else(|| {
        Error::unavailable(format!("{} answered {} with no usable Location", host(&response.url), response.status))
    })
}

fn network_error(url: &Url, cause: net::Error) -> Error {
    let host = excerpt(host(url));
    let failed = format!("the connection to {host} failed: {}", excerpt(&cause));
    match cause.kind {
        net::ErrorKind::Refused => {
            let remedy = "an admin can name its address in allow.oci, or the server in --registry-plain-http";
            Error::new(ErrorKind::Denied, format!("{}; {remedy}", excerpt(cause)))
        }
        net::ErrorKind::Untrusted => Error::unavailable(format!("{failed}; name its CA with --registry-ca")),
        net::ErrorKind::Unreachable | net::ErrorKind::Broken => Error::unavailable(failed),
    }
}

/// A response's content, which must keep coming and stay within a size.
pub(crate) struct Body {
    response: Response,
    limit: u64,
    /// Its `Content-Length`, or 0.
    announced: u64,
    received: u64,
    deadline: Instant,
}

impl Body {
    pub fn new(response: Response, limit: u64) -> Self {
        let announced = response.body.size_hint().lower();
        Self { response, limit, announced, received: 0, deadline: Instant::now() + PATIENCE }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let frame = timeout_at(self.deadline, self.response.body.frame()).await;
        let url = &self.response.url;
        let frame = frame.map_err(|_| Error::unavailable(format!("the download from {} stalled", host(url))))?;
        let frame = frame.transpose().map_err(|cause| network_error(url, net::Error::broken(&cause)))?;
        // Only trailers are no data, and they come last.
        let chunk = frame.and_then(|frame| frame.into_data().ok());
        let received = self.received + chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if received.max(self.announced) > self.limit {
            return Err(Error::too_large(format_args!("what {} sends", host(url)), self.limit));
        }
        if received / STRIDE > self.received / STRIDE {
            self.deadline = Instant::now() + PATIENCE;
        }
        self.received = received;
        Ok(chunk)
    }

    /// Does not count time that we took ourselves against the server.
    pub fn excuse(&mut self, time: Duration) {
        self.deadline += time;
    }

    pub async fn collect(mut self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }
}
