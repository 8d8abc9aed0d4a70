"""Uses all of the SDK, for the scenarios that it shares with app.ts. A Probe's `task` says what to do."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NotRequired, TypedDict

from bulkhead import (
    ApiError,
    ConfigMap,
    Context,
    Denied,
    Deployment,
    Object,
    Plugin,
    Resource,
    Review,
    Rule,
    TerminalError,
    Watch,
    child_meta,
    http,
    store,
)


class Settings(TypedDict, total=False):
    origin: str
    remote: bool
    webhooks: bool


class Spec(TypedDict, total=False):
    task: str
    url: str
    ids: list[int]
    size: int


class OldSpec(TypedDict):
    ids: NotRequired[list[int]]
    count: NotRequired[int]


class Status(TypedDict):
    result: str


ProbeObject = Resource[Spec, Status]

plugin = Plugin(settings=Settings)
Probe = plugin.crd("sdks.example.com/v1", "Probe", spec=Spec, status=Status)
tasks_done = plugin.counter("probe_tasks_total", "Tasks that were done.", ["task"])
images = Watch(Deployment, keep=["spec.template.spec.containers.image"])


def library(cx: Context, probe: ProbeObject) -> str:
    import statistics

    day = datetime.strptime("29 Feb 2024 +0000", "%d %b %Y %z").date()
    return f"{day} {'bücher.example'.encode('idna').decode()} {statistics.median([3, 1, 2])}"


def append(cx: Context, probe: ProbeObject) -> str:
    with cx.edit(probe):
        if 1 not in probe["spec"]["ids"]:
            probe["spec"]["ids"].append(1)
    return " ".join(map(str, probe["spec"]["ids"]))


def reorder(cx: Context, probe: ProbeObject) -> str:
    deployment = cx.get(images, "shop")
    assert deployment
    containers = deployment["spec"]["template"]["spec"]["containers"]
    with cx.edit(deployment):
        if containers[0]["image"] == "web:1":
            containers[0]["image"] = "web:2"
            containers.reverse()
    return " ".join(container["name"] for container in containers)


def discover(cx: Context, probe: ProbeObject) -> str:
    plurals = [served.plural for served in cx.kinds("sdks.example.com/v1")]
    return f"{cx.version().major} {' '.join(plurals)} {str(cx.serves(Deployment)).lower()}"


def call_server(cx: Context, probe: ProbeObject) -> str:
    origin = plugin.settings["origin"]

    def log_in() -> tuple[str, timedelta]:
        reply = http.post(f"{origin}/login", json={"user": "probe"}, credential="password")
        return reply.raise_for_status().json()["token"], timedelta(hours=1)

    headers = {"Authorization": f"Bearer {store.get_or_make('token', log_in)}"}
    reply = http.get(f"{origin}/menu", params={"for": cx.key.name, "page": None}, headers=headers)
    return f"{reply.status_code} {reply.headers['Content-Type']} {reply.json()['tea']}"


def send_form(cx: Context, probe: ProbeObject) -> str:
    try:
        reply = http.put(probe["spec"]["url"], data={"tea": "grün & weiß"})
    except ApiError as error:
        return error.kind
    return f"{reply.status_code} {reply.text}"


def mirror(cx: Context, probe: ProbeObject) -> str:
    east = cx.open_cluster("east", "fleet")
    if east is None:
        return "no cluster"
    east.ensure(ConfigMap, {"metadata": child_meta(probe), "data": {"from": "home"}})
    names = [secret["metadata"]["name"] for secret in cx.list(Watch.of_clusters("fleet"))]
    child = east.get(ConfigMap, cx.key.name) or {}
    return f"{' '.join(names)} {child['data']['from']} {str(east.serves(Probe)).lower()}"


def give_up(cx: Context, probe: ProbeObject) -> str:
    raise TerminalError("it gives up")


def crash(cx: Context, probe: ProbeObject) -> str:
    return str(probe["metadata"]["absent"]["field"])


TASKS: dict[str, Callable[[Context, ProbeObject], str]] = {
    "library": library,
    "append": append,
    "reorder": reorder,
    "discover": discover,
    "call": call_server,
    "send-form": send_form,
    "mirror": mirror,
    "give-up": give_up,
    "crash": crash,
}


def reconcile(cx: Context, probe: ProbeObject) -> Any:
    task = probe["spec"].get("task", "")
    if task == "return":
        return 30
    cx.set_status(probe, {"result": TASKS[task](cx, probe) if task else "idle"})
    cx.set_condition(probe, "Ready", True, "Done")
    tasks_done.report(task=task)
    logging.getLogger().info("the task is done", extra={"task": task})
    return None


def clean_up(cx: Context, probe: ProbeObject) -> None:
    if plugin.settings.get("remote") and (east := cx.open_cluster("east", "fleet")):
        east.delete_children(ConfigMap, probe)
    cx.event(probe, "CleanedUp", "It has been cleaned up after.")


def validate(review: Review, probe: ProbeObject) -> None:
    limits = review.get(ConfigMap, "limits") or {"data": {"size": "9"}}
    if probe["spec"]["size"] > int(limits["data"]["size"]):
        raise Denied(fields={"spec.size": f"is too large to {review.operation}"})
    if review.old_object and probe["spec"]["size"] < review.old_object["spec"]["size"]:
        raise Denied(f"{review.key.name} cannot shrink")
    if probe["spec"].get("task") == "crash":
        raise ValueError("the validator has a bug")


def mutate(review: Review, probe: ProbeObject) -> None:
    probe["spec"].setdefault("size", 1)
    if (ids := probe["spec"].get("ids")) and 2 not in ids:
        ids.append(2)


def rename(old: str, new: str) -> Callable[[Object], None]:
    def convert(probe: Object) -> None:
        if old in probe.get("spec", {}):
            probe["spec"][new] = probe["spec"].pop(old)

    return convert


@plugin.setup
def setup() -> None:
    is_remote = plugin.settings.get("remote")
    plugin.controller(
        Watch(Probe, labels={"managed": "true"}),
        watches=[images, Watch.of_clusters("fleet")] if is_remote else [images],
        remote_owns=[ConfigMap] if is_remote else [],
        may=[Rule(Deployment, "patch")],
        events=True,
        finalizer=("sdks.example.com/probe", clean_up),
    )(reconcile)
    if "origin" in plugin.settings:
        plugin.may_use_http([plugin.settings["origin"]], credentials=["password"])
    if plugin.settings.get("webhooks"):
        plugin.validator(Probe, watches=[ConfigMap])(validate)
        plugin.mutator(Probe)(mutate)
        old = plugin.crd("sdks.example.com/v1alpha1", "Probe", spec=OldSpec, status=Status)
        plugin.converter(old, hub=Probe, to_hub=rename("count", "size"), from_hub=rename("size", "count"))
