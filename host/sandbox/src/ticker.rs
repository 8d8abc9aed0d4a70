//! The clock that makes running guests yield. It is a thread of its own, so no guest can hold it up, and it sleeps
//! while no guest runs, so an idle host does not wake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

/// How long a guest may keep a thread from other guests.
const TICK: Duration = Duration::from_millis(1);
/// After a tick that found no guest running. Most turns are far shorter than either, and each tick costs a wake-up.
const LAZY_TICK: Duration = Duration::from_millis(5);

static TICKS: AtomicU64 = AtomicU64::new(0);

/// How often the clock has ticked, which it does only while guests run.
pub fn ticks() -> u64 {
    TICKS.load(SeqCst)
}

pub struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

#[derive(Default)]
struct Shared {
    /// Guests that are on a CPU.
    running: AtomicUsize,
    /// One has been since the last tick. While this is false, the thread may be parked.
    recently: AtomicBool,
    stopped: AtomicBool,
}

impl Ticker {
    pub fn start(engines: Vec<Engine>) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let state = shared.clone();
        let thread = thread::Builder::new().name("ticker".into()).spawn(move || {
            let mut pause = LAZY_TICK;
            while !state.stopped.load(SeqCst) {
                if !state.recently.swap(false, SeqCst) && state.running.load(SeqCst) == 0 {
                    thread::park();
                    continue;
                }
                thread::sleep(pause);
                pause = if state.running.load(SeqCst) == 0 { LAZY_TICK } else { TICK };
                TICKS.fetch_add(1, SeqCst);
                engines.iter().for_each(Engine::increment_epoch);
            }
        })?;
        Ok(Self { shared, thread: thread.thread().clone() })
    }

    /// Keeps the clock going while `guest` runs.
    pub fn during<T>(&self, guest: impl FnOnce() -> T) -> T {
        self.shared.running.fetch_add(1, SeqCst);
        if !self.shared.recently.swap(true, SeqCst) {
            self.thread.unpark();
        }
        let result = guest();
        self.shared.running.fetch_sub(1, SeqCst);
        result
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        self.thread.unpark();
    }
}
