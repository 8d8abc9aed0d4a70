"""The component's exports. The top level runs during a full build, and the functions run in the host."""

# Compiling it takes too long to do that in each instance that calls `datetime.strptime`.
import _strptime  # type: ignore[import-not-found]  # noqa: F401
import functools
import importlib
import logging
from pathlib import Path
from typing import Any

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import manifest, reviews, run

from bulkhead import Error, Plugin
from bulkhead.outcome import LogHandler, failure, report, success
from bulkhead.runtime import Runtime, introduce

from .importer import Importer
from .project import modules_in, new_slot, read_slot


def _import_plugin() -> Plugin[Any]:
    plugin = getattr(importlib.import_module("app"), "plugin", None)
    if not isinstance(plugin, Plugin):
        raise Error("app.py must have a line such as `plugin = Plugin()`")
    return plugin


_import_plugin()
_own = modules_in(Path(importlib.import_module("app").__file__ or "").parent)
_slot = new_slot()
_importer = Importer()
_importer.add_libraries()
_importer.add(_own)
_importer.install()


@functools.cache
def _plugin() -> Plugin[Any]:
    # The host has the log level, and the plugin may still set a higher one for a logger of its own.
    logging.basicConfig(handlers=[LogHandler()], level=logging.DEBUG, force=True)
    if newer := read_slot(_slot):
        _importer.remove(list(_own))
        _importer.add(newer, level=0)
    return _import_plugin()


@functools.cache
def _runtime() -> Runtime:
    return Runtime(_plugin())


class Reconciler(exports.Reconciler):
    def describe(self, described: manifest.Manifest) -> None:
        try:
            introduce(_plugin(), described)
            _runtime().describe(described)
        except BaseException as error:
            raise Err(report(error)) from None

    def reconcile(self, context: run.Context) -> run.Outcome:
        try:
            return success(_runtime().reconcile(context))
        except BaseException as error:
            return failure(error)


class Reviewer(exports.Reviewer):
    def admit(self, admission: reviews.Admission) -> reviews.Verdict:
        try:
            return _runtime().admit(admission)
        except BaseException as error:
            return reviews.Verdict_Fail(report(error))

    def convert(self, conversion: reviews.Conversion) -> bytes:
        try:
            return _runtime().convert(conversion)
        except BaseException as error:
            raise Err(report(error)) from None
