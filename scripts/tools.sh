#!/usr/bin/env bash
# Installs under .tools/ what building and testing need and this machine lacks.
# The arguments choose among rust, openssl, control-plane, extras and lint; with none, it is all but the last.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly RUST=1.96.0 KUBERNETES=1.34.3 OPENSSL=3.6.4
readonly WANTED=" ${*:-rust openssl control-plane extras} " WASM_TARGET=${WASM_TARGET:-wasm32-unknown-unknown}
readonly PREFIX=$PWD/.tools
PATH=$PREFIX/bin:$PATH

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# micromamba's installer sets up a shell function and MAMBA_EXE, and may leave PATH alone.
micromamba=$(command -v micromamba || command -v "${MAMBA_EXE:-micromamba}" || true)

# Whether a program is under .tools/ or in one of the given folders. What happens to be on PATH has an unknown version,
# so it serves only where the pinned one cannot be installed.
have() {
    local program=$1 folder
    shift
    for folder in "$PREFIX/bin" "$@"; do
        if [[ $folder && -x $folder/$program ]]; then return; fi
    done
    [[ -z $micromamba ]] && command -v "$program" >/dev/null
}

have_server() {
    have "$1" "${KUBEBUILDER_ASSETS:-}" "${K8S_BIN:-}"
}

# A toolchain serves if it is new enough and has the wasm target, clippy and rustfmt.
have_rust() {
    local oldest version
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    version=$(rustc --version | cut -d ' ' -f 2) &&
        printf '%s\n' "$oldest" "$version" | sort --version-sort --check=quiet &&
        [[ -d $(rustc --print target-libdir --target "$WASM_TARGET") ]] &&
        cargo-clippy --version && rustfmt --version
} >/dev/null 2>&1

# It gets a prefix of its own, so that the linker finds nothing else there. The host links it statically. OpenSSL reads
# settings from a path that is built into it, which must be the usual /usr/local/ssl and not a folder of this clone.
install_openssl() {
    local folder settings
    mkdir -p "$PREFIX"
    folder=$(cd "$PREFIX" && pwd -P)/openssl
    settings=$(printf '%s\n' "# OpenSSL $OPENSSL" '[env]' "OPENSSL_DIR = '$folder'" 'OPENSSL_NO_VENDOR = "1"' 'OPENSSL_STATIC = "1"')
    if [[ -f $folder/cargo.toml && $(<"$folder/cargo.toml") == "$settings" ]]; then return; fi
    echo "Installing OpenSSL $OPENSSL under .tools/"
    rm -rf "$folder"
    mkdir -p "$PREFIX/conda-meta"
    touch "$PREFIX/conda-meta/history"
    "$micromamba" create --yes --quiet --prefix "$folder" --relocate-prefix /usr/local --no-deps \
        --override-channels --channel conda-forge "openssl=$OPENSSL" "libopenssl-static=$OPENSSL" ||
        fail "micromamba could not install it."
    echo "$settings" >"$folder/cargo.toml"
}

missing=() otherwise=()
if [[ $WANTED == *' rust '* ]]; then
    compiler=${CC:-cc}
    command -v "${compiler%% *}" >/dev/null || fail "A C compiler is missing. Get one with:" \
        "  Debian, Ubuntu  sudo apt-get install build-essential" \
        "  Fedora          sudo dnf install gcc" \
        "  macOS           xcode-select --install"
    if [[ $micromamba && $WANTED == *' openssl '* ]]; then install_openssl; fi
    if ! have_rust; then
        missing+=("rust=$RUST" "rust-std-$WASM_TARGET=$RUST")
        otherwise+=("Your own Rust serves too, after: rustup update && rustup target add $WASM_TARGET")
    fi
fi
if [[ $WANTED == *' control-plane '* ]]; then
    have_server etcd || missing+=(etcd=3.4.16)
    { have_server kube-apiserver && have_server kube-controller-manager; } || missing+=("kubernetes-server=$KUBERNETES")
    otherwise+=("Your own etcd, kube-apiserver and kube-controller-manager serve too, on PATH or in \$KUBEBUILDER_ASSETS.")
fi
if [[ $WANTED == *' extras '* ]]; then
    have kubectl || missing+=("kubernetes-client=$KUBERNETES")
    have crane || missing+=(crane=0.21.6)
    have cosign || missing+=(cosign=3.0.4)
    have kustomize || missing+=(kustomize=5.8.1)
    have vault || missing+=(vault=1.21.4)
    have helm || missing+=(kubernetes-helm=4.2.0)
fi
if [[ $WANTED == *' lint '* ]]; then
    have cargo-deny || missing+=(cargo-deny=0.19.0)
    have cargo-machete || missing+=(cargo-machete=0.9.1)
fi
((${#missing[@]})) || exit 0

[[ ! -L $PREFIX ]] || fail ".tools is a link to an installation that lacks ${missing[*]}." \
    "Add them there, or remove the link."

[[ $micromamba ]] ||
    fail "micromamba is missing. It is needed to install ${missing[*]} under .tools/." \
        "It is a single file: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" \
        "${otherwise[@]}"

echo "Installing ${missing[*]} under .tools/"
if [[ -d $PREFIX/conda-meta ]]; then action=install; else action=create; fi
"$micromamba" "$action" --yes --quiet --prefix "$PREFIX" --override-channels --channel conda-forge "${missing[@]}" ||
    fail "micromamba could not install them." "${otherwise[@]}"
