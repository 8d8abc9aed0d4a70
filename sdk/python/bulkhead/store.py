"""A few values that the plugin's reconciles share for a while, such as the token that a login gave.

A value is anything that JSON can hold. It is in the host's memory, and can be gone at any time.
"""

import json
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar, cast

from wit_world.imports import store

from .host import call, encode, milliseconds

T = TypeVar("T")


def get(key: str) -> Any:
    """The value, or None."""
    data = call(store.get, key)
    return None if data is None else json.loads(data)


def set(key: str, value: Any, lifetime: timedelta) -> None:
    """Keeps a value for this long, and at most for a day."""
    call(store.set, key, encode(value), milliseconds(lifetime))


def delete(key: str) -> None:
    call(store.delete, key)


def get_or_make(key: str, make: Callable[[], tuple[T, timedelta]]) -> T:
    """The value, or else what `make` returns with its lifetime. Other reconciles wait meanwhile, so one logs in."""
    data = call(store.get_or_claim, key)
    if data is not None:
        return cast(T, json.loads(data))
    try:
        value, lifetime = make()
        set(key, value, lifetime)
    except BaseException:
        delete(key)
        raise
    return value
