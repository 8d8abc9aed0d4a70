"""Choosing objects by label and field, and naming fields."""

import re
from collections.abc import Mapping
from typing import Any

from wit_world.imports import types

from .host import strings

Labels = Mapping[str, Any]
"""Labels with their values, as `{"app": "shop"}`, or a selector with `matchLabels` and `matchExpressions`."""

Fields = Mapping[str, str]
"""Values of fields that the API server can select by, as `{"metadata.name": "shop"}`."""

_OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}


def expressions(labels: Labels | None) -> list[Mapping[str, Any]]:
    """The same selector as `matchExpressions` alone."""
    labels = labels or {}
    if labels.keys() - {"matchLabels", "matchExpressions"}:
        labels = {"matchLabels": labels}
    equal = (labels.get("matchLabels") or {}).items()
    return [
        *({"key": label, "operator": "In", "values": [value]} for label, value in equal),
        *(labels.get("matchExpressions") or []),
    ]


def opposite(expression: Mapping[str, Any]) -> Labels:
    return {"matchExpressions": [{**expression, "operator": _OPPOSITES[expression["operator"]]}]}


def label_selector(labels: Labels | None) -> list[types.LabelRequirement]:
    return [types.LabelRequirement(expression["key"], _test(expression)) for expression in expressions(labels)]


def _test(expression: Mapping[str, Any]) -> types.LabelTest:
    values = strings(f"the values of the label {expression['key']}", expression.get("values") or [])
    match expression["operator"]:
        case "In":
            return types.LabelTest_OneOf(values)
        case "NotIn":
            return types.LabelTest_NoneOf(values)
        case "Exists":
            return types.LabelTest_Present()
        case "DoesNotExist":
            return types.LabelTest_Absent()
        case other:
            raise ValueError(f"{other!r} is not an operator of label selectors: use one of {', '.join(_OPPOSITES)}")


def field_selector(fields: Fields | None, *, equal: bool = True) -> list[types.FieldRequirement]:
    strings("the values of a field selector", list((fields or {}).values()))
    return [types.FieldRequirement(field, equal, value) for field, value in (fields or {}).items()]


def field_path(path: str) -> list[str]:
    """Splits `metadata.labels[example.com/tier]` into its keys."""
    return [quoted or plain for quoted, plain in re.findall(r"\[([^\]]*)\]|([^.\[]+)", path)]
