//! What `make build` leaves in the target folder, wherever that is.

use std::path::{Path, PathBuf};
use std::process::Command;

const BULKHEAD: &str = env!("CARGO_BIN_EXE_bulkhead");

/// The `bulkhead` command, with none of the caller's settings or clusters, and the compile cache that all tests share.
pub fn bulkhead() -> Command {
    let mut command = Command::new(BULKHEAD);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let prefixed = ["BULKHEAD_", "KUBERNETES_", "OTEL_"].iter().any(|prefix| name.starts_with(prefix));
        if prefixed || name.to_ascii_lowercase().ends_with("_proxy") {
            command.env_remove(name);
        }
    }
    let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
    command.env("KUBECONFIG", temporary.join("no-kubeconfig")).env("BULKHEAD_CACHE_DIR", temporary.join("cache"));
    command
}

/// The `manifests-gen` command.
pub fn manifests_gen() -> Command {
    Command::new(built("release/manifests-gen"))
}

/// The component of a crate in `plugins/`, `examples/` or `tests/guests/`.
pub fn component(crate_name: &str) -> PathBuf {
    built(&format!("wasm32-unknown-unknown/plugin/{}.wasm", crate_name.replace('-', "_")))
}

fn built(path: &str) -> PathBuf {
    let file = Path::new(BULKHEAD).ancestors().nth(2).expect("the host is in <target>/release").join(path);
    assert!(file.exists(), "{} is missing: run `make build`", file.display());
    file
}
