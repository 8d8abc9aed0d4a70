#!/usr/bin/env bash
# Does as a new user would, outside the checkout and with the host in $DIST or dist/: creates, lints and tests projects
# in each given language (by default, all), and follows that language's tutorial.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/dev-session.sh
source scripts/dev-session.sh

readonly CHECKOUT=$PWD
work=$(mktemp -d)
trap 'stop_dev; rm -rf "$work"' EXIT

mkdir "$work/bin"
cp "${DIST:-dist}/bulkhead" "$work/bin"
export PATH=$work/bin:$CHECKOUT/.tools/bin:$PATH K8S_BIN=${K8S_BIN:-$CHECKOUT/.tools/bin}
export BULKHEAD_CACHE_DIR=$work/cache BULKHEAD_STEP_TIMEOUT=240

announce() {
    printf '\n== %d s: %s: %s\n' "$SECONDS" "$language" "$1"
}

# Writes each of the tutorial's code blocks that has a title to the file of that name.
copy_from_tutorial() {
    awk '/^```/ { file = $2; if (!gsub(/^title="|"$/, "", file)) file = ""; next } file { print >file }' "$CHECKOUT/docs/$1"
}

follow_tutorial() {
    start_dev
    copy_from_tutorial "$1"
    make build
    # The API server refuses a field that the CRD lacks, so this fails if `make build` has returned too early.
    dev_kubectl patch greeting hello --type merge --patch '{"spec":{"language":"pt"}}' --output yaml | grep language:
    dev_kubectl wait greeting/hello --for 'jsonpath={.status.problem}=no phrase for pt' --timeout 240s

    echo 'config: {phraseBook: []}' >plugins/greeter.yaml
    if make build 2>refusal.txt; then
        echo "make build has passed, although the host must refuse the plugin" >&2
        return 1
    fi
    grep phraseBook refusal.txt
    rm plugins/greeter.yaml refusal.txt
    stop_dev
    make unit 2>&1 | tee .unit.log
    if grep 'Compiling syn ' .unit.log; then
        echo "make unit has compiled the macros again" >&2
        return 1
    fi
    # With DEV, a build is a quick one.
    make lint test DEV=1
}

# Puts another plugin, with its scenarios, in the place of the project's own.
replace_with() {
    rm -r app.* tests
    cp -r "$CHECKOUT/$1" "$CHECKOUT/$(dirname "$1")/tests" .
}

(($#)) || set -- rust python js go
for language; do
    if [[ $language == go ]]; then
        # It has no tutorial, and one build of it is dear enough.
        announce "a project with a kind of its own"
        cd "$work"
        bulkhead new go-shop --lang go --group shop.example --kind Policy
        make -C go-shop lint unit test
        continue
    fi
    case $language in
        rust) tutorial=tutorial.md other=rust ;;
        python) tutorial=tutorial-python.md other=python app=app.py ;;
        js) tutorial=tutorial-javascript.md other=ts app=app.ts ;;
    esac
    mkdir "$work/$language"
    cd "$work/$language"
    export CARGO_TARGET_DIR=$PWD/target
    bulkhead new greeter --lang "$language"
    bulkhead new shop --lang "$other" --group shop.example --kind Policy

    announce "a new project"
    cd greeter
    make lint test

    announce "the tutorial"
    follow_tutorial "$tutorial"

    announce "a project with a kind of its own"
    find "$PWD" -maxdepth 1 \( -name .venv -o -name node_modules \) -exec ln -s {} ../shop \;
    make -C ../shop lint
    if [[ $language == rust ]]; then
        make -C ../shop test
        continue
    fi

    announce "the Reloader"
    replace_with "examples/reloader/$app"
    make test DEV=1

    announce "all of the SDK"
    replace_with "tests/sdks/$app"
    make test DEV=1
done
