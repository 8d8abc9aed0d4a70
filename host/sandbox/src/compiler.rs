//! Runs the compiler's process within the memory budget.
//!
//! What a compilation needs is known only afterwards. So the child gets an estimate, which the kernel holds it to, and
//! twice as much each time that it runs out.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use bulkhead_budget::{Budget, Reservation, Shortage};
use bytesize::ByteSize;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::Compiler;

const LONGEST: Duration = Duration::from_secs(900);
/// The estimate is this, and so many times the size of the component.
const BASE_BYTES: u64 = 64 << 20;
const BYTES_PER_BYTE: u64 = 32;
const LEAST_BYTES: u64 = 16 << 20;
const MOST_BYTES: u64 = 8 << 30;
/// Components from this size on take turns, which leaves a compiler free for those that need only seconds.
pub const LARGE_BYTES: u64 = 8 << 20;
/// The first attempt at a large one also leaves this much, or a quarter of the room, for that compiler and other work.
const SPARE_BYTES: u64 = 128 << 20;
/// Each thread has a stack and a function under way, so a child with little memory gets few.
const BYTES_PER_THREAD: u64 = 32 << 20;

/// How the compiler's one lasting complaint begins. Any other may be gone at the next attempt.
pub const INVALID: &str = "it is not a whole and valid component";

/// Compiles a component into the cache entry `entry`. An I/O error means that another attempt may succeed.
pub async fn run(compiler: Compiler, component: &File, entry: &Path, budget: &Arc<Budget>) -> Result<()> {
    let bytes = component.metadata()?.len();
    let mut memory = MOST_BYTES.min(BASE_BYTES + BYTES_PER_BYTE * bytes);
    let mut spare = if bytes >= LARGE_BYTES { SPARE_BYTES } else { 0 };
    let mut most = MOST_BYTES;
    loop {
        let reservation = Reservation::for_host(budget);
        match reservation.grow(memory + spare).await {
            Ok(()) if spare > 0 => {
                // There is room for both, so it asks again for only its own part.
                spare = 0;
                continue;
            }
            Ok(()) => {}
            Err(Shortage::Revoked) => continue,
            Err(Shortage::NoRoom { room }) if room >= LEAST_BYTES => {
                most = room;
                memory = memory.min(room - spare.min(room / 4));
                spare = 0;
                continue;
            }
            Err(shortage) => bail!(io::Error::other(format!("it cannot be compiled now: {shortage}"))),
        }
        let child = tokio::time::timeout(LONGEST, run_child(compiler, component, entry, memory));
        let Some(output) = reservation.revoked().run_until_cancelled(child).await else { continue };
        let output = output.map_err(|_| anyhow!("compiling it took more than {LONGEST:?}"))??;
        if output.status.success() {
            return Ok(());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let cause = stderr.lines().find(|line| !line.is_empty()).map(|line| line.trim_start_matches("error: "));
        if !ran_out_of_memory(&output, &stderr) {
            match cause {
                Some(cause) if cause.starts_with(INVALID) => bail!("{cause}"),
                Some(cause) => bail!(io::Error::other(cause.to_owned())),
                None => bail!(io::Error::other(format!("the compiler ended with {}", output.status))),
            }
        }
        if memory >= most {
            let message = format!("compiling it takes more than the {} that there is room for", ByteSize(memory));
            bail!(io::Error::other(format!("{message}: raise --memory-budget, or use `bulkhead precompile`")));
        }
        tracing::debug!(memory = %ByteSize(memory), "the compiler ran out of memory, and starts again with more");
        memory = most.min(memory * 2);
    }
}

/// As Rust, wasmtime, the C library and a thread that cannot start report it. With very little, it is a mere crash.
fn ran_out_of_memory(output: &Output, stderr: &str) -> bool {
    let signs = ["memory allocation of", "out of memory", "Cannot allocate memory", "temporarily unavailable"];
    (output.status.code().is_none() && stderr.is_empty()) || signs.iter().any(|sign| stderr.contains(sign))
}

async fn run_child(compiler: Compiler, component: &File, entry: &Path, memory: u64) -> Result<Output> {
    // This name leads to the running program even after its file has been replaced.
    let host = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    let mut command = tokio::process::Command::new(host);
    command.arg("compile-component").arg(compiler.to_string()).arg(entry).arg(memory.to_string());
    command.env("RAYON_NUM_THREADS", (memory / BYTES_PER_THREAD).clamp(1, cores).to_string());
    // A backtrace takes memory, just when there is none.
    command.env("RUST_BACKTRACE", "0");
    let mut input = component.try_clone()?;
    input.rewind()?;
    command.stdin(input).stdout(Stdio::null()).stderr(Stdio::piped());
    let child = command.kill_on_drop(true).spawn().context("cannot start the compiler")?;
    Ok(child.wait_with_output().await?)
}

/// The child's side: holds this process to its memory, and lets the host go first.
pub fn confine(memory: u64) {
    let limit = |bytes| Rlimit { current: Some(bytes), maximum: Some(bytes) };
    _ = rustix::process::nice(5);
    // This fails only where a lower limit is in force already.
    _ = setrlimit(Resource::Data, limit(memory));
    // Running out of memory is an abort.
    _ = setrlimit(Resource::Core, limit(0));
}
