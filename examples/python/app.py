"""Keeps a ConfigMap for each Greeting."""

from typing import Annotated, TypedDict

from bulkhead import ConfigMap, Context, Plugin, Resource, child_meta


class Spec(TypedDict):
    name: Annotated[str, "Whom to greet."]


class Status(TypedDict):
    message: Annotated[str, "What the ConfigMap says."]


plugin = Plugin(version="0.1.0")
Greeting = plugin.crd("example.bulkhead.dev/v1", "Greeting", spec=Spec, status=Status)


@plugin.controller(Greeting, owns=[ConfigMap])
def reconcile(cx: Context, greeting: Resource[Spec, Status]) -> None:
    message = f"Hello, {greeting['spec']['name']}!"
    cx.ensure(ConfigMap, {"metadata": child_meta(greeting), "data": {"message": message}})
    cx.set_status(greeting, {"message": message})
