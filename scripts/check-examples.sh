#!/usr/bin/env bash
# Does as a new user would, outside the checkout and with the host in $DIST or dist/: creates, lints and tests a project
# in each given language (by default, all), and follows the tutorial.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly CHECKOUT=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/bin"
cp "${DIST:-dist}/bulkhead" "$work/bin"
export PATH=$work/bin:$CHECKOUT/.tools/bin:$PATH K8S_BIN=${K8S_BIN:-$CHECKOUT/.tools/bin}
export BULKHEAD_CACHE_DIR=$work/cache BULKHEAD_STEP_TIMEOUT=240

# Writes the tutorial's code block with this title to the file of that name.
copy_from_tutorial() {
    awk -v title="title=\"$1\"" '/^```/ { inside = ($2 == title); next } inside' "$CHECKOUT/docs/tutorial.md" >"$1"
    [[ -s $1 ]] || { echo "docs/tutorial.md has no code block for $1" >&2 && return 1; }
}

(($#)) || set -- rust python js
for language; do
    printf '\n== %d s: %s\n' "$SECONDS" "$language"
    bulkhead new "$work/$language/greeter" --lang "$language"
    cd "$work/$language/greeter"
    if [[ $language == rust ]]; then
        make build
        bulkhead inspect plugins/greeter.wasm >/dev/null
        copy_from_tutorial src/lib.rs
        copy_from_tutorial tests/language.yaml
        make unit
    else
        cp "$CHECKOUT/tests/scenarios/exception.yaml" tests/
    fi
    make lint test
done
