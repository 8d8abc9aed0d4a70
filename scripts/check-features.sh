#!/usr/bin/env bash
# Fails if testing one of the host's crates, or building the host for tests, would give a dependency other features
# than the whole workspace does. Cargo would then build that dependency again, with all that uses it.
set -euo pipefail
cd "$(dirname "$0")/.."

features() {
    "${CARGO:-cargo}" tree --prefix none --format '{p} {f}' "$@" | sed 's/ (\*)$//' | grep -v '(/' | sort -u
}

whole=$(features --workspace)
differences=$(
    for manifest in host/*/Cargo.toml tests/e2e/Cargo.toml; do
        comm -23 <(features --manifest-path "$manifest") <(echo "$whole")
    done
    comm -23 <(features --edges no-dev -p bulkhead -p manifests-gen -p workspace-hack) <(echo "$whole")
)
if [[ $differences ]]; then
    echo "Add these to libs/workspace-hack/Cargo.toml, with the features that the workspace gives them:" >&2
    cut -d ' ' -f 1,2 <<<"$differences" | sort -u | sed 's/$/ /' | grep -F -f - <(echo "$whole") >&2
    exit 1
fi
