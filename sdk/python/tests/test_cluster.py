import json
import unittest
from datetime import UTC, datetime
from unittest import mock

from componentize_py_types import Err
from wit_world.imports import types

from bulkhead import Cluster, Conflict, Object, Pod, Rule, Watch
from bulkhead.objects import put_condition


def pod(version: str = "7", **spec: object) -> bytes:
    return json.dumps(
        {"metadata": {"name": "a", "namespace": "shop", "resourceVersion": version}, "spec": spec}
    ).encode()


class EditTest(unittest.TestCase):
    def read(self, watch: Watch[Object], *rules: Rule) -> tuple[Cluster, Object]:
        self.request = self.enterContext(mock.patch("wit_world.imports.client.Request")).return_value
        self.request.patch.return_value = pod(ports=[1])
        self.enterContext(mock.patch("wit_world.imports.cache.get", return_value=pod(ports=[1])))
        cluster = Cluster(mock.Mock(), "shop", [watch], rules)
        obj = cluster.get(watch, "a")
        assert obj
        return cluster, obj

    def test_no_change_sends_nothing(self) -> None:
        cluster, obj = self.read(Watch(Pod))
        with cluster.edit(obj):
            obj["spec"]["ports"] = [1]
        cluster.set_status(obj, {"phase": None})
        self.assertEqual(self.request.mock_calls, [])

    def test_an_object_that_was_read_whole_takes_one_request_with_its_version(self) -> None:
        cluster, obj = self.read(Watch(Pod))
        with cluster.edit(obj):
            obj["spec"]["ports"].append(2)
        patch = mock.call.patch(types.Key("shop", "a"), mock.ANY, b'{"spec":{"ports":[1,2]}}')
        self.assertEqual(self.request.mock_calls, [mock.call.require_resource_version("7"), patch])

    def test_a_list_of_a_partial_object_is_read_first_with_a_verb_that_the_plugin_has(self) -> None:
        for rules, first in [([], ["set_dry_run", "patch"]), ([Rule(Pod, "get")], ["get"])]:
            cluster, obj = self.read(Watch(Pod, keep=["spec.ports"]), *rules)
            self.request.get.return_value = pod(ports=[1])
            with cluster.edit(obj):
                obj["spec"]["ports"].append(2)
            self.assertEqual(
                [name for name, *_ in self.request.mock_calls], [*first, "require_resource_version", "patch"]
            )

    def test_a_concurrent_write_is_a_conflict_and_leaves_the_object_as_it_was(self) -> None:
        for watch in [Watch(Pod), Watch(Pod, keep=["spec.ports"])]:
            cluster, obj = self.read(watch, Rule(Pod, "get"))
            self.request.get.return_value = pod("8", ports=[3])
            self.request.patch.side_effect = Err(types.Error(types.ErrorKind.CONFLICT, 409, "", "changed", None))
            with self.assertRaises(Conflict), cluster.edit(obj):
                obj["spec"]["ports"].append(2)
            self.assertEqual(obj["spec"], {"ports": [1]})


class ConditionTest(unittest.TestCase):
    def test_the_transition_time_moves_only_with_the_status(self) -> None:
        obj: Object = {"status": {"conditions": [{"type": "Other"}]}}
        for second, status, since in [(1, "False", 1), (2, "False", 1), (3, "True", 3)]:
            condition = {"type": "Ready", "status": status, "reason": f"At{second}"}
            put_condition(obj, condition, datetime.fromtimestamp(second, UTC))
            expected = condition | {"lastTransitionTime": f"1970-01-01T00:00:0{since}Z"}
            self.assertEqual(obj["status"]["conditions"], [{"type": "Other"}, expected])
