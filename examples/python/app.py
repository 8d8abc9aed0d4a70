"""Keeps a ConfigMap for each Greeting."""

from typing import Any

from wit_world import exports
from wit_world.imports import cache, client, run
from wit_world.imports.manifest import Controller, Manifest, Rule
from wit_world.imports.types import Kind
from wit_world.imports.watches import Watch

from bulkhead import decode, describing, encode, reconciling

GROUP = "example.bulkhead.dev"
GREETING = Kind(f"{GROUP}/v1", "Greeting")
CONFIG_MAP = Kind("v1", "ConfigMap")

SCHEMA = {
    "type": "object",
    "required": ["spec"],
    "properties": {
        "spec": {
            "type": "object",
            "required": ["name"],
            "properties": {"name": {"type": "string", "description": "Whom to greet."}},
        },
        "status": {
            "type": "object",
            "properties": {"message": {"type": "string", "description": "What the ConfigMap says."}},
        },
    },
}

CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"greetings.{GROUP}"},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": GREETING.kind, "plural": "greetings"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": SCHEMA},
            }
        ],
    },
}


class Reconciler(exports.Reconciler):
    @describing
    def describe(self, manifest: Manifest) -> None:
        greetings = Watch("greetings", GREETING)
        greetings.key_by_object()
        maps = Watch("maps", CONFIG_MAP)
        maps.key_by_owner(GREETING, controller_only=True)
        controller = Controller("greeting")
        controller.add_watch(greetings)
        controller.add_watch(maps)

        manifest.set_version("0.1.0")
        manifest.add_controller(controller)
        manifest.add_crd(encode(CRD))
        manifest.request_rule(Rule([GROUP], ["greetings"], ["list", "watch"], [], []))
        manifest.request_rule(Rule([GROUP], ["greetings/status"], ["patch"], [], []))
        manifest.request_rule(Rule([GROUP], ["greetings/finalizers"], ["update"], [], []))
        manifest.request_rule(Rule([""], ["configmaps"], ["list", "watch", "create", "patch"], [], []))

    @reconciling
    def reconcile(self, context: run.Context) -> run.Outcome:
        cluster, key = context.cluster(), context.key()
        greeting = decode(cache.get(cluster, "greetings", key))
        if greeting is None:
            return run.Outcome_Done()
        message = f"Hello, {greeting['spec']['name']}!"

        child = {"metadata": {"ownerReferences": [owner_reference(greeting)]}, "data": {"message": message}}
        client.Request(cluster, CONFIG_MAP).ensure(key, encode(child))

        if greeting.get("status", {}).get("message") != message:
            status = client.Request(cluster, GREETING)
            status.set_subresource("status")
            status.require_resource_version(greeting["metadata"]["resourceVersion"])
            status.patch(key, client.PatchType.MERGE, encode({"status": {"message": message}}))
        return run.Outcome_Done()


def owner_reference(greeting: Any) -> dict[str, Any]:
    name, uid = greeting["metadata"]["name"], greeting["metadata"]["uid"]
    return {"apiVersion": GREETING.api_version, "kind": GREETING.kind, "name": name, "uid": uid, "controller": True}
