"""Objects that leave a watch's selector while they have a finalizer of its controller.

No event will tell of such an object's deletion, so it would wait for its finalizer for ever. If the controller has a
cleanup function and has added the finalizer itself, it cleans up at once. Otherwise the finalizer stays, and the object
is polled until it is being deleted. The API server's `managedFields` say who added a finalizer, so those of a second
copy of the plugin with another selector are left alone.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from wit_world.imports import config

from .api import Api
from .context import Context
from .errors import ApiError, Error, TerminalError
from .host import now
from .objects import Key, Object
from .selectors import expressions, opposite
from .watches import Watch

# With `managedFields`, an object's metadata has several kilobytes.
_PAGE_SIZE = 250
_SHORTEST_POLL = timedelta(seconds=2)
_LONGEST_POLL = timedelta(seconds=60)


@dataclass(frozen=True)
class Holder:
    """A controller of objects, which may hold them with finalizers."""

    controller: str
    watch: Watch[Any]
    finalizer: str | None
    """The one that it has a cleanup function for."""

    def covers(self, key: Key) -> bool:
        return self.watch.rule("list").covers(key)

    def is_sibling(self, other: "Holder") -> bool:
        """Whether the other is this one, or guards the same kind with the same finalizer."""
        shares_finalizer = self.finalizer is not None and self.finalizer == other.finalizer
        return other.controller == self.controller or (
            shares_finalizer and str(other.watch.kind) == str(self.watch.kind)
        )


class Departures:
    def __init__(self, holder: Holder, all_holders: Sequence[Holder]) -> None:
        self._holder = holder
        self._watch = holder.watch
        self._siblings = [other for other in all_holders if holder.is_sibling(other)]

    def run(self, cx: Context, clean_up: Callable[[Object], timedelta | None]) -> timedelta | None:
        """Sees to the key's object, which the watch does not have."""
        if not self._holder.covers(cx.key) or not cx.may("patch", self._watch):
            return None
        found = self._read(cx, cx.api(self._watch.kind, metadata_only=True, managed_fields=True))
        if found is None or (due := self._due(found["metadata"])) is None:
            return None
        poll = _poll_delay(found["metadata"])
        if due == "on deletion" and not found["metadata"].get("deletionTimestamp"):
            return poll

        obj = self._read(cx, cx.api(self._watch.kind, metadata_only=self._watch.metadata_only))
        # It may have come back, which the watch is about to show, or have passed to a sibling.
        if obj is None or any(_selects(cx, holder) for holder in self._siblings):
            return None
        try:
            delay = clean_up(obj)
        except TerminalError as error:
            # No event would tell that the cause has been mended.
            raise Error(str(error)) from error
        # A reconcile function may keep its finalizer until the object changes.
        return poll if delay is None and self._holder.finalizer is None else delay

    def find_all(self, cx: Context) -> None:
        """Runs the keys of the objects that left the watch while no host was there to see it."""
        try:
            for page in self._unselected(cx):
                for obj in page:
                    if self._due(obj["metadata"]):
                        cx.enqueue(self._holder.controller, *Key.of(obj))
        except ApiError as error:
            if error.kind != "kind-not-served":
                raise

    def _unselected(self, cx: Context) -> Iterator[list[Object]]:
        """For each of the watch's namespaces and requirements, the objects that fail that requirement."""
        api = cx.api(self._watch.kind, metadata_only=True, managed_fields=True)
        lasting = self._watch.lasting_fields()
        namespaces: Sequence[str | None] = self._watch.namespaces or [None]
        for namespace in namespaces:
            for expression in expressions(self._watch.labels):
                yield from api.pages(namespace, labels=opposite(expression), fields=lasting, size=_PAGE_SIZE)
            for field, value in self._watch.changing_fields().items():
                yield from api.pages(namespace, other_than={field: value}, fields=lasting, size=_PAGE_SIZE)

    def _due(self, metadata: Object) -> Literal["now", "on deletion"] | None:
        own = {f"bulkhead/{config.plugin_name()}/{holder.controller}" for holder in self._siblings}
        finalizers = metadata.get("finalizers") or []
        guard = self._holder.finalizer
        if guard is None:
            return "on deletion" if any(own & _managers(metadata, name) for name in finalizers) else None
        if guard not in finalizers:
            return None
        managers = _managers(metadata, guard)
        if own & managers:
            return "now"
        # An earlier operator added it, and may still be in charge of the objects that this watch does not select.
        return None if any(manager.startswith("bulkhead/") for manager in managers) else "on deletion"

    def _read(self, cx: Context, api: Api[Object]) -> Object | None:
        """The key's object. Without the `get` verb it uses the watch's `list`."""
        try:
            if cx.may("get", self._watch):
                return api.get(*cx.key)
            return next(iter(api.list(cx.key.namespace, fields={"metadata.name": cx.key.name})), None)
        except ApiError as error:
            # A key from a label or an annotation need not be a name that an object could have.
            if error.kind in ("kind-not-served", "bad-request"):
                return None
            raise


def _selects(cx: Context, holder: Holder) -> bool:
    api = cx.api(holder.watch.kind, metadata_only=True)
    fields = {**(holder.watch.fields or {}), "metadata.name": cx.key.name}
    return holder.covers(cx.key) and bool(api.list(cx.key.namespace, labels=holder.watch.labels, fields=fields))


def _managers(metadata: Object, finalizer: str) -> set[str]:
    """The field managers that added this finalizer."""
    field = f"v:{json.dumps(finalizer)}"
    return {
        entry.get("manager", "")
        for entry in metadata.get("managedFields") or []
        if field in entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:finalizers", {})
    }


def _poll_delay(metadata: Object) -> timedelta:
    """The longer an object has been left alone, the less likely its deletion is about to come."""
    times = [datetime.fromisoformat(entry["time"]) for entry in metadata.get("managedFields") or [] if "time" in entry]
    if not times:
        return _LONGEST_POLL
    return min(max(abs(now() - max(times)) / 4, _SHORTEST_POLL), _LONGEST_POLL)
