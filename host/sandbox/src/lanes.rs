//! Where guests run, and for how long.
//!
//! A call starts in the fast lane. If it outruns its first time slice, or its plugin has lately been using much CPU
//! while others run too, it goes on in the slow lane, whose threads the kernel gives a lower priority. So a brief
//! reconcile never queues behind a long one, and neither lane is the one that serves watches and probes.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use bulkhead_budget::Throttle;
use bulkhead_budget::cpu::give_way;
use bulkhead_telemetry::metrics::METRICS;
use bulkhead_telemetry::usage::Usage;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::Engine;

use crate::neighbours::Neighbours;
use crate::ticker::Ticker;
use crate::turn;
use bulkhead_capability::Limits;

const FIRST_SLICE: Duration = Duration::from_millis(5);
/// Roughly the host's own work around a call, which is most of what a flood of empty calls costs.
const CALL_OVERHEAD: Duration = Duration::from_micros(100);
const MOST_THREADS: usize = 8;

/// Why a call was ended from outside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    Cpu,
    Timeout,
    Cancelled,
    /// Its memory is needed.
    Revoked,
}

/// What can end a call from outside.
#[derive(Clone)]
pub struct Signals {
    pub cancelled: CancellationToken,
    pub revoked: CancellationToken,
}

/// One plugin's use of the CPU.
pub struct Meter {
    usage: Arc<Usage>,
    throttle: Option<Throttle>,
    throttled: IntCounter,
}

impl Meter {
    pub fn new(usage: Arc<Usage>) -> Self {
        let throttled = METRICS.throttled.with_label_values(&[usage.plugin()]);
        Self { usage, throttle: Some(Throttle::new(Instant::now())), throttled }
    }

    /// For calls that start on threads where no reconcile runs. Only one that outruns its first slice is moved.
    pub fn unthrottled(usage: Arc<Usage>) -> Self {
        Self { throttle: None, ..Self::new(usage) }
    }

    /// Whether a call may start in the fast lane.
    fn admit(&self, neighbours: &Mutex<Neighbours>) -> bool {
        let Some(throttle) = &self.throttle else { return true };
        let now = Instant::now();
        // The way to the slow lane and back costs more than a brief call, and helps nobody if no other plugin runs.
        let has_neighbour = neighbours.lock().note(self.usage.plugin(), now);
        let admitted = !has_neighbour || throttle.available(now) >= FIRST_SLICE;
        throttle.spend(CALL_OVERHEAD, now);
        if !admitted {
            self.throttled.inc();
        }
        admitted
    }

    fn charge(&self, used: Duration, neighbours: &Mutex<Neighbours>) {
        let now = Instant::now();
        self.usage.add_cpu(used);
        self.throttle.iter().for_each(|throttle| throttle.spend(used, now));
        neighbours.lock().note(self.usage.plugin(), now);
    }
}

pub struct Lanes {
    /// One thread each: passing brief work between threads costs more than the work.
    fast: Vec<Handle>,
    slow: Handle,
    ticker: Arc<Ticker>,
    neighbours: Arc<Mutex<Neighbours>>,
    _stop: DropGuard,
}

impl Lanes {
    pub fn new(engines: Vec<Engine>) -> std::io::Result<Self> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let stop = CancellationToken::new();
        // A thread owns each runtime: the lanes' last user may be a task, which must not wait for one to end.
        let run = |name: &str, runtime: Runtime| {
            let handle = runtime.handle().clone();
            let stopped = stop.clone().cancelled_owned();
            thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(stopped)).map(|_| handle)
        };
        let mut fast = Builder::new_current_thread();
        // An event wakes its controller from another thread, and by default would wait for 31 of a neighbour's tasks.
        fast.enable_all().global_queue_interval(2);
        let fast = (0..threads).map(|_| run("fast-guests", fast.build()?));
        let mut slow = Builder::new_multi_thread();
        slow.worker_threads(threads).thread_name("slow-guests").enable_time().on_thread_start(give_way);
        Ok(Self {
            fast: fast.collect::<Result<_, _>>()?,
            slow: run("slow-lane", slow.build()?)?,
            ticker: Arc::new(Ticker::start(engines)?),
            neighbours: Arc::default(),
            _stop: stop.drop_guard(),
        })
    }

    pub fn fast(&self) -> &[Handle] {
        &self.fast
    }

    pub fn slow(&self) -> &Handle {
        &self.slow
    }

    /// Runs `call` within the limits. It has been dropped by the time that this returns.
    ///
    /// With `urgent`, the caller is in the fast lane and the call may start there.
    pub async fn run<T: Send + 'static>(
        &self,
        call: BoxFuture<'static, T>,
        meter: &Arc<Meter>,
        limits: &Limits,
        signals: Signals,
        urgent: bool,
    ) -> Result<T, Interruption> {
        let mut call = Metered {
            call,
            used: Duration::ZERO,
            deadline: Instant::now() + limits.timeout(),
            meter: meter.clone(),
            ticker: self.ticker.clone(),
            neighbours: self.neighbours.clone(),
            signals,
        };
        if urgent && meter.admit(&self.neighbours) {
            match call.until(FIRST_SLICE).await {
                Err(Interruption::Cpu) => {}
                ended => return ended,
            }
        }
        let cpu = limits.cpu();
        AbortOnDropHandle::new(self.slow.spawn(async move { call.until(cpu).await }))
            .await
            .unwrap_or(Err(Interruption::Cancelled))
    }
}

struct Metered<T> {
    call: BoxFuture<'static, T>,
    used: Duration,
    deadline: Instant,
    meter: Arc<Meter>,
    ticker: Arc<Ticker>,
    neighbours: Arc<Mutex<Neighbours>>,
    signals: Signals,
}

impl<T> Metered<T> {
    /// A guest yields at each tick, which is when its limits are looked at.
    async fn until(&mut self, most_cpu: Duration) -> Result<T, Interruption> {
        let call = poll_fn(|context| {
            let (poll, used) = turn::take(|| self.ticker.during(|| self.call.as_mut().poll(context)));
            self.used += used;
            self.meter.charge(used, &self.neighbours);
            if poll.is_pending() && self.used > most_cpu { Poll::Ready(Err(Interruption::Cpu)) } else { poll.map(Ok) }
        });
        tokio::select! {
            biased;
            () = self.signals.cancelled.cancelled() => Err(Interruption::Cancelled),
            () = self.signals.revoked.cancelled() => Err(Interruption::Revoked),
            ended = call => ended,
            () = tokio::time::sleep_until(self.deadline.into()) => Err(Interruption::Timeout),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_past_its_share_gives_way_as_soon_as_another_runs_on_any_thread() {
        let neighbours = Mutex::default();
        let busy = Meter::new(Usage::new("lanes-busy"));
        let starts_fast = || {
            // Its bucket stays empty, however long the test is held up.
            busy.throttle.as_ref().unwrap().spend(Duration::from_secs(1), Instant::now() + Duration::from_secs(60));
            busy.admit(&neighbours)
        };
        assert!(starts_fast());

        let reviewer = Meter::unthrottled(Usage::new("lanes-reviewer"));
        thread::scope(|scope| _ = scope.spawn(|| reviewer.charge(CALL_OVERHEAD, &neighbours)));
        assert!(!starts_fast());
        assert_eq!(busy.throttled.get(), 1);
        assert!(Meter::new(Usage::new("lanes-calm")).admit(&neighbours));
    }
}
