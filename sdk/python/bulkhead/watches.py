"""Declaring what is watched."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, TypeVar

from wit_world.imports import watches

from .host import narrowing, strings
from .kinds import Kind, Secret
from .objects import Object
from .rules import Rule, Verb, allows
from .selectors import Fields, Labels, expressions, field_path, field_selector, label_selector

T = TypeVar("T")

_LASTING_FIELDS = ("metadata.name", "metadata.namespace")


@dataclass(frozen=True)
class Watch(Generic[T]):
    """One watch: whole objects of all namespaces, until narrowed. It requests the verbs `list` and `watch`.

    Without a `key_by` option it wakes only the keys that have read from it. Field paths are keys joined by dots, with
    brackets around a key that has dots itself: `metadata.labels[example.com/tier]`. They go through lists.
    """

    kind: Kind[T]
    _: KW_ONLY
    name: str | None = None
    """For a controller that watches one kind twice. Read from such a watch by passing it in place of the kind."""
    namespaces: Sequence[str] | None = None
    labels: Labels | None = None
    fields: Fields | None = None
    metadata_only: bool = False
    keep: Sequence[str] | None = None
    """Keeps only these fields, and a change to any other wakes nothing."""
    managed_fields: bool = False
    optional: bool = False
    """Counts as empty while the kind's CRD is not installed, instead of holding up the controller."""
    indexes: Mapping[str, str] | None = None
    """The field path of each index, for `Cluster.list`."""
    key_by_object: bool = False
    key_by_controller: Kind[Any] | None = None
    """Each object names the owner of this kind that controls it."""
    key_by_owners: Kind[Any] | None = None
    key_by_annotation: str | None = None
    """Each object names the key in this annotation: `namespace/name`, or a bare `name` in no namespace."""
    key_by_label: str | None = None
    """Each object names the key in its own namespace whose name is this label's value."""
    key_by_cluster_label: str | None = None
    """The same for a key in no namespace."""
    requests_rule: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.kind, Kind):
            raise TypeError(f"a watch takes a Kind, such as bulkhead.ConfigMap, not {self.kind!r}")
        narrowing("namespaces", self.namespaces)
        if self.keep is not None and self.metadata_only:
            raise ValueError("a watch has either keep or metadata_only")

    @staticmethod
    def of_clusters(namespace: str, labels: Labels | None = None) -> "Watch[Object]":
        """The names and labels of the Secrets that have other clusters' kubeconfigs. It cannot read those."""
        keep = ["metadata.labels"]
        return Watch(Secret, name="clusters", namespaces=[namespace], labels=labels, keep=keep, requests_rule=False)

    def __str__(self) -> str:
        return self.name or str(self.kind)

    def is_whole(self) -> bool:
        return self.keep is None and not self.metadata_only

    def lasting_fields(self) -> Fields:
        return {field: value for field, value in (self.fields or {}).items() if field in _LASTING_FIELDS}

    def changing_fields(self) -> Fields:
        return {field: value for field, value in (self.fields or {}).items() if field not in _LASTING_FIELDS}

    def can_be_left(self) -> bool:
        """Whether an object can leave the watch and go on existing."""
        return bool(expressions(self.labels) or self.changing_fields())

    def rule(self, *verbs: Verb, subresource: str | None = None) -> Rule:
        """These verbs, within the watch's namespaces and name."""
        name = (self.fields or {}).get("metadata.name")
        names = None if name is None else [name]
        return Rule(self.kind, *verbs, subresource=subresource, names=names, namespaces=self.namespaces)

    def to_wit(self, rules: Sequence[Rule]) -> watches.Watch:
        watch = watches.Watch(str(self), self.kind.to_wit())
        watch.set_namespaces(narrowing("namespaces", self.namespaces))
        watch.set_labels(label_selector(self.labels))
        watch.set_fields(field_selector(self.fields))
        watch.set_shape(self._shape(rules))
        if self.managed_fields:
            watch.keep_managed_fields()
        if self.optional:
            watch.set_optional()
        for name, path in (self.indexes or {}).items():
            watch.add_index(name, field_path(path))
        if self.key_by_object:
            watch.key_by_object()
        if self.key_by_controller:
            watch.key_by_owner(self.key_by_controller.to_wit(), True)
        if self.key_by_owners:
            watch.key_by_owner(self.key_by_owners.to_wit(), False)
        if self.key_by_annotation:
            watch.key_by_annotation(self.key_by_annotation)
        if self.key_by_label:
            watch.key_by_label(self.key_by_label, True)
        if self.key_by_cluster_label:
            watch.key_by_label(self.key_by_cluster_label, False)
        return watch

    def _shape(self, rules: Sequence[Rule]) -> watches.Shape:
        if self.keep is None:
            return watches.Shape_Metadata() if self.metadata_only else watches.Shape_Whole()
        # Without these a deletion would go unseen, and a status would be worked out from an empty one.
        paths = strings("keep", self.keep)
        if self.key_by_object:
            paths += ["metadata.deletionTimestamp", "metadata.finalizers"]
        if allows(rules, "patch", self.kind, subresource="status"):
            paths += ["metadata.generation", "status"]
        return watches.Shape_Fields([field_path(path) for path in dict.fromkeys(paths)])


Source = Kind[T] | Watch[T]
"""A watch, or a kind that stands for the watch of all its objects."""


def as_watch(source: Source[T]) -> Watch[T]:
    return source if isinstance(source, Watch) else Watch(source)


def rules_of(declared: Sequence[Watch[Any]]) -> list[Rule]:
    return [watch.rule("list", "watch") for watch in declared if watch.requests_rule]
