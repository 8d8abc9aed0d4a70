//! The writes that a cache has yet to show, so that their writer's reads can wait for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::json::Members;
use super::snapshot::Snapshot;
use super::{Key, Parts};
use tokio::time::Instant;

/// How long to expect an object to leave, in case the cache had not even seen it arrive.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(60);

/// What the reply to a write says of the object.
pub struct Written<'a> {
    pub key: Key,
    pub uid: String,
    pub version: u64,
    /// The object as it is now, whole and in parts, unless it is gone.
    pub object: Option<(&'a str, &'a Parts<'a>)>,
}

impl<'a> Written<'a> {
    /// `deleted` names the object if the write was a delete, whose reply may be a mere `Status`.
    pub fn from_reply(reply: &'a str, parts: &'a Parts<'a>, deleted: Option<&Key>) -> Option<Self> {
        let Parts { metadata, content } = parts;
        let Ok(key) = parts.key() else {
            let uid = Members::of(content.get("details")?).text("uid")?.into();
            return Some(Self { key: deleted?.clone(), uid, version: 0, object: None });
        };
        // The reply to the write that removes the last finalizer still shows the object, though it is gone.
        let gone = match metadata.get("deletionTimestamp") {
            None => deleted.is_some(),
            Some(_) => {
                metadata.get("deletionGracePeriodSeconds") == Some("0")
                    && matches!(metadata.get("finalizers"), None | Some("[]" | "null"))
            }
        };
        let uid = metadata.text("uid").unwrap_or_default().into();
        Some(Self { key, uid, version: parts.version(), object: (!gone).then_some((reply, parts)) })
    }
}

/// What must hold of one object before its writer reads it.
#[derive(Clone)]
pub(super) struct Expectation {
    since: Instant,
    /// The watch has got this far.
    version: u64,
    departure: Option<Departure>,
}

/// The write left the object outside the cache. That brings an event only if it was inside, so there is no version to
/// wait for, and a cache that lags may yet show the object on its way.
#[derive(Clone)]
enum Departure {
    /// It does not match the selectors, as of this version.
    Unselected(u64),
    /// The one with this UID is deleted.
    Gone(String),
}

impl Expectation {
    pub fn is_met(&self, key: &Key, cache: &Snapshot) -> bool {
        let outdated = cache.objects.get(key).zip(self.departure.as_ref()).is_some_and(|pair| match pair {
            (held, Departure::Unselected(version)) => held.version() < *version,
            (held, Departure::Gone(uid)) => held.uid() == *uid,
        });
        self.predates(cache) || (cache.version >= self.version && !outdated)
    }

    /// Whether an event that is still on its way could undo it.
    fn may_lapse(&self, cache: &Snapshot) -> bool {
        let in_doubt = match self.departure {
            None => false,
            Some(Departure::Unselected(version)) => cache.version < version,
            Some(Departure::Gone(_)) => true,
        };
        in_doubt && !self.predates(cache) && self.since.elapsed() < DEPARTURE_MEMORY
    }

    /// A list shows every write that was answered before it began.
    fn predates(&self, cache: &Snapshot) -> bool {
        cache.listed.is_some_and(|listed| listed > self.since)
    }
}

/// One writer's expectations.
#[derive(Default)]
struct Expectations {
    /// A read looks only at these.
    unmet: BTreeMap<Key, Expectation>,
    /// Met for now.
    dormant: BTreeMap<Key, Expectation>,
}

impl Expectations {
    fn take(&mut self, key: &Key) -> Option<Expectation> {
        self.unmet.remove(key).or_else(|| self.dormant.remove(key))
    }

    fn file(&mut self, key: Key, expectation: Expectation, cache: &Snapshot) {
        if !expectation.is_met(&key, cache) {
            self.unmet.insert(key, expectation);
        } else if expectation.may_lapse(cache) {
            self.dormant.insert(key, expectation);
        }
    }
}

#[derive(Default)]
pub(super) struct OwnWrites(HashMap<Arc<str>, Expectations>);

impl OwnWrites {
    /// `selected` says whether the write left the object within the cache's selectors.
    pub fn expect(&mut self, writer: &Arc<str>, written: &Written<'_>, selected: bool, cache: &Snapshot) {
        let expectations = self.0.entry(writer.clone()).or_default();
        // Two keys may write one object, and be answered in either order.
        let earlier = expectations.take(&written.key);
        let reached = earlier.as_ref().map_or(0, |earlier| earlier.version);
        let earlier = earlier.and_then(|earlier| earlier.departure);
        let (version, departure) = match (written.object, earlier) {
            (None, _) => (reached, Some(Departure::Gone(written.uid.clone()))),
            (Some(_), earlier) if selected => (reached.max(written.version), earlier),
            (Some(_), Some(Departure::Unselected(version))) => {
                (reached, Some(Departure::Unselected(version.max(written.version))))
            }
            (Some(_), Some(Departure::Gone(uid))) if uid == written.uid => (reached, Some(Departure::Gone(uid))),
            (Some(_), _) => (reached, Some(Departure::Unselected(written.version))),
        };
        expectations.file(written.key.clone(), Expectation { since: Instant::now(), version, departure }, cache);
    }

    /// Those of the writer's expectations, from `first` on and while `within` holds, that are not met.
    pub fn unmet(&self, writer: &str, first: &Key, within: impl Fn(&Key) -> bool) -> Vec<(Key, Expectation)> {
        let unmet = self.0.get(writer).into_iter().flat_map(|expectations| expectations.unmet.range(first..));
        unmet.take_while(|(key, _)| within(key)).map(|(key, expectation)| (key.clone(), expectation.clone())).collect()
    }

    /// The objects of all writes that the cache has not shown.
    pub fn unseen(&self) -> impl Iterator<Item = &Key> {
        self.0.values().flat_map(|expectations| expectations.unmet.keys())
    }

    /// An event for the object has been applied.
    pub fn observed(&mut self, key: &Key, cache: &Snapshot) {
        for expectations in self.0.values_mut() {
            if let Some(expectation) = expectations.take(key) {
                expectations.file(key.clone(), expectation, cache);
            }
        }
    }

    /// Looks at all expectations again, which drops those that no event will.
    pub fn tidy(&mut self, cache: &Snapshot) {
        self.0.retain(|_, expectations| {
            let Expectations { unmet, dormant } = std::mem::take(expectations);
            unmet.into_iter().chain(dormant).for_each(|(key, expectation)| expectations.file(key, expectation, cache));
            !expectations.unmet.is_empty() || !expectations.dormant.is_empty()
        });
    }
}
