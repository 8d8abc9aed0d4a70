//! Where a guest was when it trapped.

use wasmtime::{FrameInfo, WasmBacktrace};

/// What a Rust panic passes through on its way to the trap.
const PANIC_MACHINERY: [&str; 8] = [
    "__rust",
    "abort",
    "core::panicking::",
    "panic_abort::",
    "rust_",
    "std::panicking::",
    "std::process::abort",
    "std::sys::",
];

/// One function on each line, the innermost first.
pub fn function_names(backtrace: &WasmBacktrace) -> String {
    let names = backtrace.frames().iter().map(name);
    let names = names.skip_while(|name| PANIC_MACHINERY.iter().any(|prefix| name.starts_with(prefix)));
    names.collect::<Vec<_>>().join("\n")
}

fn name(frame: &FrameInfo) -> String {
    match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(bulkhead_capability::log::cut(name, 1024))),
        None => format!("function {} (the component's names are stripped)", frame.func_index()),
    }
}
