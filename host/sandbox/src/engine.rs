//! wasmtime's engine, for each of its two compilers.

use std::fmt::{self, Display};
use std::str::FromStr;

use anyhow::Result;
use wasmtime::{Config, Engine, Strategy};

/// What turns a component into machine code. The sandbox's limits hold under both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum Compiler {
    /// Makes the fastest code.
    #[default]
    Cranelift,
    /// Is done many times sooner, and makes slower code. It lacks some of WebAssembly's newer instructions.
    Winch,
}

impl Compiler {
    pub(crate) fn engine(self) -> Result<Engine> {
        Ok(Engine::new(&self.config())?)
    }

    pub(crate) fn config(self) -> Config {
        let mut config = Config::new();
        config.strategy(match self {
            Self::Cranelift => Strategy::Cranelift,
            Self::Winch => Strategy::Winch,
        });
        config.epoch_interruption(true).wasm_memory64(false);
        // A panic alone takes a dozen frames to reach its trap.
        config.wasm_backtrace_max_frames(std::num::NonZeroUsize::new(40));
        // A backtrace shows only functions, and wasmtime walks a guest's stack by itself.
        config.generate_address_map(false).native_unwind_info(false);
        if !has_ample_address_space() {
            // Each memory then reserves little more than it uses, and pays for that with bounds checks.
            config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
        }
        config
    }
}

impl Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cranelift => "cranelift",
            Self::Winch => "winch",
        })
    }
}

impl FromStr for Compiler {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        [Self::Cranelift, Self::Winch].into_iter().find(|it| it.to_string() == name).ok_or("use cranelift or winch")
    }
}

/// Whether a thousand memories could reserve 4 GiB each. They cannot under `ulimit -v`, nor on some arm64 kernels.
#[allow(unsafe_code)]
fn has_ample_address_space() -> bool {
    const AMPLE: usize = 4 << 40;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: The kernel chooses a free range, which nothing touches and which is given back at once.
    unsafe {
        let range = libc::mmap(std::ptr::null_mut(), AMPLE, libc::PROT_NONE, flags, -1, 0);
        range != libc::MAP_FAILED && libc::munmap(range, AMPLE) == 0
    }
}
