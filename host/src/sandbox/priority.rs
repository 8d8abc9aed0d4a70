//! Asks the kernel to run brief work ahead of long work. Only Linux can do that for single threads.
//!
//! From Linux 6.12, a thread that wakes preempts one with a longer time slice. Older kernels ignore the slice.

use std::time::Duration;

/// At which a thread gets a tenth of a contended core.
const LOW_NICENESS: i32 = 10;

/// For threads that do little at a time, which then get a core at once but no larger share of it. The threads that
/// this one goes on to start inherit it.
pub fn be_prompt() {
    // Below the kernel's own on two cores, and above most turns: one that is cut short resumes with cold caches.
    schedule(0, Duration::from_millis(1));
}

/// For threads that may run long, which then give way to any other.
pub fn give_way() {
    schedule(LOW_NICENESS, Duration::from_millis(20));
}

#[cfg(not(target_os = "linux"))]
fn schedule(_nicer_by: i32, _slice: Duration) {}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn schedule(nicer_by: i32, slice: Duration) {
    let Ok(niceness) = rustix::process::nice(nicer_by) else { return };
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: if nicer_by > 0 { libc::SCHED_BATCH } else { libc::SCHED_OTHER } as u32,
        sched_flags: 0,
        sched_nice: niceness,
        sched_priority: 0,
        sched_runtime: slice.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: The kernel only reads the attributes, which state their own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
}
