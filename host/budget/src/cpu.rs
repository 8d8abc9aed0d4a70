//! The CPU time and the priority of the current thread.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// At which a thread gets a tenth of a contended core.
const LOW_NICENESS: i32 = 10;

pub fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Lowers this thread's priority. Elsewhere than on Linux that would lower the whole process's.
pub fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(LOW_NICENESS);
}
