"""Requests to the API server, one method for each."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypedDict, TypeVar, cast

from wit_world.imports import client, types

from .errors import Conflict, NotFound
from .host import call, encode
from .kinds import Kind
from .objects import AnyObject, Key
from .selectors import Fields, Labels, field_selector, label_selector

T = TypeVar("T")

_MOST_READS = 16


class Reads:
    """The objects that a run has read whole by name or written, so that editing one takes no second request."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str, Key], bytes] = {}

    def add(self, kind: Kind[Any], obj: AnyObject, data: bytes) -> None:
        # The first ones stay, since a run begins with its own object.
        if len(self._latest) >= _MOST_READS:
            self._latest.popitem()
        self._latest[kind.api_version, kind.kind, Key.of(obj)] = data

    def find(self, kind: Kind[Any], obj: AnyObject) -> Any:
        """This very version of the object, or None."""
        data = self._latest.get((kind.api_version, kind.kind, Key.of(obj)))
        stored = data and kind.decode(data)
        return (
            stored if stored and stored["metadata"]["resourceVersion"] == obj["metadata"]["resourceVersion"] else None
        )


class ApiOptions(TypedDict, total=False):
    subresource: str | None
    metadata_only: bool
    managed_fields: bool
    if_version: str | None
    field_manager: str | None
    dry_run: bool


@dataclass(frozen=True)
class Api(Generic[T]):
    """Requests for one kind, from `Cluster.api`. Prefer `ensure` and `edit`, which send nothing if nothing differs.

    A request within the scope of one of the controller's watches runs the key again when the object changes, except for
    the change that the request itself made.
    """

    _cluster: types.Cluster
    _kind: Kind[T]
    _namespace: str | None
    _reads: Reads
    _: KW_ONLY
    subresource: str | None = None
    """Such as `status` or `scale`."""
    metadata_only: bool = False
    managed_fields: bool = False
    """Objects come back with their `metadata.managedFields`."""
    if_version: str | None = None
    """Writes fail with `Conflict` unless the object has this resource version."""
    field_manager: str | None = None
    dry_run: bool = False

    def get(self, name: str, namespace: str | None = None) -> T | None:
        """The object of this name, by default in the namespace of the running key."""
        data = call(self.request().get, self._key(name, namespace))
        return None if data is None else self._receive(data)

    def pages(
        self,
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        fields: Fields | None = None,
        other_than: Fields | None = None,
        size: int = 500,
    ) -> Iterator[list[T]]:
        """The selected objects a page at a time, by default of all namespaces. `other_than` excludes field values."""
        request = self.request()
        if namespace is not None:
            request.set_namespace(namespace)
        request.set_labels(label_selector(labels))
        request.set_fields(field_selector(fields) + field_selector(other_than, equal=False))
        request.set_page_size(size)
        token = None
        while True:
            page = call(request.list_page, token)
            yield [self._kind.decode(item) for item in page.items]
            token = page.next
            if token is None:
                return

    def create(self, obj: AnyObject) -> T:
        """Creates an object, whose metadata has its namespace and a `name` or a `generateName`."""
        return self._receive(call(self.request().create, encode(obj)))

    def update(self, obj: AnyObject) -> T:
        """Replaces the whole object, so never pass one from a watch that keeps only a part."""
        return self._receive(call(self.request().update, Key.of(obj).to_wit(), encode(obj)))

    def patch(
        self,
        name: str,
        patch: AnyObject | Sequence[AnyObject],
        namespace: str | None = None,
        *,
        strategic: bool = False,
    ) -> T:
        """Sends a dictionary as a merge patch, in which None removes a field, or a list as a JSON patch."""
        merge = client.PatchType.STRATEGIC if strategic else client.PatchType.MERGE
        patch_type = client.PatchType.JSON if isinstance(patch, Sequence) else merge
        return self._receive(call(self.request().patch, self._key(name, namespace), patch_type, encode(patch)))

    def apply(self, obj: AnyObject) -> T:
        """Forced server-side apply. Fields that this controller applied before and now leaves out are removed."""
        request = self.request()
        request.set_force()
        return self._receive(call(request.apply, Key.of(obj).to_wit(), encode(obj)))

    def delete(
        self,
        name: str,
        namespace: str | None = None,
        *,
        uid: str | None = None,
        cascade: Literal["background", "foreground", "orphan"] = "background",
    ) -> bool:
        """Returns False if the object was gone already. With `uid`, a successor of the same name is left alone."""
        request = self.request()
        request.set_propagation(client.Propagation[cascade.upper()])
        if uid:
            request.require_uid(uid)
        try:
            call(request.delete, self._key(name, namespace))
        except NotFound:
            return False
        except Conflict:
            if self.if_version:
                raise
            return False
        return True

    def list(
        self, namespace: str | None = None, *, labels: Labels | None = None, fields: Fields | None = None
    ) -> list[T]:
        """All selected objects as of one moment, by default of all namespaces."""
        return [obj for page in self.pages(namespace, labels=labels, fields=fields) for obj in page]

    def request(self) -> client.Request:
        """The contract's own request, with these options set."""
        request = client.Request(self._cluster, self._kind.to_wit())
        if self.subresource:
            request.set_subresource(self.subresource)
        if self.metadata_only:
            request.set_metadata_only()
        if self.managed_fields:
            request.keep_managed_fields()
        if self.if_version:
            request.require_resource_version(self.if_version)
        if self.field_manager:
            request.set_field_manager(self.field_manager)
        if self.dry_run:
            request.set_dry_run()
        return request

    def _key(self, name: str, namespace: str | None) -> types.Key:
        return Key(name, self._namespace if namespace is None else namespace).to_wit()

    def _receive(self, data: bytes) -> T:
        # Other subresources, such as `scale`, have kinds of their own.
        if self.subresource not in (None, "status"):
            return cast(T, json.loads(data))
        obj = self._kind.decode(data)
        # The answer to a dry run has the stored version, but not its content.
        if not (self.metadata_only or self.dry_run):
            self._reads.add(self._kind, obj, data)
        return cast(T, obj)
