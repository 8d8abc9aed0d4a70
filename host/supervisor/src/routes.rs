//! The HTTP routes. Probes and metrics are open to all, and the status is not.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router};
use prometheus::proto::MetricFamily;
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use crate::access::{Denial, StatusAccess};
use bulkhead_runtime::cluster::Client;
use bulkhead_telemetry::page;
use bulkhead_telemetry::status::Status;

/// What the routes ask of the running host.
pub trait StatusProvider: Send + Sync {
    /// Why it is not ready; nothing, if it is.
    fn unready(&self) -> Vec<String>;
    fn metrics(&self) -> Vec<MetricFamily>;
    fn status(&self) -> Status;
}

struct Server {
    host: Arc<dyn StatusProvider>,
    access: StatusAccess,
}

type Shared = State<Arc<Server>>;

/// Proof that the request's sender may read the status.
struct Reader;

impl FromRequestParts<Arc<Server>> for Reader {
    type Rejection = Denial;

    async fn from_request_parts(request: &mut Parts, server: &Arc<Server>) -> Result<Self, Denial> {
        let ConnectInfo(peer) = request.extensions.get::<ConnectInfo<SocketAddr>>().ok_or(Denial::Unknown)?;
        server.access.check(peer.ip(), &request.headers).await.map(|()| Self)
    }
}

/// `client` reviews the tokens of those who ask for the status from another machine or pod.
pub async fn serve(listener: TcpListener, host: Arc<dyn StatusProvider>, client: Client) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/status", get(async |_: Reader, State(server): Shared| Json(server.host.status())))
        .route("/", get(status_page))
        .with_state(Arc::new(Server { host, access: StatusAccess::new(client) }));
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
}

/// The reasons are a part of the status.
async fn ready(reader: Result<Reader, Denial>, State(server): Shared) -> impl IntoResponse {
    match (&server.host.unready()[..], reader) {
        ([], _) => (StatusCode::OK, "ok\n".into()),
        (reasons, Ok(Reader)) => (StatusCode::SERVICE_UNAVAILABLE, reasons.join("\n") + "\n"),
        (_, Err(_)) => (StatusCode::SERVICE_UNAVAILABLE, "not ready: `bulkhead status` says why\n".into()),
    }
}

async fn status_page(_: Reader, State(server): Shared) -> impl IntoResponse {
    ([(header::CONTENT_SECURITY_POLICY, page::POLICY)], Html(page::render(&server.host.status())))
}

async fn metrics(State(server): Shared) -> Result<impl IntoResponse, (StatusCode, String)> {
    let text = TextEncoder::new().encode_to_string(&server.host.metrics());
    Ok((
        [(header::CONTENT_TYPE, TEXT_FORMAT)],
        text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}
