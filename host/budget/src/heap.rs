//! Gives free heap back to the system. glibc keeps what a list or a burst of work once needed, unless it is asked not to.

#[allow(unsafe_code)]
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: It takes no pointer, and only releases pages that the allocator holds free.
    let _ = unsafe { libc::malloc_trim(0) };
}
