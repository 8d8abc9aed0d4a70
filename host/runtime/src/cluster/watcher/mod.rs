//! Keeps one cache current: a paged list, then a watch, for as long as the kind is served.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, timeout};

use super::error::RequestInfo;
use super::json::Members;
use super::{
    Backoff, Client, Error, ErrorKind, FieldSelector, Key, LabelSelector, Object, Parts, Request, Store, Target, Verb,
};
use bulkhead_telemetry::metrics::METRICS;

/// A page is held whole while it is read, so its length follows the size of the objects.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_OBJECTS: usize = 100;
/// After so many of a list, requests and other caches' events get the thread.
const OBJECTS_PER_TURN: usize = 32;
/// Well above the API server's own limit for an object.
const LONGEST_EVENT: usize = 32 << 20;
/// How long past the time that it was asked to end a watch may stay open before it counts as dead.
const WATCH_GRACE: Duration = Duration::from_secs(5);

enum Phase {
    /// Nothing to resume from. A failure starts again from the first page, while the cache serves what it had.
    List,
    /// The cache is current as of this version. However the watch ends, `Resume` follows, or `List` if it expired.
    Watch(String),
    /// A server restored from a backup accepts a watch from a version in its future and then says nothing. So its own
    /// version is checked first; if that is behind ours, `List` follows.
    Resume(String),
}

/// One page of a list.
#[derive(Deserialize)]
pub struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    next: String,
}

impl<'a, T: Deserialize<'a>> Page<T> {
    pub fn parse(json: &'a str) -> Result<Self, Error> {
        // Were a `Status` or any other object taken for an empty list, everything would seem deleted.
        let is_list = |page: &Self| page.items.is_some() || !page.metadata.resource_version.is_empty();
        serde_json::from_str(json).ok().filter(is_list).ok_or_else(|| Error::unreadable("a list"))
    }

    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.items.iter().flatten()
    }

    /// The token of the next page.
    pub fn next(&self) -> Option<&str> {
        Some(self.metadata.next.as_str()).filter(|token| !token.is_empty())
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    type_: &'a str,
    #[serde(borrow)]
    object: Parts<'a>,
}

/// A whole list that readers do not see yet.
struct Listed {
    objects: Vec<(Key, Arc<Object>)>,
    version: String,
    began: Instant,
}

pub(super) struct Watcher<'a> {
    client: &'a Client,
    store: &'a Store,
    phase: Phase,
    backoff: Backoff,
    /// The last watch ended early and brought nothing.
    fruitless: bool,
}

impl<'a> Watcher<'a> {
    pub fn new(client: &'a Client, store: &'a Store) -> Self {
        Self { client, store, phase: Phase::List, backoff: Backoff::default(), fruitless: false }
    }

    /// Returns only when the kind is no longer served.
    pub async fn run(mut self) {
        let client = self.client;
        let store = self.store;
        let catch_up = || Watcher::new(client, store).catch_up();
        let mut catching_up = std::pin::pin!(catch_up());
        loop {
            let listing = matches!(self.phase, Phase::List);
            if listing {
                catching_up.set(catch_up());
            }
            let result = tokio::select! {
                result = self.step() => result,
                version = &mut catching_up, if !listing => {
                    catching_up.set(catch_up());
                    self.phase = Phase::Watch(version);
                    continue;
                }
            };
            let Err(error) = result else { continue };
            let delay = self.backoff.next(error.retry_after);
            match error.kind {
                ErrorKind::KindNotServed => return,
                // A list that expires before its last page may do so each time, and so is a failure like any other.
                ErrorKind::Expired if !listing => self.phase = Phase::List,
                _ => {
                    tracing::warn!(watch = %store.spec, error = error.message, retry_in = ?delay, "a watch failed");
                    METRICS.watch_errors.with_label_values(&[store.spec.resource.to_string()]).inc();
                    store.update_health(|health| health.problem = Some(error));
                }
            }
            sleep(delay).await;
        }
    }

    /// Makes the lists that readers ask for, beside the watch, which goes on feeding the cache's other readers.
    ///
    /// Returns once it has published one that is ahead of the watch, with the version to watch from.
    async fn catch_up(mut self) -> String {
        let store = self.store;
        loop {
            _ = store.health().wait_for(|health| health.wanted > health.listed).await;
            let watched_before = store.version();
            match self.list().await {
                Ok(listed) => {
                    // A list from before `watched_before` is that of a server restored from a backup.
                    let watched = watched_before.max(1)..=store.version();
                    if !watched.contains(&Object::version_number(&listed.version)) {
                        return self.publish(listed);
                    }
                    store.update_health(|health| health.listed = Some(listed.began));
                    self.backoff.reset();
                }
                Err(error) => {
                    let delay = self.backoff.next(error.retry_after);
                    tracing::warn!(watch = %store.spec, error = error.message, retry_in = ?delay, "a list failed");
                    METRICS.watch_errors.with_label_values(&[store.spec.resource.to_string()]).inc();
                    sleep(delay).await;
                }
            }
        }
    }

    /// Returns the version to watch from.
    fn publish(&self, Listed { objects, version, began }: Listed) -> String {
        self.store.replace(BTreeMap::from_iter(objects), Object::version_number(&version), began);
        version
    }

    async fn step(&mut self) -> Result<(), Error> {
        match &self.phase {
            Phase::List => self.phase = Phase::Watch(self.publish(self.list().await?)),
            Phase::Resume(version) if self.server_is_behind(version).await? => self.phase = Phase::List,
            Phase::Resume(version) => self.phase = Phase::Watch(version.clone()),
            Phase::Watch(from) => {
                let from = from.clone();
                let began = Instant::now();
                let mut reached = from.clone();
                let result = self.watch(&mut reached).await;
                // Neither a list nor an open connection is progress: a server can give those and fail all the same.
                let progressed =
                    reached != from || (result.is_ok() && began.elapsed() > self.client.watch_timeout() / 2);
                self.store.advance(Object::version_number(&reached));
                self.phase = Phase::Resume(reached);
                if progressed {
                    self.backoff.reset();
                }
                let was_fruitless = std::mem::replace(&mut self.fruitless, !progressed);
                result?;
                if !progressed && was_fruitless {
                    return Err(Error::new(ErrorKind::Unavailable, "the watch keeps ending early, with no event"));
                }
                if !progressed {
                    sleep(self.backoff.next(None)).await;
                }
            }
        }
        Ok(())
    }

    fn selected(&self, verb: Verb) -> Result<Request, Error> {
        let spec = &self.store.spec;
        let request = Request::new(verb, &Target::collection(&spec.resource, spec.namespace.as_deref())?)?;
        request.metadata_only(spec.shape.is_metadata_only()).select(&spec.labels, &spec.fields)
    }

    /// Reads a consistent list.
    async fn list(&self) -> Result<Listed, Error> {
        METRICS.lists.with_label_values(&[self.store.spec.resource.to_string()]).inc();
        let began = Instant::now();
        let mut objects = Vec::new();
        let mut reply = self.client.send(self.page(FIRST_PAGE_OBJECTS, None)?).await?;
        loop {
            let page = Page::<Parts<'_>>::parse(&reply.body)?;
            let Some(token) = page.next() else {
                self.take_in(&page, &mut objects).await?;
                return Ok(Listed { objects, version: page.metadata.resource_version, began });
            };
            let each = reply.body.len() / page.items().count().max(1);
            // The server writes the next page while this one is taken in.
            let next = self.client.send(self.page((PAGE_BYTES / each.max(1)).clamp(10, 1000), Some(token))?);
            (reply, ()) = tokio::try_join!(next, self.take_in(&page, &mut objects))?;
        }
    }

    fn page(&self, limit: usize, token: Option<&str>) -> Result<Request, Error> {
        Ok(self.selected(Verb::List)?.query("limit", &limit.to_string()).query_if("continue", token))
    }

    async fn take_in(&self, page: &Page<Parts<'_>>, objects: &mut Vec<(Key, Arc<Object>)>) -> Result<(), Error> {
        for item in page.items() {
            let key = item.key()?;
            self.check_scope(&key)?;
            objects.push(self.store.share(key, Object::cut(item, &self.store.spec.shape)));
            if objects.len().is_multiple_of(OBJECTS_PER_TURN) {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// A CRD can be made again with another scope between two requests, and the path for all namespaces serves both.
    fn check_scope(&self, key: &Key) -> Result<(), Error> {
        let resource = &self.store.spec.resource;
        if key.namespace().is_some() == resource.namespaced {
            return Ok(());
        }
        Err(Error::new(ErrorKind::KindNotServed, format_args!("the scope of {resource} has changed")))
    }

    async fn server_is_behind(&self, version: &str) -> Result<bool, Error> {
        // A name in a namespace is a read of one key. A watch's own are used, as RBAC may allow no others.
        let spec = &self.store.spec;
        let one = FieldSelector::named(spec.fields.name().unwrap_or("bulkhead-version-check"));
        let target = Target::collection(&spec.resource, spec.namespace.as_deref().or(Some("default")))?;
        let request = Request::new(Verb::List, &target)?.metadata_only(true).select(&LabelSelector::default(), &one)?;
        let reply = self.client.send(request.query("limit", "1")).await?;
        let current = Object::version_number(&Page::<IgnoredAny>::parse(&reply.body)?.metadata.resource_version);
        Ok(current != 0 && current < Object::version_number(version))
    }

    /// Applies events until the server ends the watch, moving `version` along.
    async fn watch(&self, version: &mut String) -> Result<(), Error> {
        let seconds = self.client.watch_timeout().mul_f64(0.7 + 0.3 * fastrand::f64()).as_secs().max(1);
        let request = self.selected(Verb::Watch)?.query("watch", "true").query("allowWatchBookmarks", "true");
        let request = request.query("resourceVersion", version).query("timeoutSeconds", &seconds.to_string());
        let broken =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Unavailable, format_args!("the watch {cause}"));

        let opening = timeout(self.client.request_timeout(), self.client.open(&request));
        let (_, mut body) = opening.await.map_err(|_| broken(&"got no answer"))??;
        self.store.update_health(|health| health.problem = None);
        let events = async {
            let mut unfinished = Vec::new();
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| broken(&format_args!("broke off: {error}")))?;
                let mut chunk: &[u8] = frame.data_ref().map_or(&[], |data| data);
                while let Some(end) = memchr::memchr(b'\n', chunk) {
                    if unfinished.is_empty() {
                        self.apply(&chunk[..end], version)?;
                    } else {
                        unfinished.extend_from_slice(&chunk[..end]);
                        self.apply(&std::mem::take(&mut unfinished), version)?;
                    }
                    chunk = &chunk[end + 1..];
                }
                unfinished.extend_from_slice(chunk);
                if unfinished.len() > LONGEST_EVENT {
                    return Err(Error::unreadable("an endless event"));
                }
            }
            self.apply(&unfinished, version)
        };
        timeout(Duration::from_secs(seconds) + WATCH_GRACE, events).await.map_err(|_| broken(&"went silent"))?
    }

    fn apply(&self, line: &[u8], version: &mut String) -> Result<(), Error> {
        if line.trim_ascii().is_empty() {
            return Ok(());
        }
        let event: Event<'_> = serde_json::from_slice(line).map_err(|_| Error::unreadable("an event"))?;
        if event.type_ == "ERROR" {
            let status = Members::of(str::from_utf8(line).unwrap_or_default()).get("object").unwrap_or_default();
            return Err(Error::from_status(None, None, status, RequestInfo::default()));
        }
        let unreadable = || Error::unreadable("an event");
        let reached = event.object.resource_version().ok_or_else(unreadable)?;
        match event.type_ {
            "BOOKMARK" => self.store.advance(event.object.version()),
            "ADDED" | "MODIFIED" | "DELETED" => {
                let key = event.object.key()?;
                self.check_scope(&key)?;
                let object = (event.type_ != "DELETED").then(|| Object::cut(&event.object, &self.store.spec.shape));
                self.store.apply(key, object, event.object.version());
            }
            _ => return Err(unreadable()),
        }
        version.replace_range(.., &reached);
        Ok(())
    }
}
