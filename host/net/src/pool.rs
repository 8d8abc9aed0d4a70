//! One plugin's connections, for requests whose fate has to be known.
//!
//! hyper-util's pool, which [`Client`](crate::Client) uses, has no bound on sockets, goes on connecting for a request
//! that was dropped, and does not say whether a request that timed out had been sent.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use crate::stream::Stream;
use crate::{Connector, Error, Origin};

/// Less than the five seconds after which many servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);
/// Bounds a reply's headers too, of which hyper takes a hundred.
const READ_BUFFER: usize = 128 << 10;

pub struct Pool {
    /// One for each connection that is not in use, whether it is idle or does not exist.
    permits: Semaphore,
    /// The oldest first.
    idle: Arc<Mutex<VecDeque<Idle>>>,
    runtime: Handle,
}

struct Idle {
    socket: Socket,
    since: Instant,
    _closer: AbortOnDropHandle<()>,
}

/// No task runs it. So its CPU time is that of whoever uses it, and dropping it closes it at once.
struct Socket {
    origin: Origin,
    /// It has the TLS identity, so the socket serves no other.
    connector: Arc<Connector>,
    is_forwarded: bool,
    sender: http1::SendRequest<Full<Bytes>>,
    /// None once it has closed.
    driver: Option<http1::Connection<Stream, Full<Bytes>>>,
}

impl Pool {
    /// It has at most so many sockets, idle ones included. They are opened on `runtime`, and can be used on any.
    pub fn new(sockets: usize, runtime: Handle) -> Self {
        Self { permits: Semaphore::new(sockets), idle: Arc::default(), runtime }
    }

    /// An idle connection that this very connector made, or else a new one. It waits while all sockets are in use.
    pub async fn get(&self, origin: &Origin, connector: &Arc<Connector>) -> Result<Connection<'_>, Error> {
        let permit = self.permits.acquire().await.map_err(Error::unreachable)?;
        match self.take_idle(origin, connector) {
            Some(socket) => Ok(Connection { socket, is_reused: true, pool: self, _permit: permit }),
            None => self.open(origin, connector, permit).await,
        }
    }

    fn take_idle(&self, origin: &Origin, connector: &Arc<Connector>) -> Option<Socket> {
        let fits = |idle: &Idle| idle.socket.origin == *origin && Arc::ptr_eq(&idle.socket.connector, connector);
        let mut idle = self.idle.lock();
        while let Some(position) = idle.iter().rposition(fits) {
            let mut socket = idle.remove(position)?.socket;
            if socket.is_ready() {
                return Some(socket);
            }
        }
        None
    }

    async fn open<'a>(
        &'a self,
        origin: &Origin,
        connector: &Arc<Connector>,
        permit: SemaphorePermit<'a>,
    ) -> Result<Connection<'a>, Error> {
        self.make_room();
        let uri = Uri::try_from(origin.to_string()).map_err(Error::unreachable)?;
        let connecting = AbortOnDropHandle::new(self.runtime.spawn(Connector::clone(connector).oneshot(uri)));
        let stream = connecting.await.map_err(|_| Error::unreachable("the host is shutting down"))??;
        let is_forwarded = stream.is_forwarded();
        let handshake = http1::Builder::new().max_buf_size(READ_BUFFER).handshake(stream);
        let (sender, driver) = handshake.await.map_err(Error::unreachable)?;
        let socket =
            Socket { origin: origin.clone(), connector: connector.clone(), is_forwarded, sender, driver: Some(driver) };
        Ok(Connection { socket, is_reused: false, pool: self, _permit: permit })
    }

    fn make_room(&self) {
        let mut idle = self.idle.lock();
        let excess = idle.len().saturating_sub(self.permits.available_permits());
        idle.drain(..excess);
    }

    fn keep(&self, socket: Socket) {
        let since = Instant::now();
        let idle = Arc::downgrade(&self.idle);
        let closer = self.runtime.spawn(async move {
            tokio::time::sleep_until(since + IDLE_TIMEOUT).await;
            idle.upgrade().iter().for_each(|idle| idle.lock().retain(|other| other.since > since));
        });
        self.idle.lock().push_back(Idle { socket, since, _closer: AbortOnDropHandle::new(closer) });
    }
}

impl Socket {
    /// Reads and writes until `work` is done. If the socket fails or closes, hyper ends the work with an error.
    async fn drive<T>(driver: &mut Option<impl Future + Unpin>, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            if driver.as_mut().is_some_and(|driver| driver.poll_unpin(context).is_ready()) {
                *driver = None;
            }
            work.as_mut().poll(context)
        })
        .await
    }

    /// Whether it can take a request now. This also notices that the server has closed it.
    fn is_ready(&mut self) -> bool {
        matches!(Self::drive(&mut self.driver, self.sender.ready()).now_or_never(), Some(Ok(())))
    }

    /// Says which server the request is for, and to a proxy who asks.
    fn address(&self, request: &mut Request<Bytes>) -> Result<(), Error> {
        let host = HeaderValue::try_from(self.origin.authority()).map_err(Error::unreachable)?;
        request.headers_mut().insert(HOST, host);
        if self.is_forwarded {
            let uri = Uri::try_from(format!("{}{}", self.origin, request.uri())).map_err(Error::unreachable)?;
            let login = self.connector.proxies.select(&uri)?.and_then(|proxy| proxy.authorization());
            request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login)));
            *request.uri_mut() = uri;
        }
        Ok(())
    }
}

/// A socket in use. It is closed on drop, unless it is given back.
pub struct Connection<'a> {
    socket: Socket,
    is_reused: bool,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Connection<'_> {
    /// The server may close such a one just as a request is sent.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }

    /// Closes it, and opens another in its place.
    pub async fn reopen(self) -> Result<Self, Error> {
        let Self { socket: Socket { origin, connector, sender, driver, .. }, pool, _permit: permit, .. } = self;
        drop((sender, driver));
        pool.open(&origin, &connector, permit).await
    }

    /// The request's URI is only a path and a query. Unless the error is `Broken`, nothing was sent.
    pub async fn send(&mut self, mut request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        self.socket.address(&mut request)?;
        let sending = self.socket.sender.try_send_request(request.map(Full::new));
        Socket::drive(&mut self.socket.driver, sending).await.map_err(|mut failure| match failure.take_message() {
            Some(_) => Error::unreachable("the server closed the connection before the request was sent"),
            None => Error::broken(&failure.into_error()),
        })
    }

    /// The next part of a reply's body, or None at its end.
    pub async fn read(&mut self, body: &mut Incoming) -> Result<Option<Bytes>, Error> {
        let frame = Socket::drive(&mut self.socket.driver, body.frame()).await;
        let frame = frame.transpose().map_err(|error| Error::broken(&error))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Keeps it for a further request, once the reply has been read to its end.
    pub fn give_back(mut self) {
        if self.socket.is_ready() {
            self.pool.keep(self.socket);
        }
    }
}
