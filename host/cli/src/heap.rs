//! Gives free heap back to the system. glibc keeps what a list or a burst of work once needed, unless it is asked not to.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(5);

/// Never returns.
pub async fn keep_trimming() {
    loop {
        _ = tokio::task::spawn_blocking(trim).await;
        tokio::time::sleep(INTERVAL).await;
    }
}

#[allow(unsafe_code)]
fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: It takes no pointer, and only releases pages that the allocator holds free.
    let _ = unsafe { libc::malloc_trim(0) };
}
