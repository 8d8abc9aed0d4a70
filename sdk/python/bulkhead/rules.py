"""Permissions."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from wit_world.imports import manifest

from .host import narrowing, strings
from .kinds import Kind
from .objects import Key

Verb = Literal[
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "bind",
    "escalate",
    "use",
    "approve",
    "sign",
    "attest",
]


class Rule:
    """A permission, as in an RBAC role: `Rule(Secret, "get", namespaces=["shop"])`.

    It holds in the whole cluster and for any name, until narrowed. A group or a plural of `*` stands for any.
    """

    def __init__(
        self,
        kind: Kind[Any],
        *verbs: Verb,
        subresource: str | None = None,
        names: Sequence[str] | None = None,
        namespaces: Sequence[str] | None = None,
    ) -> None:
        self.kind = kind
        self.verbs = strings("verbs", verbs)
        self.subresource = subresource
        self.names = narrowing("names", names)
        self.namespaces = narrowing("namespaces", namespaces)

    def allows(self, verb: Verb, kind: Kind[Any], key: Key | None, subresource: str | None = None) -> bool:
        """Whether it allows the verb on this object or, with no key, on any."""
        is_kind = self.kind.group in ("*", kind.group) and (self.kind.plural == "*" or self.kind.kind == kind.kind)
        is_part = self.subresource == subresource or (self.kind.plural == "*" and self.subresource is None)
        return verb in self.verbs and is_kind and is_part and (key is None or self.covers(key))

    def covers(self, key: Key) -> bool:
        has_name = not self.names or key.name in self.names
        return has_name and (not self.namespaces or key.namespace in self.namespaces)

    def to_wit(self) -> manifest.Rule:
        resource = f"{self.kind.plural}/{self.subresource}" if self.subresource else self.kind.plural
        return manifest.Rule([self.kind.group], [resource], self.verbs, self.names, self.namespaces)


def allows(
    rules: Iterable[Rule], verb: Verb, kind: Kind[Any], key: Key | None = None, subresource: str | None = None
) -> bool:
    return any(rule.allows(verb, kind, key, subresource) for rule in rules)
