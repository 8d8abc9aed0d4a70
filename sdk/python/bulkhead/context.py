"""What a reconcile is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wit_world.imports import clusters, queue, run

from .cluster import Cluster
from .host import call
from .objects import Key
from .rules import Rule, Verb, allows
from .watches import Watch


@dataclass(frozen=True)
class Access:
    """A controller's watches in a cluster, and the rules that all of the plugin has requested there."""

    watches: Sequence[Watch[Any]]
    rules: Sequence[Rule]


class Context(Cluster):
    """One run of one key, and its way to the cluster."""

    def __init__(self, context: run.Context, home: Access, remote: Access) -> None:
        key = context.key()
        super().__init__(context.cluster(), key.namespace, home.watches, home.rules)
        self.key = Key(key.name, key.namespace)
        self.trigger = context.trigger().name.lower()
        """Why the key runs. Triggers are merged, so use it to explain a run and never to decide what to do."""
        self._remote = remote

    def enqueue(self, controller: str, name: str, namespace: str | None = None) -> None:
        """Runs a key of one of this plugin's controllers."""
        call(queue.enqueue, controller, Key(name, namespace).to_wit())

    def open_cluster(self, secret: str, namespace: str, *, data_key: str | None = None) -> Cluster | None:
        """The cluster whose kubeconfig is in this Secret, by default under `value`. None if there is no such Secret."""
        handle = call(clusters.open, Key(secret, namespace).to_wit(), data_key)
        return None if handle is None else Cluster(handle, self._namespace, self._remote.watches, self._remote.rules)

    def may(self, verb: Verb, watch: Watch[Any]) -> bool:
        """Whether the plugin has requested this verb for the running key's object of the watch's kind."""
        return allows(self._rules, verb, watch.kind, self.key)
