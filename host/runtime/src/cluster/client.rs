//! Sends requests to the API server: once each, and always with a deadline.
//!
//! kube supplies the configuration, authentication and transport. Its retries are off, since they repeat writes.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Context as _;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue, RETRY_AFTER, USER_AGENT};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{Error, ErrorKind, Request};
use bulkhead_telemetry::metrics::METRICS;

const HOST_AGENT: &str = concat!("bulkhead/", env!("CARGO_PKG_VERSION"));

/// Which cluster to use, and how long to wait for it.
#[derive(Clone, Debug)]
pub struct ConnectOptions {
    /// If none, it is `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// How long a request may take, its body included.
    pub request_timeout: Duration,
    /// How long a watch lasts before it is renewed.
    pub watch_timeout: Duration,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            context: None,
            request_timeout: Duration::from_secs(60),
            watch_timeout: Duration::from_secs(90),
        }
    }
}

impl ConnectOptions {
    async fn config(&self) -> anyhow::Result<Config> {
        let in_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let in_env = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None if in_env || in_home || self.context.is_some() => Kubeconfig::read(),
            None => {
                let advice = "no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod";
                return Config::incluster().context(advice);
            }
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = async { Config::from_custom_kubeconfig(kubeconfig?, &options).await };
        // A parser's further lines quote the file, which holds credentials.
        let first_line = |error: kube::config::KubeconfigError| error.to_string().lines().next().map(str::to_owned);
        config
            .await
            .map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {}", first_line(error).unwrap_or_default()))
    }
}

/// Who a request is for, if not the host itself.
#[derive(Debug)]
pub struct Caller {
    user_agent: HeaderValue,
    impersonate: Option<HeaderValue>,
}

impl Caller {
    pub fn new(name: &str, impersonate: Option<&str>) -> anyhow::Result<Self> {
        let user_agent = format!("{HOST_AGENT} plugin/{name}").try_into()?;
        Ok(Self { user_agent, impersonate: impersonate.map(HeaderValue::try_from).transpose()? })
    }

    /// The user that the API server takes it for, if that is not the host's.
    pub fn user(&self) -> Option<&str> {
        self.impersonate.as_ref()?.to_str().ok()
    }
}

/// A successful response.
pub struct Reply {
    pub code: u16,
    pub body: String,
}

#[derive(Clone)]
pub struct Client(Arc<Connection>);

struct Connection {
    /// With the count of `refusals` when it was made.
    kube: Mutex<(kube::Client, u64)>,
    /// How often the server has refused a token from a file, to this client or to a like one.
    refusals: Arc<AtomicU64>,
    config: Config,
    server: String,
    runtime: Handle,
    request_timeout: Duration,
    watch_timeout: Duration,
}

impl Client {
    /// Sends nothing yet. Its connections live on the current runtime, whichever one a request comes from.
    pub async fn new(options: &ConnectOptions) -> anyhow::Result<Self> {
        let mut config = options.config().await?;
        config.default_retry = false;
        // Each request's own deadline covers that, with no timer for each write.
        config.write_timeout = None;
        Ok(Self::from_parts(connect(&config)?, config, options))
    }

    /// A client whose requests go to `handler` and not to a server, for tests on a paused clock.
    pub fn with_handler(
        handler: impl Fn(http::Request<Bytes>) -> BoxFuture<'static, http::Response<BoxBody<Bytes, io::Error>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        let handler = Arc::new(handler);
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let handler = handler.clone();
            async move {
                let (head, body) = request.into_parts();
                Ok::<_, kube::Error>(handler(http::Request::from_parts(head, body.collect_bytes().await?)).await)
            }
        });
        let config = Config::new(http::Uri::from_static("http://handler.invalid"));
        Self::from_parts(kube::Client::new(service, "default"), config, &ConnectOptions::default())
    }

    fn from_parts(kube: kube::Client, config: Config, options: &ConnectOptions) -> Self {
        Self(Arc::new(Connection {
            kube: Mutex::new((kube, 0)),
            refusals: Arc::default(),
            server: config.cluster_url.authority().map(ToString::to_string).unwrap_or_default(),
            config,
            runtime: Handle::current(),
            request_timeout: options.request_timeout,
            watch_timeout: options.watch_timeout,
        }))
    }

    /// The client for requests that come from another runtime, which spares them the way to this one and back.
    pub fn near(&self, runtime: &Handle) -> anyhow::Result<Self> {
        let Connection { config, refusals, server, .. } = &*self.0;
        // Each further client would run the command that gives the credentials, which can take seconds.
        if config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some() {
            return Ok(self.clone());
        }
        let _within = runtime.enter();
        Ok(Self(Arc::new(Connection {
            kube: Mutex::new((connect(config)?, 0)),
            refusals: refusals.clone(),
            server: server.clone(),
            config: config.clone(),
            runtime: runtime.clone(),
            ..*self.0
        })))
    }

    /// Whether the kubeconfig has an `as` or `as-groups`, which kube adds to every request.
    pub fn impersonates(&self) -> bool {
        let user = &self.0.config.auth_info;
        user.impersonate.is_some() || user.impersonate_groups.is_some()
    }

    pub fn default_namespace(&self) -> &str {
        &self.0.config.default_namespace
    }

    pub fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    pub fn watch_timeout(&self) -> Duration {
        self.0.watch_timeout
    }

    pub(super) fn request_timeout(&self) -> Duration {
        self.0.request_timeout
    }

    /// Sends the request and reads the whole reply. Dropping the future abandons it.
    pub async fn send(&self, request: Request) -> Result<Reply, Error> {
        let client = self.clone();
        let lost = lost_kind(&request);
        let exchange = async move {
            let (code, body) = client.open(&request).await?;
            Ok(Reply { code, body: read(body, &request).await? })
        };
        let timeout = self.0.request_timeout;
        let task = self.0.runtime.spawn(async move { tokio::time::timeout(timeout, exchange).await });
        match AbortOnDropHandle::new(task).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Error::new(lost, format_args!("the API server did not answer within {timeout:?}"))),
            Err(_) => Err(Error::new(lost, "the host is shutting down")),
        }
    }

    /// Sends the request and returns a successful response's status and body. The deadline is the caller's.
    pub(super) async fn open(&self, request: &Request) -> Result<(u16, Body), Error> {
        // As late as can be, since the process may have been stopped for any time since the request was made.
        if request.gate.as_ref().is_some_and(|gate| !gate.is_open()) {
            return Err(Error::new(ErrorKind::NotLeader, "this replica does not hold the plugin's Lease"));
        }
        let response = self.kube().send(to_http(request)?).await;
        let code = response.as_ref().map(http::Response::status).ok();
        let code_label = code.as_ref().map_or("<error>", http::StatusCode::as_str);
        METRICS.requests.with_label_values(&[code_label, request.verb.method().as_str(), &self.0.server]).inc();

        let (head, body) = response.map_err(|error| self.transport_error(&error, request))?.into_parts();
        if head.status.is_success() {
            return Ok((head.status.as_u16(), body));
        }
        if head.status == http::StatusCode::UNAUTHORIZED && self.0.config.auth_info.token_file.is_some() {
            self.0.refusals.fetch_add(1, Ordering::Relaxed);
        }
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = read(body, request).await.unwrap_or_default();
        Err(Error::from_status(Some(head.status.as_u16()), retry_after, &body, request.info))
    }

    /// Made anew after a refusal: kube reads a token file only once a minute, however often the token is refused.
    fn kube(&self) -> kube::Client {
        let mut kube = self.0.kube.lock();
        let refusals = self.0.refusals.load(Ordering::Relaxed);
        if kube.1 != refusals
            && let Ok(fresh) = connect(&self.0.config)
        {
            *kube = (fresh, refusals);
        }
        kube.0.clone()
    }

    fn transport_error(&self, error: &kube::Error, request: &Request) -> Error {
        let causes = || std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let unsent = matches!(error, kube::Error::Auth(_))
            || causes().any(|cause| cause.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect));
        let cause = match error {
            // An exec plugin's failure quotes its output, which may hold credentials.
            kube::Error::Auth(_) => "the kubeconfig's credentials cannot be obtained".into(),
            _ => causes().last().map(ToString::to_string).unwrap_or_default(),
        };
        let kind = if unsent { ErrorKind::Unavailable } else { lost_kind(request) };
        Error::new(kind, format_args!("no answer from the API server at {}: {cause}", self.0.server))
    }
}

fn connect(config: &Config) -> anyhow::Result<kube::Client> {
    config.clone().try_into().map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {error}"))
}

/// What it means that a request, once sent, got no whole answer.
fn lost_kind(request: &Request) -> ErrorKind {
    if request.verb.writes() { ErrorKind::OutcomeUnknown } else { ErrorKind::Unavailable }
}

fn to_http(request: &Request) -> Result<http::Request<Body>, Error> {
    let caller = request.caller.as_deref();
    let mut builder = http::Request::builder()
        .method(request.verb.method())
        .uri(&request.uri)
        .header(ACCEPT, HeaderValue::from_static(request.accept))
        .header(USER_AGENT, caller.map_or(HeaderValue::from_static(HOST_AGENT), |it| it.user_agent.clone()));
    if let Some(user) = caller.and_then(|caller| caller.impersonate.as_ref()) {
        builder = builder.header("impersonate-user", user);
    }
    if !request.body.is_empty() {
        builder = builder.header(CONTENT_TYPE, HeaderValue::from_static(request.content_type));
    }
    builder.body(request.body.clone().into()).map_err(Error::bad_request)
}

async fn read(body: Body, request: &Request) -> Result<String, Error> {
    let mut body = Limited::new(body, request.longest_reply);
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| match error.is::<LengthLimitError>() {
            true => {
                Error::new(ErrorKind::LimitExceeded, format_args!("the reply is over {} bytes", request.longest_reply))
            }
            false => Error::new(lost_kind(request), format_args!("the API server's reply broke off: {error}")),
        })?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        if let Some(buffer) = &request.buffer {
            // The objects that are cut from it take as much again.
            buffer.reach(2 * bytes.len()).await?;
        }
    }
    String::from_utf8(bytes).map_err(|_| Error { kind: lost_kind(request), ..Error::unreadable("a reply") })
}
