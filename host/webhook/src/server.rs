//! The HTTPS server. A connection stays on one thread, which also runs its reviews, so none has to wake another.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use http::{Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_openssl::SslStream;
use hyper_util::rt::{TokioIo, TokioTimer};
use openssl::ssl::Ssl;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::review::{self, Reply};
use crate::shared::Shared;

const MOST_THREADS: usize = 4;
/// The API server opens one for each review that it has under way.
const MOST_CONNECTIONS: usize = 2048;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server keeps an idle connection, so that it never sends on one that is just being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Server {
    shared: Arc<Shared>,
    closing: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    pub fn start(listener: TcpListener, shared: Arc<Shared>) -> Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let threads = (0..threads).map(|_| start_thread()).collect::<Result<_>>()?;
        let server = Self { shared, closing: CancellationToken::new(), connections: TaskTracker::new() };
        tokio::spawn(server.closing.clone().run_until_cancelled_owned(server.clone().accept(listener, threads)));
        Ok(server)
    }

    /// Takes no further connection, and completes when the reviews under way have been answered.
    pub async fn close(&self) {
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    async fn accept(self, listener: TcpListener, threads: Vec<Handle>) {
        let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        for thread in threads.iter().cycle() {
            let place = room.clone().acquire_owned().await;
            let Ok(stream) = listener.accept().await.and_then(|(stream, _)| stream.into_std()) else {
                // There may be no file descriptor left.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let server = self.clone();
            let connection = async move {
                if let Err(error) = server.serve(stream).await {
                    tracing::debug!(error = format!("{error:#}"), "a connection to the webhooks failed");
                }
                drop(place);
            };
            self.connections.spawn_on(connection, thread);
        }
    }

    async fn serve(&self, stream: std::net::TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let certificate = self.shared.certificate.borrow().clone().context("there is no certificate yet")?;
        let stream = TokioIo::new(TcpStream::from_std(stream)?);
        let mut stream = SslStream::new(Ssl::new(certificate.acceptor.context())?, stream)?;
        timeout(HANDSHAKE_TIMEOUT, Pin::new(&mut stream).accept()).await??;

        let service = service_fn(|request| async {
            let reply = review::answer(&self.shared.routes, request).await;
            Ok::<_, Infallible>(self.response(reply))
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).auto_date_header(false);
        let mut connection = pin!(http.serve_connection(stream, service));
        tokio::select! {
            biased;
            ended = connection.as_mut() => return Ok(ended?),
            () = self.closing.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        Ok(connection.await?)
    }

    fn response(&self, reply: Reply) -> Response<Full<Bytes>> {
        let (status, content_type, body) = match reply {
            Reply::Review(body) => (StatusCode::OK, "application/json", body),
            Reply::Error(status, message) => (status, "text/plain; charset=utf-8", message.into()),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        // A Service routes only new connections, so the API server has to be made to open one.
        if self.shared.draining.is_cancelled() || !self.shared.view.borrow().held.is_empty() {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}

/// No reconcile runs there, so no review waits for one.
fn start_thread() -> Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("webhooks".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
