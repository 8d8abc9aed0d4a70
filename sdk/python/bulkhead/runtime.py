"""Answers the host's calls, from what a plugin has declared."""

from datetime import timedelta
from typing import Any

from wit_world.imports import manifest, reviews, run

from .context import Access, Context
from .controller import Controller
from .departure import Departures
from .host import encode
from .objects import Key
from .plugin import Plugin
from .watches import rules_of


def introduce(plugin: Plugin[Any], described: manifest.Manifest) -> None:
    """Comes before anything can fail, since the host names a mistyped setting by the schema."""
    described.set_version(plugin.declared.version)
    described.set_description(plugin.declared.description)
    described.set_settings_schema(encode(plugin.declared.settings_schema))


class Runtime:
    """A plugin whose settings are checked, and which has declared all that it will."""

    def __init__(self, plugin: Plugin[Any]) -> None:
        self._declared = declared = plugin.declared
        declared.is_in_host = True
        _ = plugin.settings
        for setup in declared.setups:
            setup()
        self._controllers = list(declared.controllers)
        self._rules = [rule for controller in self._controllers for rule in controller.rules]
        self._rules += [rule for webhook in declared.webhooks for rule in rules_of(webhook.watches())]
        self._remote_rules = [rule for controller in self._controllers for rule in controller.remote_rules]

        holders = [holder for controller in self._controllers if (holder := controller.holder())]
        self._departures: dict[str, Departures] = {}
        for controller in declared.controllers:
            if departures := controller.departures(holders, self._rules):
                self._departures[controller.name] = departures
                # It is not a key of that controller, because there its lists would be triggers.
                name = f"{controller.name[:39]}-unselected"
                self._controllers.append(Controller(name, departures.find_all, {"keys": [Key("all")]}))

    def describe(self, described: manifest.Manifest) -> None:
        declared = self._declared
        for controller in self._controllers:
            described.add_controller(controller.to_wit(self._rules, self._remote_rules))
        for webhook in declared.webhooks:
            described.add_webhook(webhook.to_wit())
        for converter in declared.converters.values():
            described.add_converter(converter.to_wit())
        for text in [*map(encode, declared.crds.values()), *declared.crd_manifests]:
            described.add_crd(text)
        for metric in declared.metrics:
            metric.declare(described)
        for rule in self._rules:
            described.request_rule(rule.to_wit())
        for rule in self._remote_rules:
            described.request_remote_rule(rule.to_wit())
        for name, scopes in declared.capabilities:
            described.request_capability(name, scopes)

    def reconcile(self, context: run.Context) -> timedelta | None:
        name = context.controller()
        controller = next(controller for controller in self._controllers if controller.name == name)
        home = Access(controller.watches, self._rules)
        remote = Access(controller.remote_watches, self._remote_rules)
        return controller.run(Context(context, home, remote), self._departures.get(name))

    def admit(self, admission: reviews.Admission) -> reviews.Verdict:
        name = admission.webhook()
        return next(webhook for webhook in self._declared.webhooks if webhook.name() == name).admit(admission)

    def convert(self, conversion: reviews.Conversion) -> bytes:
        return self._declared.converters[conversion.crd()].convert(conversion)
