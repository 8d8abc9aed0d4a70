"""How reconciles, reviews and host calls fail. Any other exception counts as a bug, and is logged with a backtrace."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from wit_world.imports import types


class Error(Exception):
    """A failure that the host retries with backoff, which `retry_within` caps. In `setup`, it refuses the plugin.

    The message reaches the log and the status page, so keep Secret data out of it.
    """

    def __init__(self, message: str, *, retry_within: timedelta | None = None) -> None:
        super().__init__(message)
        self.retry_within = retry_within


class TerminalError(Error):
    """Gives up until something that the key depends on changes."""


class ApiError(Error):
    """The failure of a host call."""

    def __init__(self, kind: str, message: str, code: int = 0, reason: str = "", details: Any = None) -> None:
        super().__init__(message)
        self.kind = kind
        """Such as `not-found` or `forbidden`. `wit/types.wit` lists them all."""
        self.code = code
        """The server's HTTP status, or 0 if the error is not the server's."""
        self.reason = reason
        """The server's reason, such as `AlreadyExists`, or empty."""
        self.details = details
        """The `details` of the server's `Status`, such as its `causes`."""


class NotFound(ApiError):
    """The object or its namespace does not exist."""


class AlreadyExists(ApiError):
    """The name is taken. From `ensure`, the object is someone else's."""


class Conflict(ApiError):
    """The object has changed since it was read. That change runs the key again."""


class Denied(Exception):
    """A validator's or a mutator's refusal. `fields` says what is wrong with each field, by its path."""

    def __init__(self, message: str = "", *, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.fields = dict(fields or {})


_CLASSES: dict[str, type[ApiError]] = {"not-found": NotFound, "already-exists": AlreadyExists, "conflict": Conflict}


def from_wit(error: types.Error) -> ApiError:
    kind = error.kind.name.lower().replace("_", "-")
    details = json.loads(error.details) if error.details else None
    return _CLASSES.get(kind, ApiError)(kind, error.message, error.code, error.reason, details)
