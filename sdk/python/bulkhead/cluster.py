"""Reading and writing the objects of one cluster."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar, Unpack, cast

from wit_world.imports import cache, clusters, discovery, events, types

from .api import Api, ApiOptions
from .cache import Cache
from .diff import Ambiguous, Change
from .errors import ApiError, Conflict, NotFound
from .host import call, encode, now
from .kinds import Kind, kind_of
from .objects import OWNER_UID_LABEL, AnyObject, Key, Object, put_condition
from .rules import Rule, allows
from .watches import Watch

T = TypeVar("T")


class Cluster(Cache):
    """The host's own cluster, as a `Context`, or another from `Context.open_cluster`. It is good for one run."""

    def __init__(
        self, handle: types.Cluster, namespace: str | None, watches: Sequence[Watch[Any]], rules: Sequence[Rule]
    ) -> None:
        super().__init__(handle, namespace, watches)
        self._rules = rules

    def api(self, kind: Kind[T], **options: Unpack[ApiOptions]) -> Api[T]:
        """Requests to the API server."""
        return Api(self.handle, kind, self._namespace, self._reads, **options)

    def ensure(self, kind: Kind[Any], obj: AnyObject, *, adopt: bool = False, replace: bool = False) -> bool:
        """Says that this object is the plugin's, and that these are its fields. Returns whether that took a write.

        Fields that the plugin no longer sets are removed, and those of others stay. It raises `AlreadyExists` if the
        object is someone else's, unless you `adopt` it. With `replace`, an object whose immutable fields differ is
        deleted and made anew.
        """
        request = self.api(kind).request()
        if adopt:
            request.set_adopt()
        if replace:
            request.set_replace()
        return call(request.ensure, Key.of(obj).to_wit(), encode(obj))

    def edit(self, obj: AnyObject) -> AbstractContextManager[None]:
        """Patches what the `with` block changes in an object that was read, and sends nothing if that is nothing.

        The object then holds the server's answer, or after a failure what it held before. The patch raises `Conflict`
        if the object has changed since it was read. What the watch does not keep stays as it is, inside lists too.
        """
        return self._editing(cast(Object, obj), None)

    @contextmanager
    def edit_status(self, obj: AnyObject) -> Iterator[Object]:
        """Like `edit`, for the status: `with cx.edit_status(obj) as status:`."""
        obj = cast(Object, obj)
        obj["status"] = obj.get("status") or {}
        with self._editing(obj, "status"):
            yield obj["status"]

    def set_status(self, obj: AnyObject, fields: Mapping[str, Any]) -> None:
        """Sets these fields of the status, and leaves its others. None removes a field."""
        with self.edit_status(obj) as status:
            status.update(fields)

    def set_condition(self, obj: AnyObject, type_: str, holds: bool | None, reason: str, message: str = "") -> None:
        """Sets one of `status.conditions` to True, False or Unknown, for the object's current generation.

        `reason` is one UpperCamelCase word. Keep times and counters out of the message, or every run is a write.
        """
        status = "Unknown" if holds is None else str(bool(holds))
        condition = {"type": type_, "status": status, "reason": reason, "message": message}
        with self.edit_status(obj):
            put_condition(obj, condition | {"observedGeneration": obj["metadata"].get("generation")}, now())

    def delete(self, obj: AnyObject) -> bool:
        """Deletes exactly this object, never a successor of the same name. Returns False if it was gone already."""
        return self.api(kind_of(obj)).delete(*Key.of(obj), uid=obj["metadata"].get("uid"))

    def delete_children(self, kind: Kind[Any], owner: AnyObject) -> None:
        """Deletes the children of an owner at home from this other cluster, which no garbage collector can."""
        for child in self.api(kind, metadata_only=True).list(labels={OWNER_UID_LABEL: owner["metadata"]["uid"]}):
            self.delete(child)

    def event(self, obj: AnyObject, reason: str, message: str) -> None:
        """Records a Normal event, for a controller with `events=True`. A failure to record it is only logged."""
        self._emit(obj, events.Severity.NORMAL, reason, message)

    def warning(self, obj: AnyObject, reason: str, message: str) -> None:
        """Records a Warning event likewise."""
        self._emit(obj, events.Severity.WARNING, reason, message)

    def add_watch(self, watch: Watch[Any]) -> bool:
        """Starts a watch of a kind learnt at run time, or keeps it alive. The key runs again once it is filled.

        Returns whether it is. Request `list` and `watch` on the kind with a `Rule`.
        """
        return call(cache.add_watch, self.handle, watch.to_wit(self._rules))

    def check(self) -> None:
        """Raises as any call to this cluster would now, and sends no request."""
        call(clusters.check, self.handle)

    def version(self) -> discovery.ServerVersion:
        """The API server's version."""
        return call(discovery.version, self.handle)

    def groups(self) -> Sequence[discovery.ApiGroup]:
        """The API groups that the cluster serves."""
        return call(discovery.groups, self.handle)

    def kinds(self, api_version: str) -> Sequence[discovery.ServedKind]:
        """The kinds that the cluster serves in one API version, such as `apps/v1`."""
        return call(discovery.kinds, self.handle, api_version)

    def serves(self, kind: Kind[Any]) -> bool:
        """Whether the cluster has this kind. That is not a trigger: to follow a CRD, read an optional watch."""
        return any(served.kind.kind == kind.kind for served in self.kinds(kind.api_version))

    def _emit(self, obj: AnyObject, severity: events.Severity, reason: str, message: str) -> None:
        subject = events.Subject(kind_of(obj).to_wit(), Key.of(obj).to_wit(), obj["metadata"].get("uid"))
        try:
            call(events.emit, self.handle, subject, severity, str(reason), str(message))
        except ApiError as error:
            logging.getLogger(__name__).warning("an event was not recorded", extra={"reason": reason, "error": error})

    @contextmanager
    def _editing(self, obj: Object, subresource: str | None) -> Iterator[None]:
        if not obj.get("metadata", {}).get("resourceVersion"):
            raise TypeError("an edit takes an object that was read from the cluster, and this has no resourceVersion")
        change = Change(obj)
        try:
            yield
            written = self._write(change, subresource)
        except BaseException:
            change.finish(change.before)
            raise
        if written:
            change.finish(written)

    def _write(self, change: Change, subresource: str | None) -> Any:
        seen = change.before
        kind = kind_of(seen)
        key = Key.of(seen)
        stored = seen
        if change.needs_stored():
            stored = self._reads.find(kind, seen) or self._read_whole(kind, seen, subresource)
        try:
            patch = change.patch(stored)
        except Ambiguous as reason:
            raise ApiError("bad-request", f"cannot edit {kind.kind} {key}: {reason}") from None
        api = self.api(kind, subresource=subresource, if_version=seen["metadata"]["resourceVersion"])
        return patch and api.patch(key.name, patch, key.namespace)

    def _read_whole(self, kind: Kind[Object], seen: Object, subresource: str | None) -> Object:
        key = Key.of(seen)
        if allows(self._rules, "get", kind, key):
            stored = self.api(kind).get(*key)
        else:
            # The answer to a patch is the whole object too, so an edit needs no verb but its own.
            stored = self.api(kind, subresource=subresource, dry_run=True).patch(key.name, {}, key.namespace)
        if stored is None:
            raise NotFound("not-found", f"{kind.kind} {key} has been deleted since it was read")
        if stored["metadata"]["resourceVersion"] != seen["metadata"]["resourceVersion"]:
            raise Conflict("conflict", f"{kind.kind} {key} has changed since it was read")
        return stored
