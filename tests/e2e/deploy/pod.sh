#!/bin/bash
# Runs a command as a restricted pod would: in a read-only root, as a user with no capability and no way to gain one.
#
# Usage, in a mount namespace of its own: pod.sh ROOT UID:GID [FOLDER:PATH:ro|rw]... -- [NAME=VALUE]... COMMAND...
set -euo pipefail
PATH=$PATH:/usr/sbin
readonly ROOT=$1 OWNER=$2
shift 2

mount --bind "$ROOT" "$ROOT"
while [[ $1 != -- ]]; do
    IFS=: read -r folder path mode <<<"$1"
    mkdir -p "$ROOT$path"
    mount --bind -o "$mode" "$folder" "$ROOT$path"
    shift
done
shift
mkdir -p "$ROOT/proc" "$ROOT/dev"
touch "$ROOT/dev/null"
mount --rbind /proc "$ROOT/proc"
mount --bind /dev/null "$ROOT/dev/null"
mount -o remount,bind,ro "$ROOT"

variables=()
while [[ $1 == *=* ]]; do
    variables+=("$1")
    shift
done
exec setpriv --no-new-privs env -i "${variables[@]}" "$(command -v chroot)" --userspec="$OWNER" --groups= "$ROOT" "$@"
