//! The clock that makes running guests yield. It is a thread of its own, so no guest can hold it up, and it sleeps
//! while no guest runs, so an idle host does not wake.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

/// How long a guest may keep a thread from other guests.
const TICK: Duration = Duration::from_millis(1);

static TICKS: AtomicU64 = AtomicU64::new(0);

/// How often the clock has ticked.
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
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let state = shared.clone();
        let thread = thread::Builder::new().name("ticker".into()).spawn(move || {
            while !state.stopped.load(SeqCst) {
                if !state.recently.swap(false, SeqCst) && state.running.load(SeqCst) == 0 {
                    thread::park();
                    continue;
                }
                thread::sleep(TICK);
                engine.increment_epoch();
                TICKS.fetch_add(1, SeqCst);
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
