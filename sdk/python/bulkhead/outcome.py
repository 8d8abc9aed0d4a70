"""What becomes of the values that the plugin's functions return, and of the exceptions that they raise."""

import logging
import traceback
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from wit_world.imports import log, run

from .errors import Error, TerminalError
from .host import milliseconds

_STANDARD_FIELDS = {*logging.makeLogRecord({}).__dict__, "message", "asctime"}


def delay_from(function: Callable[..., Any], *args: Any) -> timedelta | None:
    """Calls a reconcile or a cleanup function."""
    result = function(*args)
    if result is None or isinstance(result, timedelta):
        return result
    raise _wrong(function, result, "return None, or a datetime.timedelta to run again after that delay")


def nothing_from(advice: str, function: Callable[..., Any], *args: Any) -> None:
    result = function(*args)
    if result is not None:
        raise _wrong(function, result, advice)


def _wrong(function: Callable[..., Any], result: Any, advice: str) -> Error:
    name = getattr(function, "__name__", "the function")
    if isinstance(result, Coroutine):
        result.close()
        return Error(f"{name}() is async, and nothing awaits it: define it with a plain def")
    # The value itself may be Secret data.
    return Error(f"{name}() returned a value of type {type(result).__name__}: {advice}")


def success(delay: timedelta | None) -> run.Outcome:
    return run.Outcome_Done() if delay is None else run.Outcome_RequeueAfter(milliseconds(delay))


def failure(error: BaseException) -> run.Outcome:
    if isinstance(error, TerminalError):
        return run.Outcome_Terminal(str(error))
    limit = error.retry_within if isinstance(error, Error) else None
    return run.Outcome_Retry(run.Failure(report(error), milliseconds(limit) if isinstance(limit, timedelta) else None))


def report(error: BaseException) -> str:
    """The message of a failure. An `Error` is an everyday event. Anything else is logged with its backtrace."""
    if isinstance(error, Error):
        return str(error)
    message = f"{type(error).__name__}: {error}"
    log.write(log.Level.ERROR, message, [("backtrace", _backtrace(error))])
    return message


def _backtrace(error: BaseException) -> str:
    """One function on each line, the innermost first."""
    calls = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return "\n".join(f"{code.co_qualname} ({code.co_filename.rpartition('/')[2]}:{line})" for code, line in calls[::-1])


class LogHandler(logging.Handler):
    """Writes to the host's log, with a field for each key of `extra`."""

    def emit(self, record: logging.LogRecord) -> None:
        level = _level(record.levelno)
        if not log.enabled(level):
            return
        try:
            fields = [(name, str(value)) for name, value in vars(record).items() if name not in _STANDARD_FIELDS]
            if record.exc_info and (error := record.exc_info[1]):
                fields += [("error", f"{type(error).__name__}: {error}"), ("backtrace", _backtrace(error))]
            log.write(level, record.getMessage(), fields)
        except Exception:
            self.handleError(record)


def _level(number: int) -> log.Level:
    if number >= logging.ERROR:
        return log.Level.ERROR
    if number >= logging.WARNING:
        return log.Level.WARN
    return log.Level.INFO if number >= logging.INFO else log.Level.DEBUG
