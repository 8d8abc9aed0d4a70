//! The HTTP routes. Probes and metrics are open to all, and the status is not.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, DefaultBodyLimit, FromRequestParts, Path, RawQuery, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use prometheus::proto::MetricFamily;
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

use crate::access::{Denial, StatusAccess};
pub use crate::explain::Explainer;
use crate::retry::{Rejection, Retries};
use bulkhead_runtime::cluster::Client;
use bulkhead_telemetry::explanation::{RetriedKey, Subject, query_value};
use bulkhead_telemetry::report::{self, Block};
use bulkhead_telemetry::status::Status;
use bulkhead_telemetry::{logging, page};

const LONGEST_BODY: usize = 64 << 10;

/// What the routes ask of the running host.
pub trait StatusProvider: Send + Sync {
    /// Why it is not ready; nothing, if it is.
    fn unready(&self) -> Vec<String>;
    fn metrics(&self) -> Vec<MetricFamily>;
    fn status(&self) -> Status;
    fn explainer(&self) -> Explainer<'_>;
}

struct Server {
    host: Arc<dyn StatusProvider>,
    access: StatusAccess,
    retries: Retries,
    /// One answer is put together at a time, which bounds the memory and the CPU time that readers take.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Server {
    /// An answer may go through every key, which takes too long for the thread that serves watches.
    async fn answer<R: IntoResponse>(
        &self,
        answer: impl FnOnce(&dyn StatusProvider) -> R + Send + 'static,
    ) -> Response {
        let turn = self.turn.clone().lock_owned().await;
        let host = self.host.clone();
        let answered = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            answer(&*host).into_response()
        });
        answered.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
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

/// What a request's query asks about.
struct Asked(Subject);

impl<S: Sync> FromRequestParts<S> for Asked {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let subject = Subject::from_query(request.uri.query().unwrap_or_default());
        subject
            .map(Self)
            .ok_or((StatusCode::BAD_REQUEST, "the query needs a name, as in ?kind=Secret&namespace=a&name=b\n"))
    }
}

/// `client` reviews the tokens of those who ask for the status from another machine or pod. Whoever may create events
/// in `namespace` may also have a key retried.
pub async fn serve(
    listener: TcpListener,
    host: Arc<dyn StatusProvider>,
    client: Client,
    namespace: String,
) -> std::io::Result<()> {
    let retries = Retries::new(client.clone(), namespace);
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/status", get(status))
        .route("/explain", get(explain))
        .route("/retry", post(open_retry))
        .route("/retry/{name}", post(retry))
        .route("/", get(status_page))
        .route("/find", get(find_page))
        .route("/object", get(object_page))
        .layer(DefaultBodyLimit::max(LONGEST_BODY))
        .with_state(Arc::new(Server { host, access: StatusAccess::new(client), retries, turn: Arc::default() }));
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

async fn status(_: Reader, State(server): Shared) -> Response {
    server.answer(|host| Json(host.status())).await
}

async fn explain(_: Reader, State(server): Shared, Asked(subject): Asked) -> Response {
    server.answer(|host| Json(host.explainer().explain(subject))).await
}

async fn open_retry(_: Reader, State(server): Shared, Json(keys): Json<Vec<RetriedKey>>) -> impl IntoResponse {
    server.retries.challenge(keys).map(Json)
}

/// Says for each key why it was not queued, if it was not.
async fn retry(_: Reader, State(server): Shared, Path(name): Path<String>) -> Result<Response, Rejection> {
    let keys = server.retries.redeem(&name).await?;
    let queue = move |host: &dyn StatusProvider| {
        let explainer = host.explainer();
        let queue = |key: &RetriedKey| {
            tracing::info!(event = name, "a retry of {} was asked for", logging::one_line(&key.to_string()));
            explainer.retry(key).err()
        };
        Json(keys.iter().map(queue).collect::<Vec<_>>())
    };
    Ok(server.answer(queue).await)
}

async fn status_page(_: Reader, State(server): Shared) -> Response {
    server.answer(|host| html(&report::status(&host.status()), "", Some("status"))).await
}

async fn find_page(_: Reader, State(server): Shared, RawQuery(query): RawQuery) -> Response {
    let text = query_value(&query.unwrap_or_default(), "q").unwrap_or_default();
    let find = move |host: &dyn StatusProvider| {
        let matches = host.explainer().find(&text);
        match &matches.subjects[..] {
            [only] => Redirect::to(&format!("object?{}", only.to_query())).into_response(),
            _ => html(&report::matches(&matches), &text, None),
        }
    };
    server.answer(find).await
}

async fn object_page(_: Reader, State(server): Shared, Asked(subject): Asked) -> Response {
    let json = format!("explain?{}", subject.to_query());
    server.answer(move |host| html(&report::explanation(&host.explainer().explain(subject)), "", Some(&json))).await
}

fn html(blocks: &[Block], search: &str, json: Option<&str>) -> Response {
    ([(header::CONTENT_SECURITY_POLICY, page::POLICY)], Html(page::render(blocks, search, json))).into_response()
}

async fn metrics(State(server): Shared) -> Result<impl IntoResponse, (StatusCode, String)> {
    let text = TextEncoder::new().encode_to_string(&server.host.metrics());
    Ok((
        [(header::CONTENT_TYPE, TEXT_FORMAT)],
        text.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?,
    ))
}
