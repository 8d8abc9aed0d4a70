//! The writes that a cache has yet to show, so that their writer's reads can wait for them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::json::Members;
use super::store::Snapshot;
use super::{Key, Object};

/// How long to expect an object to leave, in case the cache had not even seen it arrive.
const DEPARTURE_MEMORY: Duration = Duration::from_secs(60);

/// What the reply to a write says of the object.
pub struct Written<'a> {
    pub key: Key,
    pub uid: String,
    pub version: u64,
    /// The object as it is now, unless it is gone.
    pub object: Option<&'a str>,
}

impl<'a> Written<'a> {
    /// `deleted` names the object if the write was a delete, whose reply may be a mere `Status`.
    pub fn from_reply(reply: &'a str, deleted: Option<&Key>) -> Option<Self> {
        let members = Members::of(reply);
        let metadata = Members::of(members.get("metadata")?);
        let Some(name) = metadata.text("name") else {
            let uid = Members::of(members.get("details")?).text("uid")?.into();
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
        Some(Self {
            key: Key::new(metadata.text("namespace").as_deref(), &name),
            uid: metadata.text("uid").unwrap_or_default().into(),
            version: metadata.text("resourceVersion").map_or(0, |version| Object::version_number(&version)),
            object: (!gone).then_some(reply),
        })
    }
}

/// What must hold of one object before its writer reads it.
#[derive(Clone)]
pub(super) struct Expectation {
    since: Instant,
    /// The watch has got this far.
    version: u64,
    /// The object of this UID is absent, or else newer than this version.
    departure: Option<(String, u64)>,
}

impl Expectation {
    pub fn is_met(&self, key: &Key, cache: &Snapshot) -> bool {
        let stays = |(uid, version): &(String, u64)| {
            cache.objects.get(key).is_some_and(|held| held.version() <= *version && held.uid() == *uid)
        };
        self.predates(cache) || (cache.version >= self.version && !self.departure.as_ref().is_some_and(stays))
    }

    /// A list shows every write that was answered before it began.
    fn predates(&self, cache: &Snapshot) -> bool {
        cache.listed.is_some_and(|listed| listed > self.since)
    }
}

#[derive(Default)]
pub(super) struct OwnWrites(HashMap<Arc<str>, BTreeMap<Key, Expectation>>);

impl OwnWrites {
    /// The write leaves the object within the cache's selectors, so its event will come if it has not.
    pub fn expect_version(&mut self, writer: &Arc<str>, written: &Written<'_>, cache: &Snapshot) {
        if cache.version < written.version {
            let expectation = Expectation { since: Instant::now(), version: written.version, departure: None };
            self.0.entry(writer.clone()).or_default().insert(written.key.clone(), expectation);
        }
    }

    /// The write leaves the object outside the cache, and brings an event only if it was inside.
    pub fn expect_departure(&mut self, writer: &Arc<str>, written: &Written<'_>, was_held: bool, cache: &Snapshot) {
        let expected = self.0.entry(writer.clone()).or_default();
        let earlier = expected.get(&written.key).map(|earlier| earlier.version);
        let may_yet_arrive = earlier.is_some() || (written.object.is_none() && !was_held);
        if may_yet_arrive || cache.objects.contains_key(&written.key) {
            let last = if written.object.is_some() { written.version } else { u64::MAX };
            let departure = Some((written.uid.clone(), last));
            let expectation = Expectation { since: Instant::now(), version: earlier.unwrap_or(0), departure };
            expected.insert(written.key.clone(), expectation);
        }
    }

    /// Those of the writer's expectations, from `first` on and while `within` holds, that are not met.
    pub fn unmet(
        &self,
        writer: &str,
        first: &Key,
        within: impl Fn(&Key) -> bool,
        cache: &Snapshot,
    ) -> Vec<(Key, Expectation)> {
        let expected = self.0.get(writer).into_iter().flat_map(|all| all.range(first..));
        let unmet = expected.take_while(|(key, _)| within(key)).filter(|(key, it)| !it.is_met(key, cache));
        unmet.map(|(key, expectation)| (key.clone(), expectation.clone())).collect()
    }

    /// An event for the object has been applied.
    pub fn observed(&mut self, key: &Key, cache: &Snapshot) {
        for expected in self.0.values_mut() {
            if expected.get(key).is_some_and(|expectation| expectation.is_met(key, cache)) {
                expected.remove(key);
            }
        }
    }

    /// Drops what no event will.
    pub fn tidy(&mut self, cache: &Snapshot) {
        self.0.retain(|_, expected| {
            expected.retain(|key, it| {
                let recent = it.departure.is_some() && it.since.elapsed() < DEPARTURE_MEMORY;
                !it.predates(cache) && (recent || !it.is_met(key, cache))
            });
            !expected.is_empty()
        });
    }
}
