"""Reads from watches."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

from wit_world.imports import cache, types

from .api import Reads
from .host import call
from .objects import Key
from .selectors import Labels, label_selector
from .watches import Source, Watch, as_watch

T = TypeVar("T")


class Cache:
    """A read costs no request, sees the plugin's own earlier writes, and runs the key again when its result changes.

    Absent means absent from the watch: an object that has left its selector still exists.
    """

    def __init__(self, handle: types.Cluster, namespace: str | None, watches: Sequence[Watch[Any]]) -> None:
        self.handle = handle
        """The contract's own handle, for calls that the SDK does not wrap."""
        self._namespace = namespace
        self._watches = {str(watch): watch for watch in watches}
        self._reads = Reads()

    def get(self, source: Source[T], name: str, namespace: str | None = None) -> T | None:
        """The object of this name, by default in the namespace of the running key."""
        watch = as_watch(source)
        key = Key(name, self._namespace if namespace is None else namespace)
        data = call(cache.get, self.handle, str(watch), key.to_wit())
        if data is None:
            return None
        obj = watch.kind.decode(data)
        declared = self._watches.get(str(watch))
        if declared and declared.is_whole():
            self._reads.add(watch.kind, obj, data)
        return cast(T, obj)

    def list(
        self,
        source: Source[T],
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        index: tuple[str, str] | None = None,
        metadata_only: bool = False,
    ) -> list[T]:
        """The selected objects by namespace and name, by default of all namespaces. `index` is a name and a value."""
        watch = as_watch(source)
        query = cache.Query(self.handle, str(watch))
        if namespace is not None:
            query.set_namespace(namespace)
        if labels:
            query.set_labels(label_selector(labels))
        if index:
            query.set_index(*index)
        if metadata_only:
            query.set_metadata_only()
        return [watch.kind.decode(data) for data in call(query.fetch)]
