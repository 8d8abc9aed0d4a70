"""Validators, mutators and converters."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from wit_world.imports import reviews, webhooks

from .cache import Cache
from .crd import name_of
from .errors import Denied
from .host import call, encode, strings
from .kinds import Kind
from .objects import Key, Object
from .outcome import nothing_from
from .selectors import Labels, label_selector
from .watches import Source, Watch, as_watch

Operation = Literal["create", "update", "delete", "connect"]


class WebhookOptions(TypedDict, total=False):
    name: str
    """By default `validate-` or `mutate-` and the kind. It is a part of the webhook's path, so keep it stable."""
    operations: Sequence[Operation]
    """The default is `create` and `update`."""
    subresources: Sequence[str]
    """Is asked about these, such as `scale`, in place of the object itself. An empty string stands for that."""
    namespace_labels: Labels
    object_labels: Labels
    match_conditions: Mapping[str, str]
    """CEL expressions by name. It is asked only about requests for which all are true."""
    watches: Sequence[Source[Any]]
    """What the function reads from the cache."""
    timeout_seconds: int
    fail_open: bool
    """Lets a request for one of the plugin's own kinds go on if the webhook fails."""
    reinvoke: bool
    """Asks a mutator again if a later one has changed the object."""
    review_finalizers: bool
    """Is asked about an update that changes only finalizers, which is otherwise allowed."""


class Review(Cache):
    """One request to the API server. A review can read its webhook's watches, and write nothing."""

    def __init__(self, admission: reviews.Admission) -> None:
        key = admission.key()
        super().__init__(admission.cluster(), key.namespace, [])
        self._admission = admission
        self.key = Key(key.name, key.namespace)
        """The name is empty if the API server is yet to make one up from `generateName`."""
        self.operation = admission.operation().name.lower()
        self.subresource = admission.subresource()
        self.dry_run = admission.dry_run()

    @property
    def user(self) -> reviews.User:
        return self._admission.user()

    @property
    def old_object(self) -> Any:
        """The object as it is stored, or None for a create."""
        return json.loads(self._admission.old_object() or b"null")

    @property
    def request(self) -> Any:
        """The whole `AdmissionRequest`."""
        return json.loads(self._admission.request())

    def warn(self, message: str) -> None:
        """A warning for the client, which kubectl prints."""
        self._admission.warn(str(message))

    def audit(self, name: str, value: str) -> None:
        """A note in the API server's audit log."""
        self._admission.add_audit_annotation(name, str(value))


@dataclass
class Webhook:
    kind: Kind[Any]
    function: Callable[..., Any]
    options: WebhookOptions
    mutates: bool

    def __post_init__(self) -> None:
        if unknown := self.options.keys() - WebhookOptions.__optional_keys__:
            raise TypeError(f"a webhook has no option {min(unknown)!r}")

    def name(self) -> str:
        return self.options.get("name") or f"{'mutate' if self.mutates else 'validate'}-{self.kind.kind.lower()}"

    def watches(self) -> list[Watch[Any]]:
        return [as_watch(source) for source in self.options.get("watches", ())]

    def admit(self, admission: reviews.Admission) -> reviews.Verdict:
        data = admission.object()
        obj = json.loads(data or admission.old_object() or b"null")
        advice = "change the object in place" if self.mutates else "raise Denied to refuse the request"
        try:
            nothing_from(f"{advice}, and return None", self.function, Review(admission), obj)
        except Denied as denied:
            causes = [reviews.Cause(path, str(message), None) for path, message in denied.fields.items()]
            return reviews.Verdict_Deny(reviews.Denial(str(denied), causes, None, None))
        if self.mutates and data:
            call(admission.set_object, encode(obj))
        return reviews.Verdict_Allow()

    def to_wit(self) -> webhooks.Webhook:
        options = self.options
        webhook_type = webhooks.WebhookType.MUTATOR if self.mutates else webhooks.WebhookType.VALIDATOR
        webhook = webhooks.Webhook(self.name(), webhook_type)
        webhook.add_rule(self._rule())
        webhook.set_namespace_labels(label_selector(options.get("namespace_labels")))
        webhook.set_object_labels(label_selector(options.get("object_labels")))
        for name, expression in options.get("match_conditions", {}).items():
            webhook.add_match_condition(name, expression)
        for watch in self.watches():
            webhook.add_watch(watch.to_wit([]))
        if "timeout_seconds" in options:
            webhook.set_timeout(options["timeout_seconds"])
        if options.get("fail_open"):
            webhook.set_fail_open()
        if options.get("reinvoke"):
            webhook.set_reinvoke()
        if options.get("review_finalizers"):
            webhook.review_finalizers()
        return webhook

    def _rule(self) -> webhooks.WebhookRule:
        kind = self.kind
        parts = strings("subresources", self.options.get("subresources", [""]))
        resources = [f"{kind.plural}/{part}" if part else kind.plural for part in parts]
        names = strings("operations", self.options.get("operations", ["create", "update"]))
        operations = [webhooks.Operation[name.upper()] for name in names]
        return webhooks.WebhookRule([kind.group], [kind.version], resources, operations, webhooks.Scope.ANY)


@dataclass
class Converter:
    """Converts among the versions of one CRD, by way of its hub."""

    hub: Kind[Any]
    to_hub: dict[str, Callable[[Object], None]] = field(default_factory=dict)
    from_hub: dict[str, Callable[[Object], None]] = field(default_factory=dict)

    def convert(self, conversion: reviews.Conversion) -> bytes:
        obj = json.loads(conversion.object())
        actual = conversion.kind().api_version.rpartition("/")[2]
        desired = conversion.desired_api_version().rpartition("/")[2]
        advice = "change the object in place, and return None"
        if actual != self.hub.version:
            nothing_from(advice, self.to_hub[actual], obj)
        if desired != self.hub.version:
            nothing_from(advice, self.from_hub[desired], obj)
        return encode(obj)

    def to_wit(self) -> webhooks.Converter:
        converter = webhooks.Converter(name_of(self.hub))
        for version in [self.hub.version, *self.to_hub]:
            converter.add_version(version, None)
        return converter
