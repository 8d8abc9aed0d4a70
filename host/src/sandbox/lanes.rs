//! Where guests run, and for how long.
//!
//! A call starts in the fast lane. If it outruns its first time slice, or its plugin has lately been using much CPU, it
//! goes on in the slow lane, whose threads the kernel gives a lower priority. So a brief reconcile never queues behind
//! a long one, and neither lane is the one that serves watches and probes.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus::Counter;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::Engine;

use super::ticker::Ticker;
use super::{priority, turn};
use crate::capability::Limits;

const FIRST_SLICE: Duration = Duration::from_millis(5);
const MOST_THREADS: usize = 8;

/// Why a call was ended from outside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interruption {
    Cpu,
    Timeout,
    Cancelled,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Fast,
    Slow,
}

/// One plugin's use of the CPU.
pub struct Meter {
    total: Counter,
    /// When the plugin will have paid off its recent use.
    square_at: Mutex<Instant>,
}

impl Meter {
    /// A plugin may use one part in this many of a core for ever, and stay in the fast lane.
    const SHARE: u32 = 20;
    /// A call hardly holds up a neighbour until it has used this much, and so has a larger share until then.
    const BRIEF_CALL: Duration = Duration::from_millis(1);
    const BRIEF_SHARE: u32 = 4;
    /// Stands for the host's own work around a call, of which a flood of empty calls mostly consists.
    const ADMISSION: Duration = Duration::from_micros(500);
    const CREDIT: Duration = Duration::from_secs(4);
    const LONGEST_DEBT: Duration = Duration::from_secs(10);

    pub fn new(total: Counter) -> Self {
        Self { total, square_at: Mutex::new(Instant::now()) }
    }

    /// Whether a call may start in the fast lane.
    fn admit(&self) -> bool {
        let admitted = !self.is_in_debt();
        if admitted {
            self.owe(Self::ADMISSION);
        }
        admitted
    }

    /// For one turn of a call, which has now used `in_all`.
    fn charge(&self, lane: Lane, used: Duration, in_all: Duration) {
        self.total.inc_by(used.as_secs_f64());
        if in_all >= Self::BRIEF_CALL {
            self.owe(used * Self::SHARE);
        } else if lane == Lane::Fast {
            // So a burst of brief calls, as after a restart, leaves no debt behind it.
            self.owe(used * Self::BRIEF_SHARE);
        }
    }

    fn owe(&self, time: Duration) {
        let (now, mut square_at) = (Instant::now(), self.square_at.lock());
        *square_at = (now.max(*square_at) + time).min(now + Self::LONGEST_DEBT);
    }

    fn is_in_debt(&self) -> bool {
        *self.square_at.lock() > Instant::now() + Self::CREDIT
    }
}

pub struct Lanes {
    /// One thread each: passing brief work between threads costs more than the work.
    fast: Vec<Handle>,
    slow: Handle,
    ticker: Arc<Ticker>,
    _stop: DropGuard,
}

impl Lanes {
    pub fn new(engine: &Engine) -> std::io::Result<Self> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let stop = CancellationToken::new();
        // A thread owns each runtime: the lanes' last user may be a task, which must not wait for one to end.
        let run = |name: &str, runtime: Runtime| {
            let (handle, stopped) = (runtime.handle().clone(), stop.clone().cancelled_owned());
            thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(stopped)).map(|_| handle)
        };
        let mut fast = Builder::new_current_thread();
        // An event wakes its controller from another thread, and by default would wait for 31 of a neighbour's tasks.
        fast.enable_all().global_queue_interval(2);
        let fast = (0..threads).map(|_| run("fast-guests", fast.build()?));
        let mut slow = Builder::new_multi_thread();
        slow.worker_threads(threads).thread_name("slow-guests").enable_time().on_thread_start(priority::give_way);
        Ok(Self {
            fast: fast.collect::<Result<_, _>>()?,
            slow: run("slow-lane", slow.build()?)?,
            ticker: Arc::new(Ticker::start(engine.clone())?),
            _stop: stop.drop_guard(),
        })
    }

    pub fn fast(&self) -> &[Handle] {
        &self.fast
    }

    /// Runs `call` within the limits. It has been dropped by the time that this returns.
    ///
    /// With `urgent`, the caller is in the fast lane and the call may start there.
    pub async fn run<T: Send + 'static>(
        &self,
        call: BoxFuture<'static, T>,
        meter: &Arc<Meter>,
        limits: &Limits,
        cancelled: &CancellationToken,
        urgent: bool,
    ) -> Result<T, Interruption> {
        let mut call = Metered {
            call,
            used: Duration::ZERO,
            deadline: Instant::now() + limits.timeout(),
            meter: meter.clone(),
            ticker: self.ticker.clone(),
            cancelled: cancelled.clone(),
        };
        if urgent && meter.admit() {
            match call.until(Lane::Fast, |used| used > FIRST_SLICE || meter.is_in_debt()).await {
                Err(Interruption::Cpu) => {}
                ended => return ended,
            }
        }
        let cpu = limits.cpu();
        AbortOnDropHandle::new(self.slow.spawn(async move { call.until(Lane::Slow, |used| used > cpu).await }))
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
    cancelled: CancellationToken,
}

impl<T> Metered<T> {
    /// A guest yields at each tick, which is when its limits are looked at.
    async fn until(&mut self, lane: Lane, spent: impl Fn(Duration) -> bool) -> Result<T, Interruption> {
        let call = poll_fn(|context| {
            let (poll, used) = turn::take(|| self.ticker.during(|| self.call.as_mut().poll(context)));
            self.used += used;
            self.meter.charge(lane, used, self.used);
            if poll.is_pending() && spent(self.used) { Poll::Ready(Err(Interruption::Cpu)) } else { poll.map(Ok) }
        });
        tokio::select! {
            biased;
            () = self.cancelled.cancelled() => Err(Interruption::Cancelled),
            ended = call => ended,
            () = tokio::time::sleep_until(self.deadline.into()) => Err(Interruption::Timeout),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In turns of 0.1 ms.
    fn meter_after(calls: u32, turns_each: u32) -> Meter {
        let (meter, turn) = (Meter::new(Counter::new("cpu", "seconds").unwrap()), Duration::from_micros(100));
        for _ in 0..calls {
            let lane = if meter.admit() { Lane::Fast } else { Lane::Slow };
            (1..=turns_each).for_each(|turns| meter.charge(lane, turn, turn * turns));
        }
        meter
    }

    /// How long it takes to earn its way back into the fast lane. Time only ever shortens that.
    fn debt(meter: &Meter) -> Duration {
        meter.square_at.lock().saturating_duration_since(Instant::now() + Meter::CREDIT)
    }

    #[test]
    fn the_same_cpu_time_costs_the_fast_lane_sooner_in_long_calls_than_in_brief_ones() {
        assert!(!meter_after(150, 40).admit());
        assert!(meter_after(1500, 4).admit());
    }

    #[test]
    fn a_flood_of_empty_calls_is_admitted_only_at_a_bounded_rate() {
        let (began, meter) = (Instant::now(), meter_after(0, 0));
        let admitted = (0..100_000).filter(|_| meter.admit()).count() as u32;
        assert!(Meter::ADMISSION * (admitted - 1) <= Meter::CREDIT + began.elapsed(), "{admitted} were");
    }

    #[test]
    fn brief_turns_in_the_fast_lane_use_up_its_credit_too() {
        let (meter, turn) = (meter_after(0, 0), Duration::from_micros(100));
        (0..80_000).for_each(|_| meter.charge(Lane::Fast, turn, turn));
        assert!(meter.is_in_debt());
    }

    #[test]
    fn only_long_calls_leave_a_lasting_debt() {
        assert!(debt(&meter_after(20_000, 4)) < Duration::from_millis(10));
        assert!(debt(&meter_after(200, 40)) > Duration::from_secs(1));
    }
}
