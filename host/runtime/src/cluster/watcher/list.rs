//! A consistent list, in pages that are bounded in bytes.
//!
//! The API server bounds a page only by its number of objects. So that number follows the size of the objects so far,
//! and a page that turns out too long is broken off and asked for again with fewer.

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_budget::{Buffer, Reservation};
use bulkhead_telemetry::metrics::METRICS;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::decode::{self, Page};
use crate::cluster::store::Incoming;
use crate::cluster::{
    Backoff, CacheSpec, Client, Error, ErrorKind, Key, Object, Parts, Request, Store, Target, Verb, version_number,
};

/// What a page should have.
const PAGE_BYTES: usize = 1 << 20;
/// What a page may have, unless it was asked to have one object.
const LONGEST_PAGE: usize = 4 << 20;
const FIRST_PAGE_OBJECTS: usize = 100;
const MOST_PAGE_OBJECTS: usize = 1000;
/// From one request to the next, the number of objects grows by this at most, or shrinks by it after a long page.
const FACTOR: usize = 10;

/// A whole list that readers do not see yet.
pub(super) struct Listed<'a> {
    objects: Vec<(Key, Arc<Object>)>,
    incoming: Incoming<'a>,
    pub version: String,
    pub began: Instant,
}

impl Listed<'_> {
    /// Returns the version to watch from.
    pub fn publish(self, store: &Store) -> String {
        drop(self.incoming);
        store.replace(BTreeMap::from_iter(self.objects), version_number(&self.version), self.began);
        self.version
    }
}

/// Which page to ask for.
#[derive(Clone)]
struct Cursor {
    token: Option<String>,
    limit: usize,
}

/// A page as it came, with the memory that it takes.
struct Fetched {
    cursor: Cursor,
    body: String,
    reservation: Arc<Reservation>,
    _buffer: Arc<Buffer>,
}

struct Decoded {
    objects: Vec<(Key, Arc<Object>)>,
    /// Of those that the cache does not have yet.
    new_bytes: usize,
    version: String,
}

/// A list or a watch of all that the cache holds.
pub(super) fn selected(spec: &CacheSpec, verb: Verb) -> Result<Request, Error> {
    let request = Request::new(verb, &Target::collection(&spec.resource, spec.namespace.as_deref())?)?;
    request.metadata_only(spec.shape.is_metadata_only()).select(&spec.labels, &spec.fields)
}

pub(super) async fn list<'a>(client: &Client, store: &'a Arc<Store>) -> Result<Listed<'a>, Error> {
    METRICS.lists.with_label_values(&[store.spec.resource.to_string()]).inc();
    let mut listed =
        Listed { objects: Vec::new(), incoming: Incoming::new(store), version: String::new(), began: Instant::now() };
    let mut page = fetch(client, store, Cursor { token: None, limit: FIRST_PAGE_OBJECTS }).await?;
    loop {
        let cursor = page.cursor.clone();
        let (announce, announced) = oneshot::channel();
        // The server writes the next page while this one is taken in.
        let next = async {
            let Ok(cursor) = announced.await else { return Ok(None) };
            fetch(client, store, cursor).await.map(Some)
        };
        page = match tokio::try_join!(take_in(store, page, announce, &mut listed), next)? {
            (true, Some(next)) => next,
            (true, None) => return Ok(listed),
            (false, next) => {
                drop(next);
                fetch(client, store, cursor).await?
            }
        };
    }
}

/// A later page that is refused is asked for again, since a busy server may never give all pages in a row.
async fn fetch(client: &Client, store: &Store, mut cursor: Cursor) -> Result<Fetched, Error> {
    let mut backoff = Backoff::default();
    loop {
        let delay = match ask(client, store, &cursor).await {
            Some(Ok(page)) => return Ok(page),
            Some(Err(error)) if error.kind == ErrorKind::LimitExceeded && cursor.limit > 1 => {
                cursor.limit = cursor.limit.div_ceil(FACTOR);
                continue;
            }
            Some(Err(error))
                if cursor.token.is_some() && (error.kind == ErrorKind::Unavailable || error.code == 401) =>
            {
                let delay = backoff.next(error.retry_after);
                tracing::warn!(watch = %store.spec, error = error.message, retry_in = ?delay, "a page of a list failed");
                METRICS.watch_errors.with_label_values(&[store.spec.resource.to_string()]).inc();
                delay
            }
            Some(Err(error)) => return Err(error),
            None => backoff.next(None),
        };
        sleep(delay).await;
        client.available().await;
    }
}

/// None if the page's memory was revoked.
async fn ask(client: &Client, store: &Store, cursor: &Cursor) -> Option<Result<Fetched, Error>> {
    let reservation = Reservation::new(&store.payer_of_pages());
    let buffer = Arc::new(Buffer::new(&reservation));
    let reply = async {
        let request = selected(&store.spec, Verb::List)?.counted_in(Some(&buffer));
        let request = request.query("limit", &cursor.limit.to_string()).query_if("continue", cursor.token.as_deref());
        // One object may be longer, and some servers ignore the limit.
        client.send(if cursor.limit > 1 { request.longest_reply(LONGEST_PAGE) } else { request }).await
    };
    let reply = tokio::select! {
        biased;
        () = reservation.revoked().cancelled() => return None,
        reply = reply => reply,
    };
    Some(reply.map(|reply| Fetched { cursor: cursor.clone(), body: reply.body, reservation, _buffer: buffer }))
}

/// Returns false if the page's memory was revoked before its turn came.
async fn take_in(
    store: &Arc<Store>,
    page: Fetched,
    announce: oneshot::Sender<Cursor>,
    listed: &mut Listed<'_>,
) -> Result<bool, Error> {
    let revoked = page.reservation.revoked().clone();
    let decoding = decode::at_a_readers_cost(store, page.body.len(), move |store| page.decode(store, announce));
    let Some(decoded) = revoked.run_until_cancelled(decoding).await else { return Ok(false) };
    let Decoded { mut objects, new_bytes, version } = decoded?;
    listed.incoming.add(new_bytes);
    listed.objects.append(&mut objects);
    listed.version = version;
    Ok(true)
}

impl Fetched {
    /// Announces the next page, if there is one, as soon as that is known.
    fn decode(self, store: &Store, announce: oneshot::Sender<Cursor>) -> Result<Decoded, Error> {
        let page = Page::<Parts<'_>>::parse(&self.body)?;
        if let Some(token) = page.next() {
            let fitting = PAGE_BYTES * page.items().count().max(1) / self.body.len();
            let limit = fitting.clamp(1, MOST_PAGE_OBJECTS.min(self.cursor.limit * FACTOR));
            _ = announce.send(Cursor { token: Some(token.into()), limit });
        }
        let mut new_bytes = 0;
        let objects = page.items().map(|item| decode::cut(store, item, &mut new_bytes)).collect::<Result<_, _>>()?;
        Ok(Decoded { objects, new_bytes, version: page.version().into() })
    }
}
