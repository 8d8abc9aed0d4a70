//! The work queue: a state machine that is told the time, and so runs as well on a virtual clock.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt::Display;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Trigger;
use crate::cluster::Key;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);
/// A later time might not fit in an `Instant`.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    RequeueAfter(Duration),
    Retry { message: String, max_delay: Option<Duration> },
    Terminal(String),
}

impl Outcome {
    pub fn retry(message: impl Display) -> Self {
        Self::Retry { message: message.to_string(), max_delay: None }
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Done | Self::RequeueAfter(_) => None,
            Self::Retry { message, .. } | Self::Terminal(message) => Some(message),
        }
    }

    /// The same outcome, with its error in other words.
    #[must_use]
    pub fn map_error(&self, reword: impl FnOnce(&str) -> String) -> Self {
        match self {
            Self::Done | Self::RequeueAfter(_) => self.clone(),
            Self::Retry { message, max_delay } => Self::Retry { message: reword(message), max_delay: *max_delay },
            Self::Terminal(message) => Self::Terminal(reword(message)),
        }
    }
}

/// Classes of waiting keys, most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Change,
    Timer,
    Backlog,
}

/// Whose turn it is, if it has a key: changes get most, and no priority starves.
const TURNS: [Priority; 6] =
    [Priority::Change, Priority::Change, Priority::Timer, Priority::Change, Priority::Change, Priority::Backlog];

enum Phase {
    Waiting {
        priority: Priority,
        trigger: Trigger,
        since: Instant,
    },
    /// `again` is the first trigger since the run began, and `later` the earliest time that it has been added for.
    Running {
        again: Option<Trigger>,
        later: Option<Box<(Instant, Option<Trigger>)>>,
    },
    /// With a trigger, that is being held back. Without one, the key's own timer is set.
    Sleeping {
        until: Instant,
        trigger: Option<Trigger>,
    },
    /// After a terminal error, only a trigger runs the key.
    GivenUp,
}

struct Slot {
    phase: Phase,
    failures: u32,
}

/// What lies ahead of a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Prospect {
    Queued,
    Running,
    Timer(Instant),
    HeldBack(Instant),
    GivenUp,
}

/// Where a key stands in the queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Standing {
    pub prospect: Prospect,
    /// In a row.
    pub failures: u32,
}

impl Slot {
    fn standing(&self) -> Standing {
        let prospect = match &self.phase {
            Phase::Waiting { .. } => Prospect::Queued,
            Phase::Running { .. } => Prospect::Running,
            Phase::Sleeping { until, trigger: None } => Prospect::Timer(*until),
            Phase::Sleeping { until, trigger: Some(_) } => Prospect::HeldBack(*until),
            Phase::GivenUp => Prospect::GivenUp,
        };
        Standing { prospect, failures: self.failures }
    }
}

/// A key that is to run now.
pub(super) struct Job {
    pub key: Key,
    pub trigger: Trigger,
    pub waited: Duration,
    pub failures: u32,
}

/// A key with nothing ahead of it and no failure behind it takes no room here.
#[derive(Default)]
pub(super) struct Queue {
    slots: HashMap<Key, Slot>,
    /// A key that moves up leaves its old entry behind, to be skipped.
    by_priority: [VecDeque<Key>; 3],
    timers: BTreeSet<(Instant, Key)>,
    waiting: usize,
    turn: usize,
    key_bytes: usize,
}

impl Queue {
    /// Runs the key as soon as its priority allows, whatever timer it had. Returns whether that is one run more.
    pub fn add(&mut self, key: &Key, priority: Priority, trigger: Trigger, now: Instant) -> bool {
        let slot = slot_of(&mut self.slots, &mut self.key_bytes, key);
        match &mut slot.phase {
            Phase::Running { again: Some(_), .. } => return false,
            Phase::Running { again, .. } => {
                *again = Some(trigger);
                return true;
            }
            Phase::Waiting { priority: current, trigger: first, .. } => {
                if priority < *current {
                    (*current, *first) = (priority, trigger);
                    self.by_priority[priority as usize].push_back(key.clone());
                }
                return false;
            }
            Phase::Sleeping { until, .. } => drop(self.timers.remove(&(*until, key.clone()))),
            Phase::GivenUp => {}
        }
        slot.phase = Phase::Waiting { priority, trigger, since: now };
        self.by_priority[priority as usize].push_back(key.clone());
        self.waiting += 1;
        true
    }

    /// Runs the key after the delay, unless it starts a run sooner.
    pub fn add_after(&mut self, key: &Key, delay: Duration, now: Instant) {
        self.add_at(key, now + LONGEST_DELAY.min(delay), None);
    }

    /// Like `add_after`. With a trigger, that is held back until then.
    pub fn add_at(&mut self, key: &Key, at: Instant, trigger: Option<Trigger>) {
        let slot = slot_of(&mut self.slots, &mut self.key_bytes, key);
        match &mut slot.phase {
            Phase::Waiting { .. } => return,
            Phase::Running { later: Some(later), .. } if later.0 <= at => return,
            Phase::Running { later, .. } => return *later = Some(Box::new((at, trigger))),
            Phase::Sleeping { until, .. } if *until <= at => return,
            Phase::Sleeping { until, .. } => drop(self.timers.remove(&(*until, key.clone()))),
            Phase::GivenUp => {}
        }
        slot.phase = Phase::Sleeping { until: at, trigger };
        self.timers.insert((at, key.clone()));
    }

    /// Moves the keys whose time has come into the queue, and returns how many.
    pub fn fire_timers(&mut self, now: Instant) -> u64 {
        let mut fired = 0;
        while let Some((due, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            let trigger = match self.slots.get(&key) {
                Some(Slot { phase: Phase::Sleeping { trigger: Some(held_back), .. }, .. }) => held_back.clone(),
                Some(Slot { failures: 1.., .. }) => Trigger::Retry,
                _ => Trigger::Requeue,
            };
            self.add(&key, Priority::Timer, trigger, due);
            fired += 1;
        }
        fired
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// Takes the next key, which counts as running until `finish`.
    pub fn next(&mut self, now: Instant) -> Option<Job> {
        (0..TURNS.len()).find_map(|_| {
            self.turn = (self.turn + 1) % TURNS.len();
            self.take_from(TURNS[self.turn], now)
        })
    }

    fn take_from(&mut self, from: Priority, now: Instant) -> Option<Job> {
        while let Some(key) = self.by_priority[from as usize].pop_front() {
            if let Some(slot) = self.slots.get_mut(&key)
                && let Phase::Waiting { priority, trigger, since } = &slot.phase
                && *priority == from
            {
                let waited = now.saturating_duration_since(*since);
                let job = Job { key, trigger: trigger.clone(), waited, failures: slot.failures };
                slot.phase = Phase::Running { again: None, later: None };
                self.waiting -= 1;
                return Some(job);
            }
        }
        None
    }

    /// Ends a run, and returns the delay until the next one if one is due.
    pub fn finish(&mut self, key: &Key, outcome: &Outcome, now: Instant) -> Option<Duration> {
        let slot = self.slots.get_mut(key)?;
        let Phase::Running { again, later } = std::mem::replace(&mut slot.phase, Phase::GivenUp) else { return None };
        let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(slot.failures)).min(LONGEST_BACKOFF);
        slot.failures = if outcome.error().is_some() { slot.failures.saturating_add(1) } else { 0 };
        if let Some(trigger) = again {
            self.add(key, Priority::Change, trigger, now);
            return Some(Duration::ZERO);
        }
        let delay = match outcome {
            Outcome::Done | Outcome::Terminal(_) => None,
            Outcome::RequeueAfter(delay) => Some(LONGEST_DELAY.min(*delay)),
            Outcome::Retry { max_delay, .. } => Some(backoff.min(max_delay.unwrap_or(backoff)).max(FIRST_BACKOFF)),
        };
        if let Some(delay) = delay {
            slot.phase = Phase::Sleeping { until: now + delay, trigger: None };
            self.timers.insert((now + delay, key.clone()));
        }
        if let Some((until, trigger)) = later.map(|later| *later) {
            self.add_at(key, until, trigger);
            return Some(until.saturating_duration_since(now).min(delay.unwrap_or(LONGEST_DELAY)));
        }
        if *outcome == Outcome::Done {
            self.forget(key);
        }
        delay
    }

    /// Drops the failures of a key that has no run ahead.
    pub fn forget(&mut self, key: &Key) {
        self.key_bytes -= self.slots.remove(key).map_or(0, |_| key.size());
        if self.slots.is_empty() {
            // The room that a backlog took is given back.
            self.slots.shrink_to(32);
            self.by_priority.iter_mut().for_each(|priority| {
                priority.clear();
                priority.shrink_to(32);
            });
        }
    }

    /// Moves these running keys to a queue of their own.
    pub fn split_off<'a>(&mut self, running: impl Iterator<Item = &'a Key>) -> Self {
        let slots: HashMap<_, _> = running.filter_map(|key| self.slots.remove_entry(key)).collect();
        let key_bytes: usize = slots.keys().map(Key::size).sum();
        self.key_bytes -= key_bytes;
        Self { slots, key_bytes, ..Self::default() }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let in_order = self.by_priority.iter().map(VecDeque::capacity).sum::<usize>() + 4 * self.timers.len();
        self.key_bytes + self.slots.capacity() * size_of::<(Key, Slot)>() + in_order * size_of::<Key>()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.slots.keys()
    }

    pub fn standing(&self, key: &Key) -> Option<Standing> {
        self.slots.get(key).map(Slot::standing)
    }

    pub fn standings(&self) -> impl Iterator<Item = (&Key, Standing)> {
        self.slots.iter().map(|(key, slot)| (key, slot.standing()))
    }

    /// How many keys wait for a worker.
    pub fn depth(&self) -> usize {
        self.waiting
    }

    /// How many keys are waiting, running, sleeping or have failed.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.slots.contains_key(key)
    }
}

fn slot_of<'a>(slots: &'a mut HashMap<Key, Slot>, key_bytes: &mut usize, key: &Key) -> &'a mut Slot {
    slots.entry(key.clone()).or_insert_with(|| {
        *key_bytes += key.size();
        Slot { phase: Phase::GivenUp, failures: 0 }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn key(number: usize) -> Key {
        Key::new(None, &number.to_string())
    }

    fn run(queue: &mut Queue, outcome: &Outcome, now: Instant) -> (Key, Option<Duration>) {
        queue.fire_timers(now);
        let job = queue.next(now).expect("a key is due");
        let delay = queue.finish(&job.key, outcome, now);
        (job.key, delay)
    }

    #[test]
    fn a_delayed_key_keeps_its_earliest_time_even_through_a_run() {
        let now = Instant::now();
        let key = Key::new(None, "a");
        let mut queue = Queue::default();
        [9, 5, 7].into_iter().for_each(|seconds| queue.add_after(&key, Duration::from_secs(seconds), now));
        let due = now + Duration::from_secs(5);
        assert_eq!((queue.next_timer(), queue.fire_timers(now), queue.fire_timers(due)), (Some(due), 0, 1));

        assert!(queue.next(due).is_some());
        queue.add_after(&key, Duration::from_secs(3), due);
        assert_eq!(queue.finish(&key, &Outcome::Done, due), Some(Duration::from_secs(3)));
    }

    #[test]
    fn any_number_of_triggers_during_a_run_queue_one_more() {
        let mut queue = Queue::default();
        let now = Instant::now();
        queue.add(&key(0), Priority::Change, Trigger::Start, now);
        queue.next(now).unwrap();
        assert_eq!((0..1000).filter(|_| queue.add(&key(0), Priority::Change, Trigger::Enqueue, now)).count(), 1);
        assert!(queue.next(now).is_none());
        queue.finish(&key(0), &Outcome::Done, now);
        assert_eq!(run(&mut queue, &Outcome::Done, now), (key(0), None));
        assert_eq!(queue.len(), 0);
    }

    #[test]
    fn backoff_doubles_to_its_cap_and_only_success_resets_it() {
        let mut queue = Queue::default();
        let mut now = Instant::now();
        let failure = Outcome::retry("no");
        queue.add(&key(0), Priority::Change, Trigger::Start, now);
        for attempt in 0..40 {
            let delay = run(&mut queue, &failure, now).1.unwrap();
            assert_eq!(delay, (FIRST_BACKOFF * (1 << attempt.min(20))).min(LONGEST_BACKOFF));
            now += delay;
        }
        let capped = Outcome::Retry { message: String::new(), max_delay: Some(Duration::from_secs(3)) };
        assert_eq!(run(&mut queue, &capped, now).1, Some(Duration::from_secs(3)));
        for (outcome, delay) in [(Outcome::Terminal(String::new()), None), (failure.clone(), Some(LONGEST_BACKOFF))] {
            queue.add(&key(0), Priority::Change, Trigger::Enqueue, now);
            assert_eq!(run(&mut queue, &outcome, now).1, delay);
        }
        queue.add(&key(0), Priority::Change, Trigger::Enqueue, now);
        run(&mut queue, &Outcome::RequeueAfter(Duration::ZERO), now);
        assert_eq!(run(&mut queue, &failure, now).1, Some(FIRST_BACKOFF));
    }

    #[test]
    fn a_trigger_that_is_held_back_is_neither_lost_nor_in_the_way_of_another() {
        let mut queue = Queue::default();
        let now = Instant::now();
        let until = now + Duration::from_secs(5);
        queue.add(&key(0), Priority::Change, Trigger::Start, now);
        queue.next(now).unwrap();
        queue.add_at(&key(0), until, Some(Trigger::Enqueue));
        assert_eq!(queue.finish(&key(0), &Outcome::Done, now), Some(until - now));
        assert_eq!((queue.fire_timers(now), queue.fire_timers(until)), (0, 1));
        assert_eq!(queue.next(until).unwrap().trigger, Trigger::Enqueue);

        queue.add_at(&key(1), until, Some(Trigger::Enqueue));
        queue.add(&key(1), Priority::Change, Trigger::Manual, now);
        assert_eq!(run(&mut queue, &Outcome::Done, now), (key(1), None));
        assert_eq!(queue.next_timer(), None);
    }

    #[test]
    fn an_edit_overtakes_the_backlog_which_still_drains_beside_constant_work() {
        let mut queue = Queue::default();
        let now = Instant::now();
        (0..5000).for_each(|number| _ = queue.add(&key(number), Priority::Backlog, Trigger::Start, now));
        queue.add(&key(4999), Priority::Change, Trigger::Enqueue, now);
        assert!((0..2).any(|_| run(&mut queue, &Outcome::Done, now).0 == key(4999)));

        let mut ran = HashSet::new();
        for _ in 0..5000 * TURNS.len() {
            queue.add(&key(9000), Priority::Change, Trigger::Enqueue, now);
            queue.add(&key(9001), Priority::Timer, Trigger::Requeue, now);
            ran.insert(run(&mut queue, &Outcome::Done, now).0);
        }
        assert!((1..4999).chain([9000, 9001]).all(|number| ran.contains(&key(number))));
    }

    #[test]
    fn at_random_no_key_runs_twice_at_once_early_or_never() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut queue = Queue::default();
            let mut now = Instant::now();
            // When each key may next run, and the keys that are running.
            let mut due = HashMap::<Key, Instant>::new();
            let mut running = Vec::<Key>::new();
            for step in 0..600 {
                let draining = step >= 400;
                now += Duration::from_millis(if draining { 2_000_000 } else { random.u64(0..20) });
                queue.fire_timers(now);
                if !draining && random.bool() {
                    let key = key(random.usize(0..8));
                    let priority = TURNS[random.usize(0..TURNS.len())];
                    queue.add(&key, priority, Trigger::Enqueue, now);
                    due.insert(key, now);
                }
                if let Some(job) = queue.next(now) {
                    assert!(!running.contains(&job.key), "seed {seed}");
                    assert!(due.remove(&job.key).is_some_and(|due| due <= now), "seed {seed}");
                    running.push(job.key);
                }
                if !running.is_empty() && (draining || random.bool()) {
                    let key = running.swap_remove(random.usize(0..running.len()));
                    let outcome = match if draining { 0 } else { random.u8(0..4) } {
                        0 => Outcome::Done,
                        1 => Outcome::RequeueAfter(Duration::from_millis(random.u64(0..200))),
                        2 => Outcome::retry(""),
                        _ => Outcome::Terminal(String::new()),
                    };
                    if let Some(delay) = queue.finish(&key, &outcome, now) {
                        due.entry(key).or_insert(now + delay);
                    }
                }
            }
            assert!(due.is_empty() && queue.depth() == 0 && queue.next_timer().is_none(), "seed {seed}");
        }
    }
}
