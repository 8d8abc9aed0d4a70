"""CustomResourceDefinitions, generated from type annotations."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from .kinds import Kind
from .objects import Object
from .schema import schema_of


class CrdOptions(TypedDict, total=False):
    plural: str
    cluster_scoped: bool
    short_names: Sequence[str]
    columns: Mapping[str, str]
    """The JSON path of each column of `kubectl get`, as `{"Message": ".status.message"}`."""


class Condition(TypedDict):
    type: Annotated[str, {"maxLength": 316}]
    status: Literal["True", "False", "Unknown"]
    reason: Annotated[str, {"minLength": 1, "maxLength": 1024}]
    message: Annotated[str, {"maxLength": 32768}]
    lastTransitionTime: Annotated[str, {"format": "date-time"}]
    observedGeneration: NotRequired[Annotated[int, {"format": "int64", "minimum": 0}]]


# Keyed by type, so that several writers can share it.
_CONDITIONS = Annotated[list[Condition], {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}]


def new_crd(kind: Kind[Any], options: CrdOptions) -> Object:
    """A CRD that has no versions yet."""
    names: Object = {"kind": kind.kind, "plural": kind.plural, "singular": kind.kind.lower()}
    if "short_names" in options:
        names["shortNames"] = options["short_names"]
    scope = "Cluster" if options.get("cluster_scoped") else "Namespaced"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name_of(kind)},
        "spec": {"group": kind.group, "scope": scope, "names": names, "versions": []},
    }


def name_of(kind: Kind[Any]) -> str:
    return f"{kind.plural}.{kind.group}"


def add_version(crd: Object, kind: Kind[Any], spec: Any, status: Any, options: CrdOptions) -> None:
    """The first version is the one that is stored."""
    versions = crd["spec"]["versions"]
    properties = {"spec": schema_of(spec, f"{kind.kind}.spec")}
    schema = {"type": "object", "required": ["spec"], "properties": properties}
    version = {"name": kind.version, "served": True, "storage": not versions, "schema": {"openAPIV3Schema": schema}}
    if status is not None:
        properties["status"] = _status(schema_of(status, f"{kind.kind}.status"))
        version["subresources"] = {"status": {}}
    if "columns" in options:
        version["additionalPrinterColumns"] = [_column(name, path, schema) for name, path in options["columns"].items()]
    versions.append(version)


def _status(schema: Object) -> Object:
    # A status is written a part at a time, and `set_condition` is to work on any.
    schema.pop("required", None)
    if "additionalProperties" not in schema:
        schema.setdefault("properties", {}).setdefault("conditions", schema_of(_CONDITIONS, "conditions"))
    return schema


def _column(name: str, path: str, schema: Object) -> Object:
    for key in path.split(".")[1:]:
        schema = schema.get("properties", {}).get(key, {})
    type_ = schema["type"] if schema.get("type") in ("integer", "number", "boolean") else "string"
    is_date = schema.get("format") == "date-time" or path == ".metadata.creationTimestamp"
    return {"name": name, "type": "date" if is_date else type_, "jsonPath": path}
