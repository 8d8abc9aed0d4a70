# shellcheck shell=bash
# For scripts that work in a new project while its `make dev` runs.

dev_pid=

# Returns once it runs, and has reconciled the Greeting `hello`.
start_dev() {
    # With job control it gets a process group of its own, which can be interrupted as Ctrl-C would.
    set -m
    make dev </dev/null >.dev.log 2>&1 &
    dev_pid=$!
    set +m
    until grep --quiet '^export KUBECONFIG=' .dev.log; do
        kill -0 "$dev_pid" 2>/dev/null || { cat .dev.log >&2 && return 1; }
        sleep 0.5
    done
    in_dev kubectl apply --filename - >/dev/null <<'END'
apiVersion: greeter.example.com/v1
kind: Greeting
metadata: {name: hello}
spec: {name: Ada}
END
    in_dev kubectl wait greeting/hello --for 'jsonpath={.status.message}' --timeout 240s >/dev/null
}

# Runs a command against its control plane.
in_dev() {
    KUBECONFIG=$(sed -n "s/^export KUBECONFIG='\(.*\)'/\1/p" .dev.log) "$@"
}

stop_dev() {
    [[ $dev_pid ]] || return 0
    kill -INT -- "-$dev_pid" 2>/dev/null || true
    wait "$dev_pid" || true
    dev_pid=
}
