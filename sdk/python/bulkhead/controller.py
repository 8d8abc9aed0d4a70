"""A work queue, the watches that feed it and the function that works it off."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, TypedDict

from wit_world.imports import manifest

from .context import Context
from .departure import Departures, Holder
from .errors import NotFound
from .kinds import Event
from .objects import OWNER_ANNOTATION, OWNER_UID_LABEL, Key, Object
from .outcome import delay_from
from .rules import Rule, allows
from .selectors import expressions
from .watches import Source, Watch, as_watch, rules_of


class ControllerOptions(TypedDict, total=False):
    watches: Sequence[Source[Any]]
    """What else the function reads from the cache."""
    may: Sequence[Rule]
    """Permissions beyond those that the other options request. All of a plugin's controllers share them."""
    events: bool
    """Requests the permission to record events."""
    keys: Sequence[Key]
    """Keys that always exist and run at start: a singleton, or a periodic job if it asks to run again."""
    concurrency: int
    """How many keys may run at once. The default is 4."""
    every_replica: bool
    """Runs on standby replicas too, where writes fail."""
    remote_watches: Sequence[Source[Any]]
    """Like `watches`, in each cluster that a key opens."""
    remote_may: Sequence[Rule]
    """Like `may`, in each cluster that a key opens."""


@dataclass
class Controller:
    """With a primary watch, `function` gets the key's object too."""

    name: str
    function: Callable[..., Any]
    options: ControllerOptions
    primary: Watch[Any] | None = None
    finalizer: tuple[str, Callable[..., Any]] | None = None
    watches: list[Watch[Any]] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    remote_watches: list[Watch[Any]] = field(default_factory=list)
    remote_rules: list[Rule] = field(default_factory=list)

    def __post_init__(self) -> None:
        if unknown := self.options.keys() - ControllerOptions.__optional_keys__:
            raise TypeError(f"a controller has no option {min(unknown)!r}")
        self.watches += [self.primary] if self.primary else []
        self.watches += map(as_watch, self.options.get("watches", ()))
        self.remote_watches += map(as_watch, self.options.get("remote_watches", ()))
        self.rules += [*rules_of(self.watches), *self.options.get("may", ())]
        self.remote_rules += [*rules_of(self.remote_watches), *self.options.get("remote_may", ())]
        if self.options.get("events"):
            self.rules.append(Rule(Event, "create", "patch"))
        if self.primary and self.finalizer:
            self.rules.append(
                self.primary.rule("get", "patch") if self.primary.can_be_left() else self.primary.rule("patch")
            )

    def own(self, owner: Watch[Any], children: Watch[Any]) -> None:
        self.watches.append(replace(children, key_by_controller=owner.kind))
        self.rules += _rules_for_children(children)
        # With this, a foreground deletion of the owner waits for its children.
        self.rules.append(owner.rule("update", subresource="finalizers"))

    def own_remote(self, children: Watch[Any]) -> None:
        labels = {"matchExpressions": [*expressions(children.labels), {"key": OWNER_UID_LABEL, "operator": "Exists"}]}
        self.remote_watches.append(replace(children, labels=labels, key_by_annotation=OWNER_ANNOTATION))
        self.remote_rules += _rules_for_children(children)

    def holder(self) -> Holder | None:
        if self.primary is None:
            return None
        return Holder(self.name, self.primary, self.finalizer[0] if self.finalizer else None)

    def departures(self, holders: Sequence[Holder], rules: Sequence[Rule]) -> Departures | None:
        """None unless an object could leave the primary watch with a finalizer from a plugin that has these rules."""
        holder = self.holder()
        if holder and holder.watch.can_be_left() and allows(rules, "patch", holder.watch.kind):
            return Departures(holder, holders)
        return None

    def run(self, cx: Context, departures: Departures | None) -> timedelta | None:
        if self.primary is None:
            return delay_from(self.function, cx)
        obj = cx.get(self.primary, cx.key.name)
        if obj is None:
            return departures.run(cx, lambda departed: self._clean_up(cx, departed)) if departures else None
        if self.finalizer is None:
            return delay_from(self.function, cx, obj)
        if obj["metadata"].get("deletionTimestamp"):
            return self._clean_up(cx, obj)
        if self.finalizer[0] not in _finalizers(obj):
            obj = self._set_finalizers(cx, obj, [*_finalizers(obj), self.finalizer[0]])
        return delay_from(self.function, cx, obj)

    def _clean_up(self, cx: Context, obj: Object) -> timedelta | None:
        if self.finalizer is None:
            return delay_from(self.function, cx, obj)
        name, clean_up = self.finalizer
        if name not in _finalizers(obj):
            return None
        delay = delay_from(clean_up, cx, obj)
        if delay is None:
            with suppress(NotFound):
                self._set_finalizers(cx, obj, [other for other in _finalizers(obj) if other != name])
        return delay

    def _set_finalizers(self, cx: Context, obj: Object, finalizers: list[str]) -> Any:
        assert self.primary
        api = cx.api(self.primary.kind, if_version=obj["metadata"]["resourceVersion"])
        return api.patch(cx.key.name, {"metadata": {"finalizers": finalizers}})

    def to_wit(self, rules: Sequence[Rule], remote_rules: Sequence[Rule]) -> manifest.Controller:
        controller = manifest.Controller(self.name)
        for watch in self.watches:
            controller.add_watch(watch.to_wit(rules))
        for watch in self.remote_watches:
            controller.add_remote_watch(watch.to_wit(remote_rules))
        for key in self.options.get("keys", ()):
            controller.add_key(key.to_wit())
        if "concurrency" in self.options:
            controller.set_concurrency(self.options["concurrency"])
        if self.options.get("every_replica"):
            controller.run_on_every_replica()
        return controller


def _rules_for_children(children: Watch[Any]) -> list[Rule]:
    # RBAC cannot limit `create` to a name.
    return [*rules_of([children]), Rule(children.kind, "create", "patch", "delete", namespaces=children.namespaces)]


def _finalizers(obj: Object) -> list[str]:
    return obj["metadata"].get("finalizers") or []
