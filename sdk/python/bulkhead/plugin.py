"""Declaring a plugin."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Generic, TypedDict, TypeVar, Unpack, cast, overload

from wit_world.imports import config, manifest

from .context import Context
from .controller import Controller, ControllerOptions
from .crd import CrdOptions, add_version, name_of, new_crd
from .host import encode, narrowing, strings
from .kinds import Kind
from .metrics import Metric
from .objects import Object, Resource
from .schema import checked, schema_of
from .watches import Source, as_watch
from .webhooks import Converter, Review, Webhook, WebhookOptions

Settings = TypeVar("Settings")
Spec = TypeVar("Spec")
Status = TypeVar("Status")
T = TypeVar("T")

Reconcile = Callable[[Context, T], timedelta | None]
ReconcileKey = Callable[[Context], timedelta | None]
Admit = Callable[[Review, T], None]


class NoSettings(TypedDict):
    """The settings of a plugin that has none."""


class Declarations:
    """All that a plugin has declared."""

    def __init__(self, version: str, description: str, settings_schema: Object) -> None:
        self.version = version
        self.description = description
        self.settings_schema = settings_schema
        self.is_in_host = False
        self.setups: list[Callable[[], None]] = []
        self.controllers: list[Controller] = []
        self.crds: dict[str, Object] = {}
        self.crd_manifests: list[bytes] = []
        self.webhooks: list[Webhook] = []
        self.converters: dict[str, Converter] = {}
        self.metrics: list[Metric] = []
        self.capabilities: list[tuple[str, list[str]]] = []


class Plugin(Generic[Settings]):
    """A project's `app.py` has one, named `plugin`. `settings` is a `TypedDict` for the `config` of its settings file.

    A module's top level runs when the plugin is built, and cannot call the host.
    """

    @overload
    def __init__(self: "Plugin[NoSettings]", *, version: str = ..., description: str = ...) -> None: ...
    @overload
    def __init__(self, *, settings: type[Settings], version: str = ..., description: str = ...) -> None: ...

    def __init__(self, *, settings: Any = NoSettings, version: str = "0.1.0", description: str = "") -> None:
        self.declared = Declarations(version, description, schema_of(settings, "settings", closed=True))

    @cached_property
    def settings(self) -> Settings:
        """The plugin's settings, with their defaults. They are there in its functions, and not at the top level."""
        if not self.declared.is_in_host:
            raise RuntimeError("there are no settings yet at a module's top level: use @plugin.setup")
        return cast(Settings, checked(json.loads(config.get()), self.declared.settings_schema))

    def setup(self, function: Callable[[], None]) -> Callable[[], None]:
        """Decorates a function that checks the settings, or declares what depends on them.

        It runs before any other in each instance, and must do the same each time. An `Error` refuses the plugin.
        """
        self.declared.setups.append(function)
        return function

    @overload
    def crd(
        self, api_version: str, kind: str, *, spec: type[Spec], status: type[Status], **options: Unpack[CrdOptions]
    ) -> Kind[Resource[Spec, Status]]: ...
    @overload
    def crd(
        self, api_version: str, kind: str, *, spec: type[Spec], **options: Unpack[CrdOptions]
    ) -> Kind[Resource[Spec, Object]]: ...

    def crd(
        self, api_version: str, kind: str, *, spec: Any, status: Any = None, **options: Unpack[CrdOptions]
    ) -> Kind[Any]:
        """Declares a kind of the plugin's own, whose schema comes from two `TypedDict`s.

        A status has `conditions` unasked. Call it again for each further version; the first is the one that is stored.
        """
        if unknown := options.keys() - CrdOptions.__optional_keys__:
            raise TypeError(f"a CRD has no option {min(unknown)!r}")
        declared = Kind[Any](api_version, kind, options.get("plural"))
        definition = self.declared.crds.setdefault(str(declared), new_crd(declared, options))
        declared.plural = definition["spec"]["names"]["plural"]
        add_version(definition, declared, spec, status, options)
        return declared

    def crd_manifest(self, definition: str | Object) -> None:
        """Carries a CRD that is a dictionary, or any number that are written as YAML or JSON."""
        self.declared.crd_manifests.append(definition.encode() if isinstance(definition, str) else encode(definition))

    def controller(
        self,
        source: Source[T],
        *,
        name: str | None = None,
        owns: Sequence[Source[Any]] = (),
        remote_owns: Sequence[Source[Any]] = (),
        status: bool | None = None,
        finalizer: tuple[str, Reconcile[T]] | None = None,
        **options: Unpack[ControllerOptions],
    ) -> Callable[[Reconcile[T]], Reconcile[T]]:
        """Decorates the function that reconciles each object of a kind. It is not called for one that is gone.

        The function returns None, or a delay after which it is to run again.

        - `name` is by default the kind in lower case. It is part of the controller's field manager: keep it stable.
        - `owns` watches children, runs the owner of one that changes, and requests the permission to write them.
          `remote_owns` does so in each cluster that a key opens.
        - `status` requests the permission to set the status. That is the default for a kind from `crd` that has one.
        - `finalizer` is a name and a cleanup function. The decorated function runs only once the finalizer is stored.
          For an object that is being deleted or has left the watch, the cleanup runs instead, and the finalizer is
          removed when that returns None.
        """
        primary = replace(as_watch(source), key_by_object=True)

        def declare(function: Reconcile[T]) -> Reconcile[T]:
            controller = Controller(name or primary.kind.kind.lower(), function, options, primary, finalizer)
            for children in owns:
                controller.own(primary, as_watch(children))
            for children in remote_owns:
                controller.own_remote(as_watch(children))
            if status or (status is None and self._has_status(primary.kind)):
                controller.rules.append(primary.rule("patch", subresource="status"))
            self.declared.controllers.append(controller)
            return function

        return declare

    def key_controller(self, name: str, **options: Unpack[ControllerOptions]) -> Callable[[ReconcileKey], ReconcileKey]:
        """Decorates a function that reconciles bare keys: from `keys`, from its watches and from `Context.enqueue`."""

        def declare(function: ReconcileKey) -> ReconcileKey:
            self.declared.controllers.append(Controller(name, function, options))
            return function

        return declare

    def validator(self, kind: Kind[T], **options: Unpack[WebhookOptions]) -> Callable[[Admit[T]], Admit[T]]:
        """Decorates a function that gets each object as it is to be stored, and may raise `Denied`."""
        return self._webhook(kind, options, mutates=False)

    def mutator(self, kind: Kind[T], **options: Unpack[WebhookOptions]) -> Callable[[Admit[T]], Admit[T]]:
        """Decorates a function that changes each object in place, before its schema is checked."""
        return self._webhook(kind, options, mutates=True)

    def converter(
        self, kind: Kind[Any], *, hub: Kind[Any], to_hub: Callable[[Object], None], from_hub: Callable[[Object], None]
    ) -> None:
        """Converts one version of the plugin's own kind to and from its hub. Each function changes an object in place.

        The object may lack any field, even a required one. Leave out what follows from a missing field.
        """
        converter = self.declared.converters.setdefault(name_of(hub), Converter(hub))
        if str(kind) != str(hub) or converter.hub.version != hub.version or kind.version == hub.version:
            raise ValueError(f"each converter of {hub} must have the same hub, and another version of that kind")
        converter.to_hub[kind.version] = to_hub
        converter.from_hub[kind.version] = from_hub

    def counter(self, name: str, help: str, labels: Sequence[str] = ()) -> Metric:
        return self._metric(Metric(name, help, manifest.MetricType_Counter(), labels))

    def gauge(self, name: str, help: str, labels: Sequence[str] = ()) -> Metric:
        return self._metric(Metric(name, help, manifest.MetricType_Gauge(), labels))

    def histogram(self, name: str, help: str, buckets: Sequence[float], labels: Sequence[str] = ()) -> Metric:
        return self._metric(Metric(name, help, manifest.MetricType_Histogram(list(map(float, buckets))), labels))

    def may_use_http(self, origins: Sequence[str] | None = None, *, credentials: Sequence[str] = ()) -> None:
        """Requests `bulkhead.http` for these origins, or for any that the operator's `allow.http` gives."""
        self.request_capability("http", origins)
        if credentials:
            self.request_capability("http-credentials", strings("credentials", credentials))

    def request_capability(self, name: str, scopes: Sequence[str] | None = None) -> None:
        """Requests a capability of the contract by its name, such as `oci`."""
        self.declared.capabilities.append((name, narrowing(f"scopes of {name}", scopes)))

    def _has_status(self, kind: Kind[Any]) -> bool:
        definition = self.declared.crds.get(str(kind))
        return definition is not None and any("subresources" in version for version in definition["spec"]["versions"])

    def _webhook(self, kind: Kind[T], options: WebhookOptions, *, mutates: bool) -> Callable[[Admit[T]], Admit[T]]:
        def declare(function: Admit[T]) -> Admit[T]:
            self.declared.webhooks.append(Webhook(kind, function, options, mutates))
            return function

        return declare

    def _metric(self, metric: Metric) -> Metric:
        self.declared.metrics.append(metric)
        return metric
