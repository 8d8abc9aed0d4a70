"""Types of objects."""

import json
import re
from typing import Any, Generic, TypeVar

from wit_world.imports import types

from .objects import AnyObject, Object

T = TypeVar("T")


class Kind(Generic[T]):
    """A type of object, whose objects are read as `T`: `Kind[Object]("apps/v1", "StatefulSet")`.

    Permissions know it by its plural. Give that if it does not follow the rules of English, as `endpoints` does not.
    """

    def __init__(self, api_version: str, kind: str, plural: str | None = None) -> None:
        self.api_version = api_version
        self.kind = kind
        self.plural = plural or _plural(kind.lower())
        self.group, _, self.version = api_version.rpartition("/")

    def __repr__(self) -> str:
        return f"Kind({self.api_version!r}, {self.kind!r})"

    def __str__(self) -> str:
        """With the group, since many have a `Cluster` or an `Ingress`. It is the default name of a watch."""
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def to_wit(self) -> types.Kind:
        return types.Kind(self.api_version, self.kind)

    def decode(self, data: bytes) -> Any:
        """The server leaves the kind out of the items of lists, and gives another for metadata alone."""
        return json.loads(data) | {"apiVersion": self.api_version, "kind": self.kind}


def kind_of(obj: AnyObject) -> Kind[Any]:
    if "apiVersion" not in obj or "kind" not in obj:
        raise TypeError("the object has no apiVersion and kind: pass one that was read from the cluster")
    return Kind(obj["apiVersion"], obj["kind"])


def _plural(singular: str) -> str:
    if re.search("[^aeiou]y$", singular):
        return singular[:-1] + "ies"
    return singular + ("es" if singular.endswith(("s", "x", "z", "ch", "sh")) else "s")


ConfigMap = Kind[Object]("v1", "ConfigMap")
Deployment = Kind[Object]("apps/v1", "Deployment")
Event = Kind[Object]("v1", "Event")
Job = Kind[Object]("batch/v1", "Job")
Namespace = Kind[Object]("v1", "Namespace")
Pod = Kind[Object]("v1", "Pod")
Secret = Kind[Object]("v1", "Secret")
Service = Kind[Object]("v1", "Service")
