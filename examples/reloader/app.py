"""Rolls a Deployment that has opted in, when a ConfigMap that it mounts changes."""

import hashlib
import json

from bulkhead import ConfigMap, Context, Deployment, Object, Plugin, Rule, Watch

ENABLED = "reloader.examples.bulkhead.dev/enabled"
DIGEST = "reloader.examples.bulkhead.dev/digest"

plugin = Plugin(version="0.1.0")
deployments = Watch(Deployment, keep=["metadata.annotations", "spec.template.spec.volumes"])
config_maps = Watch(ConfigMap, keep=["data", "binaryData"])


@plugin.controller(deployments, watches=[config_maps], may=[Rule(Deployment, "patch")], events=True)
def reconcile(cx: Context, deployment: Object) -> None:
    annotations = deployment["metadata"].get("annotations", {})
    if annotations.get(ENABLED) != "true":
        return
    # Reading a ConfigMap is all that it takes to run again when that changes, appears or goes.
    names = mounted(deployment)
    contents = [cx.get(config_maps, name) or {} for name in names]
    digest = f"{short_hash(names)}-{short_hash([[it.get('data'), it.get('binaryData')] for it in contents])}"

    # The pods are up to date when the plugin first sees them, and when a change of the mounts has just rolled them.
    earlier = annotations.get(DIGEST, "")
    is_stale = earlier != digest and earlier.startswith(short_hash(names))
    with cx.edit(deployment):
        annotations[DIGEST] = digest
        if is_stale:
            deployment["spec"]["template"]["metadata"] = {"annotations": {DIGEST: digest}}
    if is_stale:
        cx.event(deployment, "Reloaded", "A ConfigMap that it mounts has changed.")


def mounted(deployment: Object) -> list[str]:
    volumes = deployment.get("spec", {}).get("template", {}).get("spec", {}).get("volumes", [])
    projected = [source for volume in volumes for source in volume.get("projected", {}).get("sources", [])]
    return sorted({source["configMap"]["name"] for source in volumes + projected if "configMap" in source})


def short_hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()).hexdigest()[:16]
