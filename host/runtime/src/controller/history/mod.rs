//! What a controller has done, for the status and for `bulkhead explain`. It holds names and errors, but no objects.
//!
//! Each run becomes one compact [record], which is kept in up to three places:
//!
//! - among the controller's most [recent] runs;
//! - as the [last run](last_runs) of its key;
//! - with the runs that led up to it, if it has [failed](troubled).
//!
//! Each place has a bound that grows with the number of keys, so healthy keys never push out those in trouble, and
//! remembering stays small beside the caches. All of it counts against the plugin in the memory budget.

mod bytes;
mod last_runs;
mod recent;
mod record;
#[cfg(test)]
mod tests;
mod troubled;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bulkhead_budget::Charge;
use bulkhead_telemetry::explanation::{ExplainedCall, ExplainedRun};
use bulkhead_telemetry::status::Activity;
use jiff::Timestamp;
pub(super) use record::{Ended, Remembered};
pub(super) use troubled::REPEAT;

use self::bytes::{Words, push_framed};
use self::last_runs::LastRuns;
use self::recent::Recent;
use self::troubled::Troubled;
use super::Notes;
use crate::cluster::Key;

/// Latency is taken over this many runs.
const TIMED_RUNS: usize = 100;
/// The buffer in which records are written keeps this size between runs.
const USUAL_RECORD_BYTES: usize = 256;
const SHOWN_IN_STATUS: usize = 20;
const SHOWN_OF_A_KEY: usize = 5;
const RATE_SECONDS: u64 = 60;

const LAST_RUNS: Bound = Bound { per_key: 256, least: 32 << 10, most: 720 << 10 };
const TROUBLED: Bound = Bound { per_key: 2 << 10, least: 64 << 10, most: 2 << 20 };

/// In bytes.
struct Bound {
    per_key: usize,
    least: usize,
    most: usize,
}

impl Bound {
    fn for_keys(&self, count: usize) -> usize {
        count.saturating_mul(self.per_key).clamp(self.least, self.most)
    }
}

pub(super) struct History {
    pub reconciles: u64,
    pub errors: u64,
    began: Instant,
    /// Seconds since `began` in which runs ended, and how many.
    seconds: VecDeque<(u64, u32)>,
    /// The newest first.
    latencies: VecDeque<f32>,
    recent: Recent,
    last_runs: LastRuns,
    troubled: Troubled,
    /// No more than the controller has workers.
    running: Vec<(Key, Arc<Notes>)>,
    buffer: Vec<u8>,
    words: Words,
    memory: Charge,
}

/// The last run of each key, to be read without the controller's lock.
pub(super) struct Snapshot {
    records: Vec<u8>,
    words: Words,
}

impl Snapshot {
    pub fn runs(&self) -> impl Iterator<Item = Remembered> {
        last_runs::records(&self.records).filter_map(|(_, record)| record::read(record, &self.words))
    }
}

/// Remembering.
impl History {
    pub fn new(memory: Charge) -> Self {
        Self {
            reconciles: 0,
            errors: 0,
            began: Instant::now(),
            seconds: VecDeque::new(),
            latencies: VecDeque::new(),
            recent: Recent::default(),
            last_runs: LastRuns::default(),
            troubled: Troubled::default(),
            running: Vec::new(),
            buffer: Vec::new(),
            words: Words::default(),
            memory,
        }
    }

    pub fn begin(&mut self, key: &Key, notes: &Arc<Notes>) {
        self.running.push((key.clone(), notes.clone()));
    }

    /// `failures` is 0 for a key that the host does not keep. The controller has `key_count` keys.
    pub fn add(&mut self, run: &Ended<'_>, failures: u32, key_count: usize, now: Instant) {
        self.running.retain(|(key, _)| key != run.key);
        self.count(run, now);
        record::write(run, Timestamp::now(), &mut self.words, &mut self.buffer);
        let record = &self.buffer;
        self.last_runs.insert(record, LAST_RUNS.for_keys(key_count));
        match failures {
            0 => self.troubled.forget(run.key),
            _ => self.troubled.add(run, record, failures, TROUBLED.for_keys(key_count), now),
        }
        self.recent.push(record);
        self.buffer.clear();
        self.buffer.shrink_to(USUAL_RECORD_BYTES);
    }

    fn count(&mut self, run: &Ended<'_>, now: Instant) {
        self.reconciles += 1;
        self.errors += u64::from(run.outcome.error().is_some());
        self.latencies.truncate(TIMED_RUNS - 1);
        self.latencies.push_front(run.took.as_secs_f32());
        let second = now.saturating_duration_since(self.began).as_secs();
        match self.seconds.front_mut() {
            Some((latest, count)) if *latest >= second => *count += 1,
            _ => self.seconds.push_front((second, 1)),
        }
        self.seconds.truncate(RATE_SECONDS as usize);
    }

    /// Counts what it holds in the memory budget, and `besides` too.
    pub fn publish_size(&self, besides: usize) {
        self.memory.set(self.bytes() + besides);
    }

    fn bytes(&self) -> usize {
        self.recent.bytes() + self.last_runs.bytes() + self.troubled.bytes() + self.words.bytes()
    }

    /// The controller has stopped working. What it remembers of each key would soon be out of date.
    pub fn forget_keys(&mut self) {
        self.last_runs = LastRuns::default();
        self.troubled = Troubled::default();
        self.publish_size(0);
    }

    pub fn count_in(&mut self, memory: Charge) {
        self.memory = memory;
    }

    pub fn has_trouble(&self) -> bool {
        !self.troubled.is_empty()
    }

    /// A key that keeps failing and is to be announced now.
    pub fn take_due(&mut self, now: Instant) -> Option<Key> {
        self.troubled.take_due(now)
    }

    pub fn forget_trouble(&mut self, key: &Key) {
        self.troubled.forget(key);
    }
}

/// Recalling.
impl History {
    /// With no failing keys and no fights, which others know.
    pub fn activity(&self) -> Activity {
        let now = self.began.elapsed().as_secs();
        let lately = self.seconds.iter().filter(|(second, _)| now.saturating_sub(*second) < RATE_SECONDS);
        let mut latencies = Vec::from(self.latencies.clone());
        latencies.sort_by(f32::total_cmp);
        let percentile = |percent: usize| {
            let seconds = latencies.get(latencies.len() * percent / 100)?;
            Some(Duration::from_secs_f32(*seconds).as_secs_f64())
        };
        let recent = self.recent.records().take(SHOWN_IN_STATUS).filter_map(|record| self.read(&record));
        Activity {
            per_second: lately.fold(0.0, |sum, (_, count)| sum + f64::from(*count))
                / (now + 1).min(RATE_SECONDS) as f64,
            p50_seconds: percentile(50),
            p99_seconds: percentile(99),
            failing_keys: 0,
            failing: Vec::new(),
            fights: Vec::new(),
            recent: recent.map(|run| run.summary).collect(),
        }
    }

    pub fn last_error(&self, key: &Key) -> Option<String> {
        let record = self.troubled.records(key).next().or_else(|| self.last_runs.get(&record::bytes_of_key(key)))?;
        self.read(record)?.error
    }

    /// The newest first. Of retries that have failed alike, only the last is among them.
    pub fn runs_of(&self, key: &Key) -> Vec<ExplainedRun> {
        let own = record::bytes_of_key(key);
        let recent: Vec<_> = self.recent.records().filter(|record| record.starts_with(&own)).collect();
        let recent = recent.iter().map(Vec::as_slice);
        let mut runs = Vec::<ExplainedRun>::new();
        // Each place has the key's newest runs or none, so what the next one adds is older.
        for run in
            recent.chain(self.troubled.records(key)).chain(self.last_runs.get(&own)).filter_map(|it| self.read(it))
        {
            if runs.iter().all(|newer| newer.summary.id != run.summary.id) {
                runs.push(run);
            }
        }
        let is_retry = |run: &ExplainedRun| run.summary.trigger == "retry";
        runs.dedup_by(|older, newer| is_retry(older) && is_retry(newer) && older.error == newer.error);
        runs.truncate(SHOWN_OF_A_KEY);
        runs
    }

    /// The call that the key's run is waiting for.
    pub fn pending_call(&self, key: &Key) -> Option<ExplainedCall> {
        let (_, notes) = self.running.iter().rfind(|(running, _)| running == key)?;
        notes.pending().as_ref().map(record::pending_call)
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut records = Vec::with_capacity(self.bytes());
        self.last_runs.iter().chain(self.troubled.last_records()).for_each(|record| push_framed(&mut records, record));
        Snapshot { records, words: self.words.clone() }
    }

    fn read(&self, record: &[u8]) -> Option<ExplainedRun> {
        record::read(record, &self.words).map(|remembered| remembered.run)
    }
}
