//! A controller's failing keys and fights, as its status, its gauges and its warnings tell of them.

use std::time::{Duration, Instant};

use bulkhead_telemetry::status::{Activity, FailingKey};
use jiff::Timestamp;

use super::queue::{Prospect, Standing};
use super::{Controller, KeySource};
use crate::cluster::{Key, Kind};

const MOST_LISTED: usize = 5000;
/// How often it looks for what is due, while there is any trouble.
const TICK: Duration = Duration::from_secs(1);

/// What the users of some objects should be told.
pub struct Warning {
    /// Each with its UID.
    pub objects: Vec<(Kind, Key, String)>,
    pub reason: &'static str,
    pub message: String,
}

impl Standing {
    /// One failure that is about to be retried, as after a conflict, is no trouble yet.
    fn is_stuck(self) -> bool {
        self.failures > 1 || (self.failures == 1 && self.prospect == Prospect::GivenUp)
    }

    /// None if it waits for a change.
    pub(super) fn next_run(self) -> Option<Timestamp> {
        let delay = match self.prospect {
            Prospect::Timer(due) | Prospect::HeldBack(due) => due.saturating_duration_since(Instant::now()),
            Prospect::Queued | Prospect::Running => Duration::ZERO,
            Prospect::GivenUp => return None,
        };
        Timestamp::now().checked_add(delay).ok()
    }
}

impl Controller {
    pub(super) fn activity(&self) -> Activity {
        let mut failing: Vec<_> = self.schedule.view(|view| {
            view.standings().filter(|(_, it)| it.failures > 0).map(|(key, it)| (key.clone(), it)).collect()
        });
        failing.sort_by(|(one, _), (other, _)| one.cmp(other));
        let describe = |(key, standing): &(Key, Standing)| FailingKey {
            key: key.to_string(),
            error: self.history.lock().last_error(key).unwrap_or_default(),
            failures: standing.failures,
            next_retry: standing.next_run(),
        };
        let fights = self.schedule.fights.statuses(Instant::now());
        let activity = self.history.lock().activity();
        Activity {
            failing_keys: failing.len(),
            failing: failing.iter().take(MOST_LISTED).map(describe).collect(),
            fights: fights.into_iter().map(|(_, fight)| fight).collect(),
            ..activity
        }
    }

    /// How many keys wait for the pause in a fight to end.
    pub(super) fn held_back(&self) -> usize {
        if !self.schedule.fights.are_on() {
            return 0;
        }
        self.schedule
            .view(|view| view.standings().filter(|(_, it)| matches!(it.prospect, Prospect::HeldBack(_))).count())
    }

    /// Brings `bulkhead_failing_keys` and `bulkhead_fights` up to date.
    pub(super) fn publish_trouble(&self) {
        let metrics = &self.schedule.metrics;
        metrics
            .failing_keys
            .set(self.schedule.view(|view| view.standings().filter(|(_, it)| it.is_stuck()).count()) as i64);
        metrics.fights.set(self.schedule.fights.statuses(Instant::now()).len() as i64);
    }

    /// Waits until a fight begins or a key keeps failing, or until one of them is due to be announced again.
    pub async fn next_warning(&self) -> Warning {
        loop {
            if let Some(warning) = self.due_warning() {
                return warning;
            }
            if self.schedule.fights.are_on() || self.history.lock().has_trouble() {
                tokio::time::sleep(TICK).await;
            } else {
                self.troubled.notified().await;
            }
        }
    }

    fn due_warning(&self) -> Option<Warning> {
        let now = Instant::now();
        if let Some(fight) = self.schedule.fights.take_due(now) {
            let mut objects = Vec::from_iter(self.object_of(&fight.key).into_iter().chain(fight.object));
            objects.dedup_by(|one, other| one.2 == other.2);
            return Some(Warning { objects, reason: "Fight", message: fight.status.to_string() });
        }
        let key = self.history.lock().take_due(now)?;
        let standing = self.schedule.view(|view| view.standing(&key)).filter(|it| it.failures > 0);
        let Some(standing) = standing else {
            self.history.lock().forget_trouble(&key);
            return None;
        };
        let error = self.history.lock().last_error(&key)?;
        let controller = &self.schedule.metrics.label;
        let message = match standing.prospect {
            Prospect::GivenUp => format!("{controller} has failed, and waits for a change: {error}"),
            _ => format!("{controller} has failed {} times in a row: {error}", standing.failures),
        };
        Some(Warning { objects: self.object_of(&key).into_iter().collect(), reason: "ReconcileFailing", message })
    }

    /// The object that has the key's own name and names it.
    fn object_of(&self, key: &Key) -> Option<(Kind, Key, String)> {
        let watches: Vec<_> = self.watches.read().home.values().map(|it| it.watch.clone()).collect();
        watches.iter().filter(|watch| watch.spec.key_sources.contains(&KeySource::Object)).find_map(|watch| {
            let object = watch.stores().iter().find_map(|store| store.get(key, || ()))?;
            Some((watch.spec.kind.clone(), key.clone(), object.uid()))
        })
    }
}
