//! Hands a controller's keys to its reconciler, a bounded number at a time.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::history::Ended;
use super::queue::Job;
use super::{Controller, Notes, Outcome, Readiness, Run};

/// How often gauges of running work are brought up to date, and how often an idle controller looks around.
const BUSY_TICK: Duration = Duration::from_secs(1);
const IDLE_TICK: Duration = Duration::from_secs(60);

pub trait Reconciler: Send + Sync {
    /// Must end promptly once `run.cancelled` is.
    fn reconcile(&self, run: Run) -> BoxFuture<'_, Outcome>;
}

impl Controller {
    /// Runs every key, and then each as it is triggered, while the declared watches are filled.
    ///
    /// After `drain` no further key starts; `cancel` also ends those that are running. When this returns, none is. It
    /// may be called again later, and then starts afresh.
    pub async fn work(
        self: Arc<Self>,
        reconciler: Arc<dyn Reconciler>,
        drain: CancellationToken,
        cancel: CancellationToken,
    ) {
        let schedule = &self.schedule;
        let metrics = &self.schedule.metrics;
        let most = self.spec.concurrency as usize;
        let mut workers = JoinSet::new();
        let mut begun = false;
        let mut looked_around = Instant::now();
        self.catching_up.store(false, Ordering::Relaxed);
        metrics.most_workers.set(most as i64);
        while !drain.is_cancelled() && !cancel.is_cancelled() {
            let ready = self.readiness() == Readiness::Ready;
            if ready && !std::mem::replace(&mut begun, true) {
                schedule.begin();
            }
            let now = Instant::now();
            while ready && workers.len() < most {
                let Some(job) = schedule.next(now) else { break };
                workers.spawn(self.clone().run_job(job, reconciler.clone(), cancel.clone()));
            }
            self.publish_workers(workers.len());
            if now - looked_around >= IDLE_TICK {
                self.end_unused_watches();
                schedule.fights.sweep(now);
                looked_around = now;
            }

            let tick = now + if workers.is_empty() { IDLE_TICK } else { BUSY_TICK };
            let timer = schedule.next_timer().filter(|_| ready && workers.len() < most);
            tokio::select! {
                Some(_) = workers.join_next() => {}
                () = schedule.changed.notified() => {}
                () = tokio::time::sleep_until(timer.map_or(tick, |timer| timer.min(tick)).into()) => {}
                () = drain.cancelled() => {}
                () = cancel.cancelled() => {}
            }
        }
        while workers.join_next().await.is_some() {}
        schedule.end();
        self.start_events_over();
        self.watches.write().keep_only_declared_at_home();
        self.forget_keys();
        self.publish_workers(0);
    }

    async fn run_job(self: Arc<Self>, job: Job, reconciler: Arc<dyn Reconciler>, cancel: CancellationToken) {
        let began = Instant::now();
        let mut run = Run::new(self.clone(), job.key.clone(), job.trigger.clone(), cancel);
        run.failures = job.failures;
        let id = run.id;
        let notes = run.notes.clone();
        self.history.lock().begin(&job.key, &notes);
        // Were a fault in the host to end this task, the key would count as running for ever.
        let outcome = AssertUnwindSafe(reconciler.reconcile(run)).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|_| Outcome::retry("the host failed during the reconcile"));
        if outcome.error().is_some() {
            self.interrupt_events();
        }
        self.finish(&job, id, began, &outcome, &notes);

        let metrics = &self.schedule.metrics;
        metrics.waited.observe(job.waited.as_secs_f64());
        metrics.observe_duration(began.elapsed());
        match outcome {
            Outcome::Done => metrics.successes.inc(),
            Outcome::RequeueAfter(_) => metrics.requeues.inc(),
            Outcome::Retry { .. } => metrics.count_error(&metrics.retries),
            Outcome::Terminal(_) => metrics.count_error(&metrics.terminal_errors),
        }
    }

    fn finish(&self, Job { key, trigger, .. }: &Job, id: u64, began: Instant, outcome: &Outcome, notes: &Notes) {
        let now = Instant::now();
        let (steps, steps_left_out) = notes.take_steps();
        // Taken first, so that whoever finds the key at rest also finds this run, and the next run comes after it.
        let mut history = self.history.lock();
        let next = self.schedule.finish(key, outcome, now);
        let (failures, key_count) = self.schedule.view(|view| {
            let standing = outcome.error().and_then(|_| view.standing(key));
            (standing.map_or(0, |it| it.failures), view.key_count())
        });
        let ended = Ended { key, trigger, id, took: now - began, outcome, next, steps, steps_left_out };
        history.add(&ended, failures, key_count, now);
        history.publish_size(self.schedule.fights.bytes());
        if failures > 0 {
            self.troubled.notify_one();
        }
    }

    fn publish_workers(&self, count: usize) {
        let metrics = &self.schedule.metrics;
        let (total, longest) = self.schedule.unfinished();
        metrics.workers.set(count as i64);
        metrics.unfinished.set(total.as_secs_f64());
        metrics.longest_running.set(longest.as_secs_f64());
    }
}
