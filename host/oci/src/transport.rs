//! HTTP as we allow it: who is trusted, what may go unencrypted, where credentials may follow, and how long we wait.

use std::{error::Error as _, fs, iter, net::IpAddr, path::Path, time::Duration};

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{HeaderValue, Method, header};
use reqwest::{Certificate, Client, Response, Url, redirect};
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout_at},
};

use crate::{Error, ErrorKind, Options, Result, error::excerpt, manifest::MANIFEST_TYPES};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server has this long to answer, and again for every `STRIDE` bytes of a body. So a trickle counts as a stall.
const PATIENCE: Duration = Duration::from_secs(20);
const STRIDE: u64 = 128 << 10;
const MAX_REDIRECTS: usize = 10;

#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    /// With its media type.
    pub body: Option<(&'static str, Bytes)>,
}

pub(crate) struct Transport {
    extra_cas: Vec<Certificate>,
    plain_http: Vec<String>,
    proxied: OnceCell<Client>,
    direct: OnceCell<Client>,
}

impl Transport {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let mut extra_cas = Vec::new();
        for file in &options.ca_files {
            extra_cas.extend(read_cas(file).with_context(|| format!("cannot use --registry-ca {}", file.display()))?);
        }
        Ok(Self {
            extra_cas,
            plain_http: options.plain_http.clone(),
            proxied: OnceCell::new(),
            direct: OnceCell::new(),
        })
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
        home: &Url,
        request: &Request,
        authorization: Option<(&Url, &HeaderValue)>,
    ) -> Result<Response> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            self.check_encryption(home, &url)?;
            let client = self.client(&url).await?;
            let mut attempt = client.request(request.method.clone(), url.clone());
            attempt = attempt.header(header::ACCEPT, format!("{}, */*;q=0.1", MANIFEST_TYPES.join(", ")));
            if let Some((_, value)) = authorization.filter(|(owner, _)| owner.origin() == url.origin()) {
                attempt = attempt.header(header::AUTHORIZATION, value);
            }
            let mut patience = PATIENCE;
            if let Some((media_type, body)) = &request.body {
                patience += PATIENCE * (body.len() as u64 / STRIDE) as u32;
                attempt = attempt.header(header::CONTENT_TYPE, *media_type).header(header::CONTENT_LENGTH, body.len());
                attempt = attempt.body(body.clone());
            }
            let response = timeout_at(Instant::now() + patience, attempt.send())
                .await
                .map_err(|_| Error::unavailable(format!("{} did not answer within {patience:?}", host(&url))))?
                .map_err(|cause| network_error(&url, cause))?;
            if !response.status().is_redirection() {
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

    async fn client(&self, url: &Url) -> Result<&Client> {
        let direct = is_loopback(url);
        let build = || async {
            let cas = self.extra_cas.clone();
            // This reads the system's CAs from disk.
            let built = tokio::task::spawn_blocking(move || build_client(direct, cas)).await;
            built.map_err(|_| Error::unavailable("cannot set up TLS"))?.map_err(|cause| network_error(url, cause))
        };
        if direct { &self.direct } else { &self.proxied }.get_or_try_init(build).await
    }
}

fn read_cas(file: &Path) -> anyhow::Result<Vec<Certificate>> {
    let cas = Certificate::from_pem_bundle(fs::read_to_string(file)?.trim_start_matches('\u{feff}').as_bytes())?;
    ensure!(!cas.is_empty(), "it holds no PEM certificate");
    builder().tls_certs_only(cas.clone()).build()?;
    Ok(cas)
}

fn install_tls_provider() {
    // This fails only if the process has a provider already.
    #[allow(deprecated, reason = "ring is the provider that the whole host is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn builder() -> reqwest::ClientBuilder {
    install_tls_provider();
    Client::builder()
        .user_agent(concat!("bulkhead/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(4)
}

fn build_client(direct: bool, cas: Vec<Certificate>) -> reqwest::Result<Client> {
    let builder = || if direct { builder().no_proxy() } else { builder() };
    builder().tls_certs_merge(cas.clone()).build().or_else(|_| {
        tracing::warn!("the system has no CA certificates; name a registry's with --registry-ca");
        builder().tls_certs_only(cas).build()
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

/// All that a message may say of a URL, whose path and query can be a signature.
pub(crate) fn host(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

pub(crate) fn location(response: &Response) -> Result<Url> {
    let location = response.headers().get(header::LOCATION).and_then(|location| location.to_str().ok());
    location.and_then(|location| response.url().join(location).ok()).ok_or_else(|| {
        Error::unavailable(format!("{} answered {} with no usable Location", host(response.url()), response.status()))
    })
}

fn network_error(url: &Url, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let cause = iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error);
    Error::unavailable(format!("the connection to {} failed: {}", host(url), excerpt(cause)))
}

/// A response's content, which must keep coming and stay within a size.
pub(crate) struct Body {
    response: Response,
    limit: u64,
    received: u64,
    deadline: Instant,
}

impl Body {
    pub fn new(response: Response, limit: u64) -> Self {
        Self { response, limit, received: 0, deadline: Instant::now() + PATIENCE }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = timeout_at(self.deadline, self.response.chunk()).await;
        let url = self.response.url();
        let chunk = chunk
            .map_err(|_| Error::unavailable(format!("the download from {} stalled", host(url))))?
            .map_err(|cause| network_error(url, cause))?;
        let received = self.received + chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        if received.max(self.response.content_length().unwrap_or(0)) > self.limit {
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
