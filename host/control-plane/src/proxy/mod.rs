//! A proxy on loopback that records requests and spoils chosen ones.

mod fault;
mod relay;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, bail};
use axum::body::Body;
pub use fault::{Answer, Delivery, Fault, Injection};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use http::Response;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use relay::{Piece, Slot, relay};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::{Request, Requests};

/// Speaks plain HTTP to its clients and passes their credentials on. It has none of its own.
pub struct Proxy {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    injections: Vec<Arc<Injection>>,
    watches: Vec<Watch>,
}

/// A watch that the server has accepted.
struct Watch {
    request: Request,
    slot: Slot,
    /// Ends the watch, after a last piece if there is one.
    end: oneshot::Sender<Option<Piece>>,
}

impl State {
    fn open_watches(&mut self) -> &mut Vec<Watch> {
        self.watches.retain(|watch| !watch.end.is_closed());
        &mut self.watches
    }
}

impl Proxy {
    /// Starts a proxy in front of a server, on the current runtime.
    pub async fn start(upstream: kube::Config) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let state = Arc::default();
        let server = tokio::spawn(serve(listener, upstream.try_into()?, Arc::clone(&state)));
        Ok(Self { address, state, _server: AbortOnDropHandle::new(server) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where it listens, as a URL.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// All requests so far, also those that it did not forward.
    pub fn requests(&self) -> Requests {
        Requests(self.state.lock().requests.clone())
    }

    /// Strikes each request that `picks` chooses until the fault is cleared. Of several faults, the oldest strikes.
    pub fn inject(&self, picks: impl Fn(&Request) -> bool + Send + Sync + 'static, fault: Fault) -> Arc<Injection> {
        self.inject_times(usize::MAX, picks, fault)
    }

    /// Like [`Self::inject`], for only so many requests.
    pub fn inject_times(
        &self,
        times: usize,
        picks: impl Fn(&Request) -> bool + Send + Sync + 'static,
        fault: Fault,
    ) -> Arc<Injection> {
        let injection = Injection::new(times, picks, fault);
        let mut state = self.state.lock();
        state.injections.push(Arc::clone(&injection));
        if injection.fault.reaches_open_watches() {
            for watch in state.open_watches() {
                let mut slot = watch.slot.lock();
                if slot.as_ref().is_none_or(|older| older.cleared.is_cancelled()) && injection.strikes(&watch.request) {
                    *slot = Some(Arc::clone(&injection));
                }
            }
        }
        injection
    }

    /// The watches that are open now.
    pub fn open_watches(&self) -> Requests {
        Requests(self.state.lock().open_watches().iter().map(|watch| watch.request.clone()).collect())
    }

    /// Breaks the connections of chosen watches, and counts them. Events that a fault holds back are lost.
    pub fn cut_watches(&self, picks: impl Fn(&Request) -> bool) -> usize {
        self.end_watches(picks, || Some(Err(io::Error::other("cut by the test"))))
    }

    /// Ends chosen watches as the server does at their timeout, and counts them.
    pub fn close_watches(&self, picks: impl Fn(&Request) -> bool) -> usize {
        self.end_watches(picks, || None)
    }

    /// Ends chosen watches with the event that says that their resource version is too old, and counts them.
    pub fn expire_watches(&self, picks: impl Fn(&Request) -> bool) -> usize {
        let event = json!({"type": "ERROR", "object": fault::status(410, "Expired", "too old resource version")});
        self.end_watches(picks, || Some(Ok(format!("{event}\n").into())))
    }

    fn end_watches(&self, picks: impl Fn(&Request) -> bool, last: impl Fn() -> Option<Piece>) -> usize {
        let mut state = self.state.lock();
        let chosen = state.open_watches().extract_if(.., |watch| picks(&watch.request));
        chosen.filter_map(|watch| watch.end.send(last()).ok()).count()
    }
}

async fn serve(listener: TcpListener, upstream: kube::Client, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let upstream = upstream.clone();
        let state = Arc::clone(&state);
        let service = service_fn(move |request| exchange(request, upstream.clone(), Arc::clone(&state)));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        while connections.try_join_next().is_some() {}
    }
}

/// Handles one request. An error closes its connection with no answer.
async fn exchange(
    request: http::Request<Incoming>,
    upstream: kube::Client,
    state: Arc<Mutex<State>>,
) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let request = Request::from_http(&head, body.collect().await?.to_bytes());
    let (position, injection) = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        (state.requests.len() - 1, state.injections.iter().find(|injection| injection.strikes(&request)).cloned())
    };
    let answer = match injection.as_deref() {
        Some(Injection { fault: Fault::Answer(answer), .. }) => whole(answer.clone()),
        Some(Injection { fault: Fault::Disconnect, .. }) => bail!("disconnected by the test"),
        Some(Injection { fault: Fault::DropReply, .. }) => {
            forward(head, &request, &upstream).await?;
            bail!("dropped by the test")
        }
        Some(Injection { fault: Fault::Intercept(decide), .. }) => {
            let answer = forward(head, &request, &upstream).await?;
            match decide(&Request { status: Some(answer.status().as_u16()), ..request }) {
                Delivery::Pass => answer.map(Body::new),
                Delivery::Drop => bail!("dropped by the test"),
                Delivery::Withhold => std::future::pending().await,
            }
        }
        Some(Injection { fault: Fault::Rewrite(change), .. }) => {
            let (head, body) = forward(head, &request, &upstream).await?.into_parts();
            let mut answer = Answer { status: head.status, headers: head.headers, body: body.collect_bytes().await? };
            answer.headers.remove(CONTENT_LENGTH);
            change(&mut answer);
            whole(answer)
        }
        other => {
            if let Some(Injection { fault: Fault::Stall, cleared, .. }) = other {
                cleared.cancelled().await;
            }
            let answer = forward(head, &request, &upstream).await?;
            streamed(answer, request, injection.clone(), &mut state.lock())
        }
    };
    state.lock().requests[position].status = Some(answer.status().as_u16());
    Ok(answer)
}

async fn forward(
    mut head: http::request::Parts,
    request: &Request,
    upstream: &kube::Client,
) -> Result<Response<kube::client::Body>> {
    // Without compression, faults can read the answer.
    for header in [HOST, TRANSFER_ENCODING, ACCEPT_ENCODING] {
        head.headers.remove(header);
    }
    let mut answer = upstream.send(http::Request::from_parts(head, request.body.clone().into())).await?;
    answer.headers_mut().remove(TRANSFER_ENCODING);
    Ok(answer)
}

fn whole(Answer { status, headers, body }: Answer) -> Response<Body> {
    let mut answer = Response::new(body.into());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    answer
}

fn streamed(
    answer: Response<kube::client::Body>,
    request: Request,
    injection: Option<Arc<Injection>>,
    state: &mut State,
) -> Response<Body> {
    let (head, body) = answer.into_parts();
    let is_watch = request.verb == "watch" && head.status.is_success();
    let (end, ended) = oneshot::channel();
    let slot = Slot::default();
    *slot.lock() = injection.filter(|injection| is_watch || !matches!(injection.fault, Fault::RewriteEvents(_)));
    if is_watch {
        // A fault may have come while the server was accepting the watch.
        let mut late = state.injections.iter().filter(|injection| injection.fault.reaches_open_watches());
        let mut fault = slot.lock();
        *fault = fault.take().or_else(|| late.find(|injection| injection.strikes(&request)).cloned());
        state.watches.push(Watch { request, slot: Arc::clone(&slot), end });
    }

    let (mut out, pieces) = mpsc::channel(0);
    let client_left = CancellationToken::new();
    let client = client_left.clone().drop_guard();
    tokio::spawn(client_left.run_until_cancelled_owned(async move {
        let last = tokio::select! {
            biased;
            Ok(last) = ended => last,
            () = relay(body, is_watch, slot, &mut out) => None,
        };
        if let Some(piece) = last {
            let _ = out.send(piece).await;
        }
    }));
    // The server drops this stream, and the guard in it, when its client leaves.
    let pieces = pieces.inspect(move |_| _ = &client);
    Response::from_parts(head, Body::from_stream(pieces))
}
