//! The HTTP routes for probes, metrics and the status.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router};
use prometheus::proto::MetricFamily;
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use bulkhead_telemetry::page;
use bulkhead_telemetry::status::Status;

/// What the routes ask of the running host.
pub trait StatusProvider: Send + Sync {
    /// Why it is not ready; nothing, if it is.
    fn unready(&self) -> Vec<String>;
    fn metrics(&self) -> Vec<MetricFamily>;
    fn status(&self) -> Status;
}

type Host = State<Arc<dyn StatusProvider>>;

pub async fn serve(listener: TcpListener, host: Arc<dyn StatusProvider>) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/status", get(async |State(host): Host| Json(host.status())))
        .route("/", get(status_page));
    axum::serve(listener, routes.with_state(host)).await
}

async fn ready(State(host): Host) -> impl IntoResponse {
    match &host.unready()[..] {
        [] => (StatusCode::OK, "ok\n".into()),
        reasons => (StatusCode::SERVICE_UNAVAILABLE, reasons.join("\n") + "\n"),
    }
}

async fn status_page(State(host): Host) -> impl IntoResponse {
    ([(header::CONTENT_SECURITY_POLICY, page::POLICY)], Html(page::render(&host.status())))
}

async fn metrics(State(host): Host) -> Result<impl IntoResponse, (StatusCode, String)> {
    let text = TextEncoder::new().encode_to_string(&host.metrics());
    Ok((
        [(header::CONTENT_TYPE, TEXT_FORMAT)],
        text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}
