"""What every Kubernetes object has: a name, owners and conditions."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Generic, NamedTuple, NotRequired, TypedDict, TypeVar

from wit_world.imports import types

Object = dict[str, Any]
"""An object of any kind, as its JSON has it."""

AnyObject = Mapping[str, Any]
"""An `Object` or a `Resource`."""

# The host puts these on a child in another cluster, in place of its owner reference.
OWNER_ANNOTATION = "bulkhead.dev/owner"
OWNER_UID_LABEL = "bulkhead.dev/owner-uid"

Spec = TypeVar("Spec")
Status = TypeVar("Status")


class Resource(TypedDict, Generic[Spec, Status]):
    """An object whose spec and status have types."""

    apiVersion: str
    kind: str
    metadata: dict[str, Any]
    spec: Spec
    status: NotRequired[Status]


class Key(NamedTuple):
    """The name of an object, or of a unit of work in a controller's queue."""

    name: str
    namespace: str | None = None

    @classmethod
    def of(cls, obj: AnyObject) -> "Key":
        metadata = obj.get("metadata") or {}
        return cls(metadata.get("name", ""), metadata.get("namespace"))

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def to_wit(self) -> types.Key:
        if not isinstance(self.name, str) or not isinstance(self.namespace, str | None):
            raise TypeError(f"a name and a namespace must be strings, not {self.name!r} and {self.namespace!r}")
        return types.Key(self.namespace, self.name)


def owner_reference(owner: AnyObject) -> Object:
    """A reference that makes `owner` the controller of another object, which is then deleted with it."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
    }


def child_meta(owner: AnyObject, name: str | None = None, **more: Any) -> Object:
    """Metadata for a child of `owner`, in its namespace and by default with its name. `more` may have `labels`."""
    key = Key.of(owner)
    namespace = {"namespace": key.namespace} if key.namespace else {}
    return {
        "name": key.name if name is None else name,
        **namespace,
        "ownerReferences": [owner_reference(owner)],
        **more,
    }


def find_condition(obj: AnyObject, type_: str) -> Object | None:
    """The item of `status.conditions` that has this type."""
    conditions = (obj.get("status") or {}).get("conditions") or []
    return next((condition for condition in conditions if condition.get("type") == type_), None)


def put_condition(obj: AnyObject, condition: Object, time: datetime) -> None:
    """Adds or replaces the condition of its type. Its transition time moves only with its status."""
    stored = find_condition(obj, condition["type"])
    if stored is None:
        stored = {}
        obj["status"]["conditions"] = [*(obj["status"].get("conditions") or []), stored]
    if stored.get("status") != condition["status"] or not stored.get("lastTransitionTime"):
        stored["lastTransitionTime"] = time.strftime("%Y-%m-%dT%H:%M:%SZ")
    stored.update(condition)
