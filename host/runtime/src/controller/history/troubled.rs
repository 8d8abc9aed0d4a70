//! The keys whose last run has failed: how the trouble began, and whether it has been announced.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use super::Ended;
use crate::cluster::Key;
use crate::controller::{Outcome, Trigger};

const RUNS_PER_KEY: usize = 5;
/// Roughly what a key takes besides its records.
const KEY_BYTES: usize = 256;

/// A key keeps failing once it has failed so often in a row, or has given up, and this long has passed.
const FAILURES_TO_ANNOUNCE: u32 = 3;
const TIME_TO_ANNOUNCE: Duration = Duration::from_secs(5);
const REPEAT_FOR_A_NEW_ERROR: Duration = Duration::from_secs(60);
/// The server keeps an event for an hour.
pub(in crate::controller) const REPEAT: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(super) struct Troubled {
    keys: HashMap<Key, Trouble>,
    bytes: usize,
}

struct Trouble {
    since: Instant,
    /// The newest first. Of retries that fail alike, only the last is kept, so that they do not push out the cause.
    records: VecDeque<Box<[u8]>>,
    /// A digest of the last.
    error: u64,
    was_retry: bool,
    keeps_failing: bool,
    /// When, and with which error.
    announced: Option<(Instant, u64)>,
}

impl Trouble {
    fn bytes(&self) -> usize {
        KEY_BYTES + self.records.iter().map(|record| record.len()).sum::<usize>()
    }

    fn is_due(&self, now: Instant) -> bool {
        let due = match self.announced {
            None => self.since + TIME_TO_ANNOUNCE,
            Some((time, error)) if error == self.error => time + REPEAT,
            Some((time, _)) => time + REPEAT_FOR_A_NEW_ERROR,
        };
        self.keeps_failing && due <= now
    }
}

impl Troubled {
    /// Past half of `most_bytes` a key keeps only its last run, and past all of it a further key is not taken.
    pub fn add(&mut self, run: &Ended<'_>, record: &[u8], failures: u32, most_bytes: usize, now: Instant) {
        let mut hasher = DefaultHasher::new();
        run.outcome.error().hash(&mut hasher);
        let error = hasher.finish();
        let is_retry = *run.trigger == Trigger::Retry;
        let mut trouble = self.remove(run.key).unwrap_or(Trouble {
            since: now,
            records: VecDeque::new(),
            error,
            was_retry: false,
            keeps_failing: false,
            announced: None,
        });
        if is_retry && trouble.was_retry && trouble.error == error {
            trouble.records.pop_front();
        }
        trouble.records.push_front(record.into());
        trouble.records.truncate(if self.bytes < most_bytes / 2 { RUNS_PER_KEY } else { 1 });
        trouble.error = error;
        trouble.was_retry = is_retry;
        trouble.keeps_failing = failures >= FAILURES_TO_ANNOUNCE || matches!(run.outcome, Outcome::Terminal(_));
        if self.bytes + trouble.bytes() <= most_bytes {
            self.bytes += trouble.bytes();
            self.keys.insert(run.key.clone(), trouble);
        }
    }

    pub fn forget(&mut self, key: &Key) {
        if !self.keys.is_empty() && self.remove(key).is_some() && self.keys.is_empty() {
            self.keys.shrink_to_fit();
        }
    }

    fn remove(&mut self, key: &Key) -> Option<Trouble> {
        let trouble = self.keys.remove(key)?;
        self.bytes -= trouble.bytes();
        Some(trouble)
    }

    /// A key that is to be announced now, and then counts as announced. One that never has been comes first.
    pub fn take_due(&mut self, now: Instant) -> Option<Key> {
        let due = self.keys.iter_mut().filter(|(_, trouble)| trouble.is_due(now));
        let (key, trouble) = due.min_by_key(|(_, trouble)| (trouble.announced.map(|(time, _)| time), trouble.since))?;
        trouble.announced = Some((now, trouble.error));
        Some(key.clone())
    }

    /// The newest first.
    pub fn records(&self, key: &Key) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.keys.get(key).into_iter().flat_map(|trouble| &trouble.records).map(|record| &**record)
    }

    pub fn last_records(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.values().filter_map(|trouble| trouble.records.front()).map(|record| &**record)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
