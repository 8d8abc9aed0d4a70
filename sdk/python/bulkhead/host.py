"""What all calls to the host share."""

import json
import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world.imports import clock

from .errors import Error, from_wit

P = ParamSpec("P")
T = TypeVar("T")


def call(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls a function of the generated bindings, and raises its error as an `ApiError`."""
    try:
        return function(*args, **kwargs)
    except Err as failure:
        raise from_wit(failure.value) from None


def now() -> datetime:
    """The host's clock. Unlike `datetime.now`, it gives the same time again in `bulkhead replay`."""
    return datetime.fromtimestamp(clock.now() / 1000, UTC)


def encode(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def milliseconds(duration: timedelta) -> int:
    if not isinstance(duration, timedelta):
        raise TypeError(f"a duration must be a datetime.timedelta, not {type(duration).__name__}")
    return max(0, math.ceil(duration / timedelta(milliseconds=1)))


def strings(what: str, values: Sequence[str]) -> list[str]:
    """A string is a sequence of strings too, and the bindings trap on anything that is not one."""
    if isinstance(values, str) or not all(isinstance(value, str) for value in values):
        raise TypeError(f"{what} must be a list of strings")
    return list(values)


def narrowing(what: str, values: Sequence[str] | None) -> list[str]:
    """To the host an empty list stands for all, so one that the plugin gave must not get there."""
    if values is None:
        return []
    if not values:
        raise Error(f"the list of {what} is empty: give one or more, or for all leave it out")
    return strings(what, values)
