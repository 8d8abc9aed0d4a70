"""Write Bulkhead plugins: Kubernetes controllers that run as sandboxed WebAssembly components.

A project's `app.py` makes one `Plugin`, named `plugin`, and declares its controllers on it:

    plugin = Plugin()

    @plugin.controller(ConfigMap, may=[Rule(ConfigMap, "patch")])
    def reconcile(cx: Context, config_map: Object) -> None:
        with cx.edit(config_map):
            config_map["metadata"].setdefault("labels", {})["example.com/seen"] = "true"

Objects are plain dictionaries. Whatever a reconcile reads or writes within its controller's watches runs it again when
it changes, so there are no event handlers to write. The standard `logging` module writes to the host's log.
"""

from . import http, store
from .api import Api
from .cluster import Cluster
from .context import Context
from .errors import AlreadyExists, ApiError, Conflict, Denied, Error, NotFound, TerminalError
from .host import now
from .kinds import ConfigMap, Deployment, Job, Kind, Namespace, Pod, Secret, Service
from .metrics import Metric
from .objects import Key, Object, Resource, child_meta, find_condition, owner_reference
from .plugin import Plugin
from .rules import Rule
from .watches import Watch
from .webhooks import Review

__all__ = [
    "AlreadyExists",
    "Api",
    "ApiError",
    "Cluster",
    "ConfigMap",
    "Conflict",
    "Context",
    "Denied",
    "Deployment",
    "Error",
    "Job",
    "Key",
    "Kind",
    "Metric",
    "Namespace",
    "NotFound",
    "Object",
    "Plugin",
    "Pod",
    "Resource",
    "Review",
    "Rule",
    "Secret",
    "Service",
    "TerminalError",
    "Watch",
    "child_meta",
    "find_condition",
    "http",
    "now",
    "owner_reference",
    "store",
]
