//! What a controller has done lately, for the status page. It is bounded, and holds names and errors but no objects.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Outcome, Trigger};
use crate::cluster::Key;
use bulkhead_telemetry::status::{Activity, FailingKey, PastReconcile};

/// Latency is taken over this many runs.
const REMEMBERED_RUNS: usize = 100;
const REMEMBERED_FAILURES: usize = 1000;
const SHOWN: usize = 20;
const RATE_SECONDS: u64 = 60;

/// One run that has ended.
pub(super) struct Ended {
    pub key: Key,
    pub trigger: Trigger,
    pub id: u64,
    pub took: Duration,
}

pub(super) struct History {
    pub reconciles: u64,
    pub errors: u64,
    began: Instant,
    /// The newest first, each with its time, its result and the delay until the next.
    runs: VecDeque<(Ended, Timestamp, &'static str, Option<Duration>)>,
    /// Seconds since `began` in which runs ended, and how many.
    seconds: VecDeque<(u64, u32)>,
    failing: BTreeMap<Key, FailingKey>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            reconciles: 0,
            errors: 0,
            began: Instant::now(),
            runs: VecDeque::new(),
            seconds: VecDeque::new(),
            failing: BTreeMap::new(),
        }
    }
}

impl History {
    /// `next` is the delay until the key's next run, and `known` whether the host still keeps the key.
    pub fn add(&mut self, run: Ended, outcome: &Outcome, next: Option<Duration>, known: bool) {
        let now = Timestamp::now();
        let second = self.began.elapsed().as_secs();
        self.reconciles += 1;
        self.errors += u64::from(outcome.error().is_some());
        let earlier = self.failing.remove(&run.key).map_or(0, |failing| failing.failures);
        if let Some(error) = outcome.error().filter(|_| known && self.failing.len() < REMEMBERED_FAILURES) {
            let key = run.key.to_string();
            let error = error[..error.floor_char_boundary(1024)].into();
            let next_retry = next.and_then(|delay| now.checked_add(delay).ok());
            self.failing
                .insert(run.key.clone(), FailingKey { key, error, failures: earlier.saturating_add(1), next_retry });
        }
        let result = match outcome {
            Outcome::Done => "done",
            Outcome::RequeueAfter(_) => "requeued",
            Outcome::Retry { .. } => "failed",
            Outcome::Terminal(_) => "gave up",
        };
        self.runs.truncate(REMEMBERED_RUNS - 1);
        self.runs.push_front((run, now, result, next));
        match self.seconds.front_mut() {
            Some((latest, count)) if *latest == second => *count += 1,
            _ => self.seconds.push_front((second, 1)),
        }
        self.seconds.truncate(RATE_SECONDS as usize);
    }

    /// The controller has stopped working, so no retry is due.
    pub fn forget_failures(&mut self) {
        self.failing.clear();
    }

    pub fn activity(&self) -> Activity {
        let now = self.began.elapsed().as_secs();
        let lately =
            self.seconds.iter().filter(|(second, _)| now - second < RATE_SECONDS).map(|(_, count)| f64::from(*count));
        let mut times: Vec<_> = self.runs.iter().map(|(run, ..)| run.took).collect();
        times.sort();
        let percentile = |percent: usize| times.get(times.len() * percent / 100).map(Duration::as_secs_f64);
        let recent = self.runs.iter().take(SHOWN).map(|(run, ended, result, next)| PastReconcile {
            id: format!("{:016x}", run.id),
            key: run.key.to_string(),
            trigger: run.trigger.to_string(),
            result: (*result).into(),
            ended: *ended,
            seconds: run.took.as_secs_f64(),
            next: next.and_then(|delay| ended.checked_add(delay).ok()),
        });
        Activity {
            per_second: lately.fold(0.0, |sum, count| sum + count) / (now + 1).min(RATE_SECONDS) as f64,
            p50_seconds: percentile(50),
            p99_seconds: percentile(99),
            failing_keys: self.failing.len(),
            failing: self.failing.values().take(SHOWN).cloned().collect(),
            recent: recent.collect(),
        }
    }
}
