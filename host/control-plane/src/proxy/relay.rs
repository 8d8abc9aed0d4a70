//! Passes an answer's body on piece by piece, as the fault of the moment allows.

use std::io;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{Fault, Injection};

/// Some bytes of a body, or the error that cuts its connection.
pub(super) type Piece = io::Result<Bytes>;

/// The fault of one request, which may change while its answer flows.
pub(super) type Slot = Arc<Mutex<Option<Arc<Injection>>>>;

/// Runs until the body or its reader ends. A watch's pieces are its events.
pub(super) async fn relay(body: kube::client::Body, is_watch: bool, slot: Slot, out: &mut mpsc::Sender<Piece>) {
    // Reading runs ahead, so that a delay is each piece's own and does not add up.
    let (arrivals, queue) = mpsc::unbounded();
    let _ = tokio::join!(read(body, is_watch, arrivals), write(queue, slot, out));
}

/// When a piece arrived. `None` is the body's end, which a fault holds back too.
type Arrival = (Instant, Option<Piece>);

async fn read(body: kube::client::Body, is_watch: bool, arrivals: mpsc::UnboundedSender<Arrival>) {
    let arrive = |piece| drop(arrivals.unbounded_send((Instant::now(), piece)));
    let mut chunks = body.into_data_stream();
    let mut pending = BytesMut::new();
    while let Some(chunk) = chunks.next().await {
        match chunk {
            Err(error) => return arrive(Some(Err(io::Error::other(error)))),
            Ok(chunk) if is_watch => {
                pending.extend_from_slice(&chunk);
                while let Some(end) = memchr::memchr(b'\n', &pending) {
                    arrive(Some(Ok(pending.split_to(end + 1).freeze())));
                }
            }
            Ok(chunk) => arrive(Some(Ok(chunk))),
        }
    }
    if !pending.is_empty() {
        arrive(Some(Ok(pending.freeze())));
    }
    arrive(None);
}

async fn write(
    mut queue: mpsc::UnboundedReceiver<Arrival>,
    slot: Slot,
    out: &mut mpsc::Sender<Piece>,
) -> Result<(), mpsc::SendError> {
    let mut passed = 0;
    while let Some((arrived, mut piece)) = queue.next().await {
        let injection = slot.lock().clone().filter(|injection| !injection.cleared.is_cancelled());
        if let Some(Injection { fault, cleared, .. }) = injection.as_deref() {
            match (fault, &mut piece) {
                (Fault::Delay(delay), _) => drop(cleared.run_until_cancelled(sleep_until(arrived + *delay)).await),
                (Fault::StallAfter(limit), Some(Ok(bytes))) if passed + bytes.len() <= *limit => passed += bytes.len(),
                (Fault::StallAfter(limit), Some(Ok(bytes))) => {
                    out.send(Ok(bytes.split_to(limit - passed))).await?;
                    cleared.cancelled().await;
                }
                (Fault::Stall | Fault::StallAfter(_), _) => cleared.cancelled().await,
                (Fault::RewriteEvents(change), Some(Ok(bytes))) => {
                    let Some(event) = change(serde_json::from_slice(bytes).expect("a watch event")) else { continue };
                    *bytes = format!("{event}\n").into();
                }
                _ => {}
            }
        }
        if let Some(piece) = piece {
            out.send(piece).await?;
        }
    }
    Ok(())
}
