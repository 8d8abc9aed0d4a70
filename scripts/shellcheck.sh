#!/usr/bin/env bash
# Runs shellcheck on every shell script in the repository, whatever its name.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v shellcheck >/dev/null; then
    echo "shellcheck is missing. Get it with 'sudo apt-get install shellcheck' or 'brew install shellcheck'." >&2
    exit 1
fi

git grep --untracked --files-with-matches --null -E '^#!.*[/ ](ba)?sh$' |
    while IFS= read -r -d '' file; do
        if [[ $(head -c 2 "$file") == '#!' ]]; then printf '%s\0' "$file"; fi
    done |
    xargs -0 shellcheck --external-sources
