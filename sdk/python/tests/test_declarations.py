import unittest
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from bulkhead import ConfigMap, Error, Kind, Plugin, Rule, Secret, Watch
from bulkhead.outcome import delay_from
from bulkhead.schema import checked, schema_of
from bulkhead.selectors import expressions, field_path


class Settings(TypedDict):
    mode: Annotated[Literal["fast", "safe"], "How."]
    ports: NotRequired[list[Annotated[int, {"minimum": 1}]]]
    book: Annotated[str, {"default": "phrases"}]


class Tree(TypedDict):
    children: "list[Tree]"


class SchemaTest(unittest.TestCase):
    def test_annotations_become_a_schema(self) -> None:
        properties = {
            "mode": {"type": "string", "enum": ["fast", "safe"], "description": "How."},
            "ports": {"type": "array", "items": {"type": "integer", "minimum": 1}},
            "book": {"type": "string", "default": "phrases"},
        }
        self.assertEqual(
            schema_of(Settings, "spec"), {"type": "object", "properties": properties, "required": ["mode"]}
        )

    def test_what_a_schema_cannot_describe_is_named(self) -> None:
        self.assertRaisesRegex(TypeError, r"spec\.children\[\]: Tree contains itself", schema_of, Tree, "spec")
        self.assertRaisesRegex(TypeError, r"spec\[\]: a schema cannot describe", schema_of, list[bytes], "spec")

    def test_settings_get_their_defaults_and_a_wrong_one_is_named_but_not_quoted(self) -> None:
        schema = schema_of(Settings, "settings", closed=True)
        self.assertEqual(checked({"mode": "fast"}, schema), {"mode": "fast", "book": "phrases"})
        for settings, message in [
            ({}, "mode is missing"),
            ({"mode": "hunter2"}, "mode: it must be one of fast, safe"),
            ({"mode": "fast", "ports": [True]}, "ports[0]: it must be of type integer, not boolean"),
            ({"mode": "fast", "ports": [1, 0]}, "ports[1]: it must be 1 or more"),
        ]:
            with self.assertRaises(Error) as raised:
                checked(settings, schema)
            self.assertEqual(str(raised.exception), message)


class RightsTest(unittest.TestCase):
    def test_an_empty_list_never_stands_for_all(self) -> None:
        self.assertRaisesRegex(Error, "namespaces is empty", Watch, Secret, namespaces=[])
        self.assertRaisesRegex(Error, "names is empty", Rule, Secret, "get", names=[])
        self.assertRaisesRegex(Error, "scopes of http is empty", Plugin().may_use_http, [])
        self.assertRaisesRegex(TypeError, "list of strings", Watch, Secret, namespaces="shop")

    def test_a_controller_requests_what_it_declares_and_no_more(self) -> None:
        plugin = Plugin()
        watch = Watch(ConfigMap, namespaces=["shop"])
        plugin.controller(watch, owns=[Secret], finalizer=("a.example/b", lambda *_: None))(lambda *_: None)
        rules = [rule.to_wit() for rule in plugin.declared.controllers[0].rules]
        expected = [
            (["configmaps"], ["list", "watch"], ["shop"]),
            (["configmaps"], ["patch"], ["shop"]),
            (["secrets"], ["list", "watch"], []),
            (["secrets"], ["create", "patch", "delete"], []),
            (["configmaps/finalizers"], ["update"], ["shop"]),
        ]
        self.assertEqual([(rule.resources, rule.verbs, rule.namespaces) for rule in rules], expected)


class NamesTest(unittest.TestCase):
    def test_plurals(self) -> None:
        plurals = [Kind[Any]("a.example/v1", kind).plural for kind in ["Policy", "Gateway", "Ingress", "Patch"]]
        self.assertEqual(plurals, ["policies", "gateways", "ingresses", "patches"])

    def test_brackets_keep_the_dots_of_a_key(self) -> None:
        self.assertEqual(field_path("spec.labels[a.b/c].d"), ["spec", "labels", "a.b/c", "d"])

    def test_labels_and_selectors_read_alike(self) -> None:
        expected = [{"key": "app", "operator": "In", "values": ["shop"]}]
        for labels in [{"app": "shop"}, {"matchLabels": {"app": "shop"}}, {"matchExpressions": expected}]:
            self.assertEqual(expressions(labels), expected)  # type: ignore[arg-type]


class ResultTest(unittest.TestCase):
    def test_a_wrong_return_value_gets_advice(self) -> None:
        async def waits() -> None: ...

        def counts() -> int:
            return 30

        self.assertRaisesRegex(Error, r"counts\(\) returned a value of type int: return None, or", delay_from, counts)
        self.assertRaisesRegex(Error, r"waits\(\) is async", delay_from, waits)
