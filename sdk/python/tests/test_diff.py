import json
import unittest
from pathlib import Path
from typing import Any

from bulkhead.diff import Ambiguous, Change

CASES = json.loads((Path(__file__).parents[3] / "tests/sdks/edits.json").read_text())


class DiffTest(unittest.TestCase):
    def test_the_cases_that_the_sdks_share(self) -> None:
        for case in CASES:
            with self.subTest(case["name"]):
                obj = dict(case.get("seen", case["stored"]))
                change = Change(obj)
                obj.clear()
                obj.update(case["after"])
                stored = case["stored"] if change.needs_stored() else change.before
                if "error" in case:
                    self.assertRaisesRegex(Ambiguous, case["error"], change.patch, stored)
                else:
                    self.assertEqual(
                        json.dumps(change.patch(stored), sort_keys=True), json.dumps(case["patch"], sort_keys=True)
                    )

    def test_an_item_is_known_by_its_identity(self) -> None:
        obj = {"c": [{"image": "1"}, {"image": "1"}, {"image": "1"}]}
        change = Change(obj)
        del obj["c"][1]
        obj["c"].reverse()
        obj["c"][0]["image"] = "2"
        stored = {"c": [{"image": "1", "env": env} for env in "ABC"]}
        self.assertEqual(change.patch(stored), {"c": [{"image": "2", "env": "C"}, {"image": "1", "env": "A"}]})

    def test_references_into_the_object_stay_good_and_constants_stay_as_they_are(self) -> None:
        constant = {"app": "shop"}
        spec: dict[str, Any] = {}
        change = Change({"spec": spec})
        spec["labels"] = constant
        change.finish({"spec": {"labels": {"app": "shop", "defaulted": "yes"}}})
        self.assertEqual(spec, {"labels": {"app": "shop", "defaulted": "yes"}})
        self.assertEqual(constant, {"app": "shop"})
