#!/usr/bin/env bash
# Measures the time from a one-line edit of a new project to the new version's first reconcile, under `make dev`.
#
#     scripts/bench-edit.sh BULKHEAD [OTHER_BULKHEAD]
#
# Each program makes its own projects, so that their builds count too. For each of $LANGUAGES, the figure is the median
# of $EDITS edits, or of as many as begin within $EDIT_SECONDS. With a second program, such as the last release, the first
# one's time is also given as a ratio.
set -euo pipefail
(($# == 1 || $# == 2)) || { sed -n '2,8s/^# \?//p' "$0" >&2 && exit 2; }
mapfile -t programs < <(realpath -e "$@")
cd "$(dirname "$0")/.."
# shellcheck source=scripts/dev-session.sh
source scripts/dev-session.sh

readonly EDITS=${EDITS:-3} EDIT_SECONDS=${EDIT_SECONDS:-30} LANGUAGES=${LANGUAGES:-rust python js}
work=$(mktemp -d) watcher=
trap '[[ -z $watcher ]] || kill "$watcher" 2>/dev/null || true; stop_dev; rm -rf "$work"' EXIT
export PATH=$PWD/.tools/bin:$PATH K8S_BIN=${K8S_BIN:-$PWD/.tools/bin} BULKHEAD_CACHE_DIR=$work/cache LC_ALL=C
export CARGO_TARGET_DIR=$work/target

# Adds the seconds that it took to the file `.seconds`.
edit_once() {
    local word=Hello$1 source began
    source=$(find src/lib.rs app.py app.js 2>/dev/null || true)
    # It watches from now on, so that starting kubectl does not count.
    kubectl --kubeconfig "$(dev_kubeconfig)" wait configmap/hello --for "jsonpath={.data.message}=$word, Ada!" \
        --timeout 900s >/dev/null &
    watcher=$!
    sleep 1
    began=$EPOCHREALTIME
    sed -i -E "s/Hello[0-9]*, /$word, /" "$source"
    make build >.build.log 2>&1 || { cat .build.log >&2 && return 1; }
    wait "$watcher"
    watcher=
    awk -v began="$began" -v seen="$EPOCHREALTIME" 'BEGIN { print seen - began }' >>.seconds
}

echo '| language | seconds | with the other program | ratio |'
echo '| --- | --- | --- | --- |'
for language in $LANGUAGES; do
    medians=()
    for program in "${programs[@]}"; do
        export BULKHEAD=$program
        project=$(mktemp -d -p "$work")/greeter
        "$program" new "$project" --lang "$language" >/dev/null
        cd "$project"
        start_dev
        end=$((SECONDS + EDIT_SECONDS))
        for ((edit = 1; edit <= EDITS && SECONDS <= end; edit++)); do edit_once "$edit"; done
        stop_dev
        medians+=("$(sort -g .seconds | sed -n "$((edit / 2))p")")
    done
    awk '{ printf NF == 3 ? "| %s | %.2f | %.2f | %.2f |\n" : "| %s | %.2f | | |\n", $1, $2, $3, $3 ? $2 / $3 : 0 }' \
        <<<"$language ${medians[*]}"
done
