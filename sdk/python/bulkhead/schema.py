"""OpenAPI schemas from type annotations, and checking settings against them."""

import types
from collections.abc import Mapping, Sequence
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from .errors import Error
from .objects import Object

_SCALARS: dict[Any, str] = {str: "string", bool: "boolean", int: "integer", float: "number"}
_CONTAINERS: dict[Any, str] = {list: "array", dict: "object"}
_PRESERVE = "x-kubernetes-preserve-unknown-fields"
_INT_OR_STRING = "x-kubernetes-int-or-string"


def schema_of(annotation: Any, path: str, *, closed: bool = False, within: tuple[Any, ...] = ()) -> Object:
    """In `Annotated`, a string is a description and a dictionary has further keywords, such as `{"minimum": 1}`.

    A `closed` schema refuses unknown keys, which a CRD's cannot. `within` has the classes that lead here.
    """

    def below(inner: Any, step: str = "") -> Object:
        return schema_of(inner, path + step, closed=closed, within=(*within, annotation))

    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin is Annotated:
        schema = below(arguments[0])
        for extra in arguments[1:]:
            schema |= {"description": extra} if isinstance(extra, str) else extra if isinstance(extra, dict) else {}
        return schema
    if origin in (Required, NotRequired):
        return below(arguments[0])
    if origin in (Union, types.UnionType):
        alternatives = [argument for argument in arguments if argument is not types.NoneType]
        if len(alternatives) == 1:
            return below(alternatives[0]) | {"nullable": True}
        if set(alternatives) == {int, str}:
            return {_INT_OR_STRING: True}
    if origin is Literal and len({type(value) for value in arguments}) == 1:
        return below(type(arguments[0])) | {"enum": list(arguments)}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if origin is Any:
        return {_PRESERVE: True}
    if origin in (list, Sequence):
        return {"type": "array", "items": below(arguments[0] if arguments else Any, "[]")}
    if origin in (dict, Mapping):
        is_free = not arguments or arguments[1] is Any
        return {"type": "object"} | ({_PRESERVE: True} if is_free else {"additionalProperties": below(arguments[1])})
    if is_typeddict(annotation):
        if annotation in within:
            raise TypeError(f"{path}: {annotation.__name__} contains itself, which a schema cannot: use Any there")
        hints = get_type_hints(annotation, include_extras=True)
        properties = {name: below(hint, f".{name}") for name, hint in hints.items()}
        required = [name for name, hint in hints.items() if _is_required(annotation, name, hint, properties[name])]
        schema = {"type": "object", "properties": properties} | ({"required": required} if required else {})
        return schema | ({"additionalProperties": False} if closed else {})
    advice = "use str, int, float, bool, int | str, Literal, list, dict, Any or a TypedDict"
    raise TypeError(f"{path}: a schema cannot describe {annotation!r}: {advice}")


def _is_required(owner: Any, name: str, hint: Any, schema: Object) -> bool:
    # `__required_keys__` overlooks these two where annotations are strings.
    marker = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
    is_marked = marker is Required or (marker is not NotRequired and name in owner.__required_keys__)
    return is_marked and not schema.get("nullable") and "default" not in schema


def checked(value: Any, schema: Object, path: str = "") -> Any:
    """The value with its defaults filled in. It checks types, `required`, `enum`, `minimum` and `maximum`."""
    if value is None and (schema.get("nullable") or schema.get(_PRESERVE)):
        return None
    # The value may be a password, so no message quotes it.
    if problem := _problem(value, schema):
        raise Error(f"{path.removeprefix('.')}: {problem}" if path else problem)
    if isinstance(value, list) and "items" in schema:
        return [checked(item, schema["items"], f"{path}[{at}]") for at, item in enumerate(value)]
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        defaults = {name: member["default"] for name, member in properties.items() if "default" in member}
        others = schema.get("additionalProperties") or {_PRESERVE: True}
        members = defaults | value
        return {
            name: checked(member, properties.get(name, others), f"{path}.{name}") for name, member in members.items()
        }
    return value


def _problem(value: Any, schema: Object) -> str | None:
    actual = (_SCALARS | _CONTAINERS).get(type(value), "null")
    wanted = schema.get("type", actual)
    if actual != wanted and (actual, wanted) != ("integer", "number"):
        return f"it must be of type {wanted}, not {actual}"
    if "enum" in schema and value not in schema["enum"]:
        return f"it must be one of {', '.join(map(str, schema['enum']))}"
    if "minimum" in schema and value < schema["minimum"]:
        return f"it must be {schema['minimum']} or more"
    if "maximum" in schema and value > schema["maximum"]:
        return f"it must be {schema['maximum']} or less"
    return next((f"{name} is missing" for name in schema.get("required", ()) if name not in value), None)
