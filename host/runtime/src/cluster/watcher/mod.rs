//! Keeps one cache current: a paged list, then a watch, for as long as the kind is served.

mod decode;
mod list;
mod list_slots;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use decode::Page;
use http_body_util::BodyExt;
pub(super) use list_slots::ListSlots;
use serde::de::IgnoredAny;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use self::decode::Event;
use self::list::{Listed, list, selected};
use super::store::Incoming;
use super::{
    Backoff, Client, Error, ErrorKind, FieldSelector, LabelSelector, Request, Store, Target, Verb, version_number,
};
use bulkhead_telemetry::metrics::METRICS;

/// Past this, an event counts against the memory budget while it arrives.
const LONG_EVENT: usize = 32 << 10;
/// Well above the API server's own limit for an object.
const LONGEST_EVENT: usize = 32 << 20;
/// How long past the time that it was asked to end a watch may stay open before it counts as dead.
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// For about a second after a CRD has changed, the API server prunes the events of open watches by the old schema, and
/// then ends those watches. An event from this long before such an end may lack fields that its object has.
const OLD_SCHEMA_WINDOW: Duration = Duration::from_secs(3);

enum Phase {
    /// Nothing to resume from. The cache serves what it had until the list is whole.
    List,
    /// The cache is current as of this version. However the watch ends, `Resume` follows, or `List` if it expired.
    Watch(String),
    /// A server restored from a backup accepts a watch from a version in its future and then says nothing. So its own
    /// version is checked first; if that is behind ours, `List` follows.
    Resume(String),
}

pub(super) struct Watcher<'a> {
    client: &'a Client,
    store: &'a Arc<Store>,
    list_slots: &'a Semaphore,
    phase: Phase,
    backoff: Backoff,
    /// The last watch ended early and brought nothing.
    fruitless: bool,
}

impl<'a> Watcher<'a> {
    pub fn new(client: &'a Client, store: &'a Arc<Store>, list_slots: &'a Semaphore) -> Self {
        Self { client, store, list_slots, phase: Phase::List, backoff: Backoff::default(), fruitless: false }
    }

    /// Returns only when the kind is no longer served.
    pub async fn run(mut self) {
        let client = self.client;
        let store = self.store;
        let list_slots = self.list_slots;
        let catch_up = || Watcher::new(client, store, list_slots).catch_up();
        let mut catching_up = std::pin::pin!(catch_up());
        loop {
            if let Some(outage) = client.outage() {
                store.update_health(|health| health.problem = Some(outage));
                client.available().await;
                store.update_health(|health| health.problem = Some(Error::pending("the watch is being resumed")));
                self.backoff.reset();
            }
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
            let delay = self.backoff.next(error.retry_after) + client.spread();
            match error.kind {
                ErrorKind::KindNotServed => return,
                // A list that expires before its last page may do so each time, and so is a failure like any other.
                ErrorKind::Expired if !listing => self.phase = Phase::List,
                _ => {
                    let server = client.remote_address();
                    tracing::warn!(watch = %store.spec, server, error = error.message, retry_in = ?delay, "a watch failed");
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
            self.client.available().await;
            let watched_before = store.version();
            match self.list().await {
                Ok(listed) => {
                    // A list from before `watched_before` is that of a server restored from a backup.
                    let watched = watched_before.max(1)..=store.version();
                    if !watched.contains(&version_number(&listed.version)) {
                        return listed.publish(store);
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

    async fn list(&self) -> Result<Listed<'a>, Error> {
        let _slot = self.list_slots.acquire().await;
        list(self.client, self.store).await
    }

    async fn step(&mut self) -> Result<(), Error> {
        match &self.phase {
            Phase::List => self.phase = Phase::Watch(self.list().await?.publish(self.store)),
            Phase::Resume(version) if self.server_is_behind(version).await? => self.phase = Phase::List,
            Phase::Resume(version) => self.phase = Phase::Watch(version.clone()),
            Phase::Watch(from) => {
                let from = from.clone();
                let began = Instant::now();
                let mut reached = from.clone();
                let interruption = self.client.interruption();
                let result = tokio::select! {
                    result = self.watch(&mut reached) => result,
                    () = interruption => {
                        self.phase = Phase::Resume(reached);
                        return Ok(());
                    }
                };
                // Neither a list nor an open connection is progress: a server can give those and fail all the same.
                let progressed =
                    reached != from || (result.is_ok() && began.elapsed() > self.client.watch_timeout() / 2);
                self.store.advance(version_number(&reached));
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

    async fn server_is_behind(&self, version: &str) -> Result<bool, Error> {
        // A name in a namespace is a read of one key. A watch's own are used, as RBAC may allow no others.
        let spec = &self.store.spec;
        let one = FieldSelector::named(spec.fields.name().unwrap_or("bulkhead-version-check"));
        let target = Target::collection(&spec.resource, spec.namespace.as_deref().or(Some("default")))?;
        let request = Request::new(Verb::List, &target)?.metadata_only(true).select(&LabelSelector::default(), &one)?;
        let reply = self.client.send(request.query("limit", "1").longest_reply(LONGEST_EVENT)).await?;
        let current = version_number(Page::<IgnoredAny>::parse(&reply.body)?.version());
        Ok(current != 0 && current < version_number(version))
    }

    /// Applies events until the server ends the watch, moving `version` along.
    async fn watch(&self, version: &mut String) -> Result<(), Error> {
        let seconds = self.client.watch_timeout().mul_f64(0.7 + 0.3 * fastrand::f64()).as_secs().max(1);
        let request = selected(&self.store.spec, Verb::Watch)?;
        let request = request.query("watch", "true").query("allowWatchBookmarks", "true");
        let request = request.query("resourceVersion", version).query("timeoutSeconds", &seconds.to_string());
        let broken =
            |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Unavailable, format_args!("the watch {cause}"));

        let due = Instant::now() + Duration::from_secs(seconds);
        let mut last_change = None;
        let opening = timeout(self.client.request_timeout(), self.client.open(&request));
        let (_, mut body) = opening.await.map_err(|_| broken(&"got no answer"))??;
        self.store.update_health(|health| health.problem = None);
        let events = async {
            let mut unfinished = Vec::new();
            let mut incoming = None;
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| broken(&format_args!("broke off: {error}")))?;
                let mut chunk = frame.into_data().unwrap_or_default();
                while let Some(end) = memchr::memchr(b'\n', &chunk) {
                    let mut line = chunk.split_to(end + 1);
                    if !unfinished.is_empty() {
                        unfinished.extend_from_slice(&line);
                        line = std::mem::take(&mut unfinished).into();
                    }
                    if self.apply(line, version).await? {
                        last_change = Some(Instant::now());
                    }
                    incoming = None;
                }
                unfinished.extend_from_slice(&chunk);
                if unfinished.len() > LONG_EVENT {
                    incoming.get_or_insert_with(|| Incoming::new(self.store)).add(chunk.len());
                }
                if unfinished.len() > LONGEST_EVENT {
                    return Err(Error::unreadable("an endless event"));
                }
            }
            self.apply(unfinished.into(), version).await
        };
        timeout(Duration::from_secs(seconds) + WATCH_GRACE, events).await.map_err(|_| broken(&"went silent"))??;
        // The group of every CRD has a dot.
        let may_be_custom = self.store.spec.resource.kind.group().contains('.');
        if may_be_custom && Instant::now() < due && last_change.is_some_and(|at| at.elapsed() < OLD_SCHEMA_WINDOW) {
            return Err(Error::new(ErrorKind::Expired, "the schema may have changed"));
        }
        Ok(())
    }

    /// Returns whether the line was about an object.
    async fn apply(&self, line: Bytes, version: &mut String) -> Result<bool, Error> {
        if line.trim_ascii().is_empty() {
            return Ok(false);
        }
        let event = decode::at_a_readers_cost(self.store, line.len(), move |store| Event::parse(store, &line)).await?;
        let reached = version_number(&event.version);
        let is_change = event.change.is_some();
        match event.change {
            Some((key, object)) => self.store.apply_event(key, object, reached, event.writers),
            None => self.store.advance(reached),
        }
        *version = event.version;
        Ok(is_change)
    }
}
