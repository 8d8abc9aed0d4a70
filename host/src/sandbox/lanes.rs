//! Where guests run, and for how long.
//!
//! A call starts in the fast lane. If it outruns its first time slice, or its plugin has lately been using much CPU, it
//! goes on in the slow lane, whose threads the kernel gives a lower priority. So a brief reconcile never queues behind
//! a long one, and neither lane is the one that serves watches and probes.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use prometheus::Counter;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::sync::CancellationToken;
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

/// One plugin's use of the CPU.
pub struct Meter {
    total: Counter,
    /// When the plugin will have paid off its recent use.
    square_at: Mutex<Instant>,
}

impl Meter {
    /// A plugin may use one part in this many of a core for ever, and stay in the fast lane.
    const SHARE: u32 = 20;
    const CREDIT: Duration = Duration::from_secs(4);
    const LONGEST_DEBT: Duration = Duration::from_secs(10);

    pub fn new(total: Counter) -> Self {
        Self { total, square_at: Mutex::new(Instant::now()) }
    }

    fn charge(&self, used: Duration) {
        self.total.inc_by(used.as_secs_f64());
        let (now, mut square_at) = (Instant::now(), self.square_at.lock());
        *square_at = (now.max(*square_at) + used * Self::SHARE).min(now + Self::LONGEST_DEBT);
    }

    fn is_in_debt(&self) -> bool {
        *self.square_at.lock() > Instant::now() + Self::CREDIT
    }
}

pub struct Lanes {
    fast: Handle,
    slow: Handle,
    runtimes: Vec<Runtime>,
    ticker: Arc<Ticker>,
}

impl Lanes {
    pub fn new(engine: &Engine) -> std::io::Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let lane = |name: &str| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(threads).thread_name(name).enable_time();
            builder
        };
        let fast = lane("fast-guests").build()?;
        let slow = lane("slow-guests").on_thread_start(priority::give_way).build()?;
        let ticker = Arc::new(Ticker::start(engine.clone())?);
        Ok(Self { fast: fast.handle().clone(), slow: slow.handle().clone(), runtimes: vec![fast, slow], ticker })
    }

    pub fn fast(&self) -> &Handle {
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
        if urgent && !meter.is_in_debt() {
            match call.until(|used| used > FIRST_SLICE || meter.is_in_debt()).await {
                Err(Interruption::Cpu) => {}
                ended => return ended,
            }
        }
        let cpu = limits.cpu();
        AbortOnDropHandle::new(self.slow.spawn(async move { call.until(|used| used > cpu).await }))
            .await
            .unwrap_or(Err(Interruption::Cancelled))
    }
}

impl Drop for Lanes {
    fn drop(&mut self) {
        // The last user may be a task, which must not wait for a runtime to end.
        self.runtimes.drain(..).for_each(Runtime::shutdown_background);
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
    async fn until(&mut self, spent: impl Fn(Duration) -> bool) -> Result<T, Interruption> {
        let call = poll_fn(|context| {
            let (poll, used) = turn::take(|| self.ticker.during(|| self.call.as_mut().poll(context)));
            self.used += used;
            self.meter.charge(used);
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
