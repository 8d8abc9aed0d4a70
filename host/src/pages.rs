//! Gives back memory that the process no longer needs. It does nothing but on Linux.
#![allow(unsafe_code)]

use std::ops::Range;
use std::time::Duration;

use tokio::task::spawn_blocking;

const ROUND: Duration = Duration::from_secs(5);
/// Mapping the code again costs the next reconcile a few milliseconds, so it must be rare.
const IDLE_ROUNDS: u32 = 12;

/// For a host that has started. It is idle while `activity` stays the same. Never returns.
pub async fn give_back(activity: fn() -> u64) {
    let mut idle_rounds = IDLE_ROUNDS;
    loop {
        if idle_rounds == IDLE_ROUNDS {
            _ = spawn_blocking(release_own_code).await;
        }
        _ = spawn_blocking(release_free_heap).await;
        let before = activity();
        tokio::time::sleep(ROUND).await;
        idle_rounds = if activity() == before { idle_rounds.saturating_add(1) } else { 0 };
    }
}

/// glibc keeps what a list or a burst of work once needed, unless it is asked not to.
fn release_free_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: It takes no pointer, and only releases pages that the allocator holds free.
    let _ = unsafe { libc::malloc_trim(0) };
}

/// Releases the host's own code and constants, much of which serve only to start or to reconcile.
fn release_own_code() {
    #[cfg(target_os = "linux")]
    {
        unsafe extern "C" fn release(program: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
            // SAFETY: The loader passes a valid description of what it has mapped.
            let (base, segments) = unsafe {
                let program = &*program;
                (program.dlpi_addr, std::slice::from_raw_parts(program.dlpi_phdr, program.dlpi_phnum.into()))
            };
            for segment in segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
                let start = (base + segment.p_vaddr) as usize;
                // SAFETY: The segment has never been writable, and a running program's file cannot be changed.
                unsafe { release_mapped(start..start + segment.p_filesz as usize) };
            }
            // The program comes first, and this ends the walk before its libraries.
            1
        }
        // SAFETY: The callback needs no data.
        unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
    }
}

/// Unmaps pages, which stay in the kernel's file cache as the first to go and are mapped again when next touched.
///
/// # Safety
///
/// All pages that the addresses touch must map a file that does not change, and must never have been written to.
pub unsafe fn release_mapped(addresses: Range<usize>) {
    #[cfg(target_os = "linux")]
    for advice in [libc::MADV_COLD, libc::MADV_DONTNEED] {
        let start = addresses.start - addresses.start % rustix::param::page_size();
        // SAFETY: Such a page reads the same after it was dropped, also for a thread that is using it meanwhile.
        unsafe { libc::madvise(start as *mut _, addresses.end - start, advice) };
    }
}
