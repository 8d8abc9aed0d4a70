"""What any plugin needs beside the generated bindings: JSON, and exceptions that reach the log."""

import functools
import json
import traceback
from collections.abc import Callable
from typing import Any, ParamSpec

from componentize_py_types import Err
from wit_world.imports import log, run

Arguments = ParamSpec("Arguments")


def encode(value: Any) -> bytes:
    return json.dumps(value).encode()


def decode(data: bytes | None) -> Any:
    return None if data is None else json.loads(data)


def describing(describe: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """An exception refuses the plugin. For a bad setting, raise `Err("what is wrong")`."""

    @functools.wraps(describe)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        try:
            describe(*args, **kwargs)
        except Exception as error:
            raise Err(_report(error)) from error

    return guarded


def reconciling(reconcile: Callable[Arguments, run.Outcome]) -> Callable[Arguments, run.Outcome]:
    """An exception is a failure, which the host retries with backoff."""

    @functools.wraps(reconcile)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> run.Outcome:
        try:
            return reconcile(*args, **kwargs)
        except Exception as error:  # noqa: BLE001 (it is reported)
            return run.Outcome_Retry(run.Failure(_report(error), max_delay=None))

    return guarded


def _report(error: Exception) -> str:
    """A failed host call is an everyday event. Anything else is a bug, and is logged with its backtrace."""
    if isinstance(error, Err):
        return str(getattr(error.value, "message", error.value))
    message = f"{type(error).__name__}: {error}"
    calls = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    frames = [f"{code.co_qualname} ({code.co_filename.rpartition('/')[2]}:{line})" for code, line in reversed(calls)]
    log.write(log.Level.ERROR, message, [("backtrace", "\n".join(frames))])
    return message
