#!/usr/bin/env bash
# Packs the host and the plugins in a folder such as dist/ into image.tar there, with no container engine.
#
# The archive is an OCI layout that also has Docker's manifest.json, so crane, skopeo, podman and docker all read it.
# The same files give the same digest.
set -euo pipefail
umask 022

readonly DIST=${1:?usage: scripts/image.sh DIST} USER_ID=65532
readonly CERTIFICATES=etc/ssl/certs/ca-certificates.crt CACHE=var/cache/bulkhead PRECOMPILED=usr/lib/bulkhead

fail() {
    echo "$1" >&2
    exit 1
}

case $(uname -sm) in
    "Linux x86_64") architecture=amd64 ;;
    "Linux aarch64") architecture=arm64 ;;
    *) fail "The image is made of this machine's programs, so build it on Linux, on x86_64 or aarch64." ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
readonly ROOT=$work/root LAYOUT=$work/layout

# The dynamic loader keeps its path, and the libraries go beside libc, where that loader looks by itself.
add_libraries() {
    local needed folder library
    needed=$(ldd "$DIST/bulkhead")
    folder=$(dirname "$(awk '$1 ~ /^libc\.so/ { print $3 }' <<<"$needed")")
    library=$(awk '$1 ~ /^\// { print $1 }' <<<"$needed")
    install -D "$library" "$ROOT$library"
    awk '$1 !~ /^\// && $2 == "=>" { print $3 }' <<<"$needed" | xargs install -D -t "$ROOT$folder"
    # Before 2.34, glibc loads these to resolve a name.
    for library in "$folder"/lib{nss_dns,nss_files,resolv}.so.2; do
        if [[ -e $library ]]; then install -t "$ROOT$folder" "$library"; fi
    done
}

# For registries. The API server's CA comes from the pod.
add_certificates() {
    local bundle
    for bundle in "/$CERTIFICATES" /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
        if [[ -s $bundle ]]; then
            install -D -m 644 "$bundle" "$ROOT/$CERTIFICATES"
            return
        fi
    done
    fail "This machine has no CA bundle for the image: install ca-certificates."
}

pack() {
    tar --sort=name --mtime=@0 --numeric-owner --mode=a-s "$@"
}

digest() {
    sha256sum "$1" | cut -d ' ' -f 1
}

# Stores a file as a blob, and prints the members of its descriptor.
add_blob() {
    ln "$1" "$LAYOUT/blobs/sha256/$(digest "$1")"
    printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d' \
        "$2" "$(digest "$1")" "$(wc -c <"$1")"
}

version=$("$DIST/bulkhead" --version | cut -d ' ' -f 2)
install -D "$DIST/bulkhead" "$ROOT/usr/bin/bulkhead"
install -D -m 644 -t "$ROOT/plugins" "$DIST"/plugins/*.wasm
"$DIST/bulkhead" precompile --precompiled "$ROOT/$PRECOMPILED" "$ROOT"/plugins/*.wasm
add_libraries
add_certificates
echo 'hosts: files dns' >"$ROOT/etc/nsswitch.conf"
mkdir -p "$ROOT/$CACHE/compiled" "$LAYOUT/blobs/sha256"

pack --create --file "$work/layer" -C "$ROOT" --owner=0 --group=0 --exclude="$CACHE" .
pack --append --file "$work/layer" -C "$ROOT" --owner=$USER_ID --group=$USER_ID "./$CACHE"

cat >"$work/config" <<END
{
  "architecture": "$architecture",
  "os": "linux",
  "config": {
    "User": "$USER_ID:$USER_ID",
    "Entrypoint": ["/usr/bin/bulkhead"],
    "Cmd": ["--help"],
    "Env": [
      "PATH=/usr/bin",
      "BULKHEAD_PLUGINS=/plugins",
      "BULKHEAD_PRECOMPILED=/$PRECOMPILED",
      "BULKHEAD_CACHE_DIR=/$CACHE"
    ],
    "Labels": {"org.opencontainers.image.title": "bulkhead", "org.opencontainers.image.version": "$version"}
  },
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(digest "$work/layer")"]},
  "history": [{"created_by": "make image"}]
}
END
cat >"$work/manifest" <<END
{
  "schemaVersion": 2,
  "mediaType": "application/vnd.oci.image.manifest.v1+json",
  "config": {$(add_blob "$work/config" config.v1+json)},
  "layers": [{$(add_blob "$work/layer" layer.v1.tar)}]
}
END
cat >"$LAYOUT/index.json" <<END
{
  "schemaVersion": 2,
  "manifests": [{
    $(add_blob "$work/manifest" manifest.v1+json),
    "annotations": {
      "org.opencontainers.image.ref.name": "$version",
      "io.containerd.image.name": "docker.io/library/bulkhead:$version"
    }
  }]
}
END
cat >"$LAYOUT/manifest.json" <<END
[{
  "RepoTags": ["bulkhead:$version"],
  "Config": "blobs/sha256/$(digest "$work/config")",
  "Layers": ["blobs/sha256/$(digest "$work/layer")"]
}]
END
echo '{"imageLayoutVersion": "1.0.0"}' >"$LAYOUT/oci-layout"
pack --create --file "$DIST/image.tar" -C "$LAYOUT" --owner=0 --group=0 oci-layout index.json manifest.json blobs
echo "$DIST/image.tar is bulkhead:$version. Publish it with: crane push $DIST/image.tar REGISTRY/bulkhead:$version"
