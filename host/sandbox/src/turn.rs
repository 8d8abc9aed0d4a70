//! One turn of a guest on a thread, and the check that it ends.
//!
//! A guest looks at the clock only where a function or a loop begins. A long row of host calls has neither, and would
//! keep its thread past any limit. So host calls look too.

use std::cell::Cell;
use std::time::Duration;

use bulkhead_budget::cpu::thread_time;
use wasmtime::{Result, bail};

use crate::ticker;

/// The CPU time for which a guest that is due to yield may go on calling the host.
const LONGEST_OVERRUN: Duration = Duration::from_millis(100);
pub const OVERRUN: &str = "it called the host for 0.1 s on end, with no loop or function at which it could yield";

#[derive(Clone, Copy)]
enum Turn {
    /// It began at this tick.
    Began(u64),
    /// A host call found it due to yield, at this CPU time.
    Due(Duration),
    Overrun,
}

thread_local! {
    static TURN: Cell<Turn> = const { Cell::new(Turn::Began(0)) };
}

/// Gives `guest` a turn, and says how much CPU time it took.
pub fn take<T>(guest: impl FnOnce() -> T) -> (T, Duration) {
    TURN.set(Turn::Began(ticker::ticks()));
    let before = thread_time();
    (guest(), thread_time().saturating_sub(before))
}

/// For each host call whose cost the guest can choose.
pub fn check() -> Result<()> {
    match TURN.get() {
        // The first tick may have come before the guest's deadline was set.
        Turn::Began(tick) if ticker::ticks() > tick + 1 => TURN.set(Turn::Due(thread_time())),
        Turn::Due(since) if thread_time() > since + LONGEST_OVERRUN => TURN.set(Turn::Overrun),
        _ => {}
    }
    if is_overrun() {
        bail!("{OVERRUN}");
    }
    Ok(())
}

/// Whether the clock has ticked during this turn, and not only while the guest waited.
pub fn is_due() -> bool {
    !matches!(TURN.get(), Turn::Began(tick) if tick == ticker::ticks())
}

pub fn is_overrun() -> bool {
    matches!(TURN.get(), Turn::Overrun)
}
