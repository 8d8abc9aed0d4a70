//! Sends requests to the API server, always with a deadline. Only one that it refused with a 401 is sent again.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_net as net;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::caller::{Caller, HOST_AGENT};
use super::connection::{Connection, Login};
use super::monitor::{Availability, Monitor};
use super::warnings::{self, HostWarnings};
use super::{Error, ErrorKind, Kind, Request};
use bulkhead_telemetry::metrics::METRICS;

/// The server's message may quote the whole of an object that it refuses.
const LONGEST_FAILURE: usize = 8 << 20;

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

/// A successful response.
pub struct Reply {
    pub code: u16,
    pub body: String,
}

pub(super) type Body = BoxBody<Bytes, io::Error>;

type Handler = dyn Fn(http::Request<Bytes>) -> BoxFuture<'static, Response<Body>> + Send + Sync;

#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    transport: Transport,
    /// Only another cluster has one.
    monitor: Option<Arc<Monitor>>,
    warnings: Arc<HostWarnings>,
    runtime: Handle,
    request_timeout: Duration,
    watch_timeout: Duration,
}

enum Transport {
    Server(Connection),
    Handler(Arc<Handler>),
}

impl Client {
    /// Gets the credentials, and sends nothing yet. Its connections live on the current runtime, whichever one a
    /// request comes from.
    pub async fn new(options: &ConnectOptions) -> anyhow::Result<Self> {
        let connection = Connection::new(options.kubeconfig.as_deref(), options.context.as_deref()).await?;
        Ok(Self::over(Transport::Server(connection), options))
    }

    /// A client whose requests go to `handler` and not to a server, for tests on a paused clock.
    pub fn with_handler(
        handler: impl Fn(http::Request<Bytes>) -> BoxFuture<'static, Response<BoxBody<Bytes, io::Error>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self::over(Transport::Handler(Arc::new(handler)), &ConnectOptions::default())
    }

    fn over(transport: Transport, options: &ConnectOptions) -> Self {
        Self(Arc::new(Inner {
            transport,
            monitor: None,
            warnings: Arc::default(),
            runtime: Handle::current(),
            request_timeout: options.request_timeout,
            watch_timeout: options.watch_timeout,
        }))
    }

    /// A client with the same credentials whose connections live on another runtime, which spares the requests from
    /// there the way to this one and back.
    #[must_use]
    pub fn near(&self, runtime: &Handle) -> Self {
        let transport = match &self.0.transport {
            Transport::Server(connection) => Transport::Server(connection.with_own_pool()),
            Transport::Handler(handler) => Transport::Handler(handler.clone()),
        };
        let monitor = self.0.monitor.clone();
        let warnings = self.0.warnings.clone();
        Self(Arc::new(Inner { transport, monitor, warnings, runtime: runtime.clone(), ..*self.0 }))
    }

    /// Whether the kubeconfig has an `as` or its like, which is added to every request.
    pub fn impersonates(&self) -> bool {
        matches!(&self.0.transport, Transport::Server(connection) if connection.impersonates())
    }

    pub fn default_namespace(&self) -> &str {
        match &self.0.transport {
            Transport::Server(connection) => connection.namespace(),
            Transport::Handler(_) => "default",
        }
    }

    /// Logs the warnings that the host's watches of this kind get as the caller's too.
    pub fn share_warnings(&self, kind: &Kind, caller: &Caller) {
        self.0.warnings.share(kind, &caller.warnings);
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
    pub async fn send(&self, request: impl Into<Arc<Request>>) -> Result<Reply, Error> {
        let client = self.clone();
        let request = request.into();
        let lost = lost_kind(&request);
        let timeout = self.0.request_timeout;
        // Spawning copies a future several times.
        let exchange = Box::pin(async move { tokio::time::timeout(timeout, client.exchange(&request)).await });
        let task = self.0.runtime.spawn(exchange);
        match AbortOnDropHandle::new(task).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(Error::new(lost, format_args!("the API server did not answer within {timeout:?}"))),
            Err(_) => Err(Error::new(lost, "the host is shutting down")),
        }
    }

    async fn exchange(&self, request: &Request) -> Result<Reply, Error> {
        let whole = || async {
            let (code, body) = self.open_unattended(request).await?;
            Ok(Reply { code, body: read(body, request, request.longest_reply).await? })
        };
        match &self.0.monitor {
            Some(monitor) => Box::pin(monitor.attend(lost_kind(request), whole())).await,
            None => whole().await,
        }
    }

    /// Sends the request and returns a successful response's status and body. The deadline is the caller's.
    pub(super) async fn open(&self, request: &Request) -> Result<(u16, Body), Error> {
        let opening = Box::pin(self.open_unattended(request));
        match &self.0.monitor {
            Some(monitor) => monitor.attend(lost_kind(request), opening).await,
            None => opening.await,
        }
    }

    async fn open_unattended(&self, request: &Request) -> Result<(u16, Body), Error> {
        let (head, body) = self.respond(request).await?.into_parts();
        self.log_warnings(&head.headers, request);
        if head.status.is_success() {
            return Ok((head.status.as_u16(), body));
        }
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = read(body, request, request.longest_reply.min(LONGEST_FAILURE)).await.unwrap_or_default();
        Err(Error::from_status(Some(head.status.as_u16()), retry_after, &body, request.info))
    }

    /// Asks to switch protocols, and returns the response that agrees. The deadline is the caller's.
    pub async fn upgrade(&self, request: Request, headers: HeaderMap) -> Result<Response<()>, Error> {
        let request = Request { upgrade: Some(Arc::new(headers)), ..request };
        let (head, body) = self.respond(&request).await?.into_parts();
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(Response::from_parts(head, ()));
        }
        let body = read(body, &request, LONGEST_FAILURE).await.unwrap_or_default();
        Err(Error::from_status(Some(head.status.as_u16()), None, &body, request.info))
    }

    async fn respond(&self, request: &Request) -> Result<Response<Body>, Error> {
        match &self.0.transport {
            Transport::Server(connection) => self.send_logged_in(connection, request).await,
            Transport::Handler(handler) => Ok(handler(to_http(request)?).await),
        }
    }

    /// The server has done nothing with a request whose credentials it refuses, so that may go again with new ones.
    async fn send_logged_in(&self, connection: &Connection, request: &Request) -> Result<Response<Body>, Error> {
        // Less than the request's deadline, which would leave a write that was never sent in doubt.
        let patience = self.0.request_timeout / 2;
        let login = connection.credentials().current(patience).await.map_err(|cause| {
            Error::new(ErrorKind::Unavailable, format_args!("the host's credentials cannot be renewed: {cause}"))
        })?;
        let response = attempt(connection, &login, request).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match Box::pin(connection.credentials().replace(&login, patience)).await {
            Ok(Some(renewed)) => Box::pin(attempt(connection, &renewed, request)).await,
            Ok(None) => Ok(response),
            Err(cause) => {
                let message =
                    format!("the API server refuses the host's credentials, which cannot be renewed: {cause}");
                Err(Error { code: 401, reason: "Unauthorized".into(), ..Error::new(ErrorKind::Forbidden, message) })
            }
        }
    }

    fn log_warnings(&self, headers: &HeaderMap, request: &Request) {
        let may_quote_secret = request.info.secret && request.info.writes;
        for text in headers.get_all(WARNING).iter().flat_map(warnings::texts) {
            let text = if may_quote_secret { "of a Secret, in words that may quote its data" } else { &text };
            match &request.caller {
                Some(caller) => caller.warnings.warn(text),
                None => self.0.warnings.warn(request.listed.as_ref(), text),
            }
        }
    }
}

/// For other clusters. The host's own counts as always available.
impl Client {
    /// A client of another cluster, with this one's runtime and timeouts.
    pub(super) fn remote(&self, connection: Connection, monitor: Arc<Monitor>) -> Self {
        Self(Arc::new(Inner {
            transport: Transport::Server(connection),
            monitor: Some(monitor),
            warnings: Arc::default(),
            runtime: self.0.runtime.clone(),
            ..*self.0
        }))
    }

    pub(super) fn connection(&self) -> Option<&Connection> {
        if let Transport::Server(connection) = &self.0.transport { Some(connection) } else { None }
    }

    /// The `host[:port]` of another cluster, for the log.
    pub fn remote_address(&self) -> Option<&str> {
        self.connection().filter(|connection| connection.is_remote()).map(Connection::address)
    }

    /// Whether an API server is there and takes the credentials. It answers this path however busy it is.
    pub(super) async fn probe(&self) -> Result<(), Error> {
        let request = Request::get("/livez".into()).longest_reply(64 << 10);
        let error = match self.open_unattended(&request).await {
            // Only a connection whose reply was read can be used again.
            Ok((_, body)) => return read(body, &request, request.longest_reply).await.map(drop).or(Ok(())),
            Err(error) => error,
        };
        match error.code {
            403 | 429 => Ok(()),
            0 => Err(Error::new(ErrorKind::Unavailable, error)),
            401 => {
                Err(Error { code: 401, ..Error::new(ErrorKind::Forbidden, "it refuses the kubeconfig's credentials") })
            }
            code => Err(Error::new(ErrorKind::Unavailable, format_args!("it answers /livez with status {code}"))),
        }
    }

    /// Why no request can be sent now, if none can.
    pub(super) fn outage(&self) -> Option<Error> {
        self.0.monitor.as_ref()?.subscribe().borrow().outage()
    }

    /// Completes when requests have a chance.
    pub(crate) async fn available(&self) {
        if let Some(monitor) = &self.0.monitor {
            _ = monitor.subscribe().wait_for(|state| matches!(state, Availability::Up | Availability::Slow)).await;
        }
    }

    /// What to add to the wait after a failure, so that clusters that fail together are not all connected at once.
    pub(super) fn spread(&self) -> Duration {
        self.0.monitor.as_ref().map(|monitor| monitor.spread()).unwrap_or_default()
    }

    /// Completes when a watch that is opened after this call must end: its connection may be dead, or new credentials
    /// may not be allowed what it shows.
    pub(super) fn interruption(&self) -> BoxFuture<'_, ()> {
        let Some((monitor, connection)) = self.0.monitor.as_ref().zip(self.connection()) else {
            return Box::pin(std::future::pending());
        };
        let given_anew = connection.credentials().given_anew();
        Box::pin(async {
            tokio::select! {
                _ = monitor.outage() => {}
                () = given_anew => {}
            }
        })
    }
}

async fn attempt(connection: &Connection, login: &Login, request: &Request) -> Result<Response<Body>, Error> {
    let server = connection.address();
    let response = connection.send(login, to_http(request)?).await;
    let code = response.as_ref().map(Response::status).ok();
    let code_label = code.as_ref().map_or("<error>", StatusCode::as_str);
    // Other clusters come and go, and so have metrics that go with them.
    if !connection.is_remote() {
        METRICS.requests.with_label_values(&[code_label, request.verb.method().as_str(), server]).inc();
    }

    response.map_err(|cause| {
        let kind = if cause.kind == net::ErrorKind::Broken { lost_kind(request) } else { ErrorKind::Unavailable };
        let is_untrusted = cause.kind == net::ErrorKind::Untrusted;
        let advice = if is_untrusted { "; name its CA in the kubeconfig's certificate-authority" } else { "" };
        Error::new(kind, format_args!("no answer from the API server at {server}: {cause}{advice}"))
    })
}

/// What it means that a request, once sent, got no whole answer.
fn lost_kind(request: &Request) -> ErrorKind {
    if request.verb.writes() { ErrorKind::OutcomeUnknown } else { ErrorKind::Unavailable }
}

fn to_http(request: &Request) -> Result<http::Request<Bytes>, Error> {
    // As late as can be, since the process may have been stopped for any time since the request was made.
    if request.gate.as_ref().is_some_and(|gate| !gate.is_open()) {
        return Err(Error::new(ErrorKind::NotLeader, "this replica does not hold the plugin's Lease"));
    }
    let caller = request.caller.as_deref();
    let mut builder = http::Request::builder()
        .method(request.verb.method())
        .uri(&request.uri)
        .header(ACCEPT, HeaderValue::from_static(request.accept))
        .header(USER_AGENT, caller.map_or(HeaderValue::from_static(HOST_AGENT), |it| it.user_agent.clone()));
    if let Some(user) = caller.and_then(|caller| caller.impersonate.as_ref()) {
        builder = builder.header("impersonate-user", user);
    }
    for (name, value) in request.upgrade.as_deref().into_iter().flatten() {
        builder = builder.header(name, value);
    }
    if !request.body.is_empty() {
        builder = builder.header(CONTENT_TYPE, HeaderValue::from_static(request.content_type));
    }
    builder.body(request.body.clone()).map_err(Error::bad_request)
}

async fn read(body: Body, request: &Request, longest: usize) -> Result<String, Error> {
    let mut body = Limited::new(body, longest);
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| match error.is::<LengthLimitError>() {
            true => Error::new(ErrorKind::LimitExceeded, format_args!("the reply is over {longest} bytes")),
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
