# shellcheck shell=bash
# For scripts that work in a new project while its `make dev` runs.

dev_pid=

# Returns once it runs, and has reconciled the Greeting `hello`.
start_dev() {
    : >.dev.log
    # With job control it gets a process group of its own, which can be interrupted as Ctrl-C would.
    set -m
    make dev </dev/null >.dev.log 2>&1 &
    dev_pid=$!
    set +m
    until grep --quiet '^export KUBECONFIG=' .dev.log; do
        kill -0 "$dev_pid" 2>/dev/null || { cat .dev.log >&2 && return 1; }
        sleep 0.5
    done
    dev_kubectl apply --filename - >/dev/null <<'END'
apiVersion: greeter.example.com/v1
kind: Greeting
metadata: {name: hello}
spec: {name: Ada}
END
    dev_kubectl wait greeting/hello --for 'jsonpath={.status.message}' --timeout 240s >/dev/null
}

dev_kubeconfig() {
    sed -n "s/^export KUBECONFIG='\(.*\)'/\1/p" .dev.log
}

# With the flag, kubectl fails if the file is gone, and never turns to some other cluster.
dev_kubectl() {
    kubectl --kubeconfig "$(dev_kubeconfig)" "$@"
}

stop_dev() {
    [[ $dev_pid ]] || return 0
    kill -INT -- "-$dev_pid" 2>/dev/null || true
    wait "$dev_pid" || true
    dev_pid=
}
