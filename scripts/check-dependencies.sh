#!/usr/bin/env bash
# Checks that dependencies are used, their licences and sources, and their security advisories where the database can be reached.
set -euo pipefail
cd "$(dirname "$0")/.."

# Plugins are left out, since they use serde and schemars only through the SDK's macros.
cargo-machete host libs/profile libs/yaml sdk tools tests/e2e tests/support tests/bench/driver
cargo-deny check --hide-inclusion-graph bans licenses sources
if timeout 60 cargo-deny fetch db 2>/dev/null; then
    cargo-deny check --disable-fetch advisories
else
    echo "The advisory database is out of reach, so advisories are not checked."
fi
