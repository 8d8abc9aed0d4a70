#!/usr/bin/env bash
# Builds the host with profile-guided optimisation, as pgo/bulkhead in cargo's target folder.
#
# The host wakes briefly and on cold caches, so much of its time goes into fetching code. A profile lets the compiler
# put the usual paths together. That takes two builds, and between them a run of tests/e2e/soak/training.rs.
set -Eeuo pipefail
cd "$(dirname "$0")/.."

readonly FOLDER=${1:?usage: scripts/pgo.sh TARGET_FOLDER}/pgo CARGO=${CARGO:-cargo}
platform=$(rustc --print host-tuple)
profdata=$(rustc --print target-libdir)/../bin/llvm-profdata
if [[ ! -x $profdata ]]; then
    echo "Rust's llvm-profdata is missing. Run \`rustup component add llvm-tools\`, or build with PGO=0." >&2
    exit 1
fi

# With a target, the flags do not reach build scripts and macros.
build() {
    RUSTFLAGS="${RUSTFLAGS:-} $1" "$CARGO" build --release -p bulkhead --target "$platform" --target-dir "$FOLDER"
    cp -p "$FOLDER/$platform/release/bulkhead" "$FOLDER/bulkhead"
}

# A host that still writes profiles must not be taken for the result.
trap 'rm -f "$FOLDER/bulkhead"' ERR
build "-Cprofile-generate=$FOLDER/runs"
# Training again gives another profile, with which every crate would be compiled again.
if [[ ! $FOLDER/profile -nt $FOLDER/bulkhead || tests/e2e/soak/training.rs -nt $FOLDER/profile ]]; then
    rm -rf "$FOLDER/runs"
    PROFILE=pgo "$CARGO" test -p bulkhead-e2e -- --ignored soak::training::
    "$profdata" merge --output "$FOLDER/profile" "$FOLDER/runs"
fi
build "-Cprofile-use=$FOLDER/profile"
