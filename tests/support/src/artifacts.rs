//! The repository, and what `make build` leaves in its target folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// Cargo knows where both are, whatever its configuration. It runs each test in its package's folder.
static METADATA: LazyLock<Value> = LazyLock::new(|| {
    let output = Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version", "1"]).output();
    serde_json::from_slice(&output.expect("cargo runs").stdout).expect("the workspace's metadata")
});

/// A path from the repository's root.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(METADATA["workspace_root"].as_str().expect("a path")).join(path)
}

/// A path from cargo's target folder.
pub fn in_target(path: &str) -> PathBuf {
    Path::new(METADATA["target_directory"].as_str().expect("a path")).join(path)
}

/// The `bulkhead` command, with none of the caller's settings or clusters, and the compile cache that all tests share.
pub fn bulkhead() -> Command {
    let mut command = Command::new(program("bulkhead"));
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let prefixed = ["BULKHEAD_", "KUBERNETES_", "OTEL_"].iter().any(|prefix| name.starts_with(prefix));
        if prefixed || name.to_ascii_lowercase().ends_with("_proxy") {
            command.env_remove(name);
        }
    }
    command.env("KUBECONFIG", in_target("tmp/no-kubeconfig")).env("BULKHEAD_CACHE_DIR", in_target("tmp/cache"));
    command
}

/// The `manifests-gen` command.
pub fn manifests_gen() -> Command {
    Command::new(program("manifests-gen"))
}

/// The component of a crate in `plugins/`, `examples/` or `tests/guests/`.
pub fn component(crate_name: &str) -> PathBuf {
    built(&format!("wasm32-unknown-unknown/plugin/{}.wasm", crate_name.replace('-', "_")))
}

/// Measurements ask for an optimised build, with `PROFILE=release` or `PROFILE=pgo`.
pub fn optimised_profile() -> Option<String> {
    std::env::var("PROFILE").ok().filter(|profile| profile == "release" || profile == "pgo")
}

fn program(name: &str) -> PathBuf {
    built(&format!("{}/{name}", optimised_profile().as_deref().unwrap_or("debug")))
}

fn built(path: &str) -> PathBuf {
    let file = in_target(path);
    assert!(file.exists(), "{} is missing: run `make build`", file.display());
    file
}
