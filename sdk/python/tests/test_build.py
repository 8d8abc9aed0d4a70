import unittest

from bulkhead_build.__main__ import libraries
from bulkhead_build.project import new_slot, read_slot, with_slot_filled


class QuickBuildTest(unittest.TestCase):
    def test_modules_pass_through_the_slot_and_the_rest_of_the_component_stays(self) -> None:
        modules = {"app.py": "print('Zoë')\r\n".encode("utf-8-sig"), "lib/__init__.py": b""}
        component = with_slot_filled(b"head" + new_slot() + b"tail", modules)
        assert component
        self.assertEqual((component[:4], component[-4:], len(component)), (b"head", b"tail", len(new_slot()) + 8))
        self.assertEqual(read_slot(bytearray(component[4:-4])), modules)
        self.assertIsNone(read_slot(new_slot()))

    def test_what_does_not_fit_takes_a_full_build(self) -> None:
        self.assertIsNone(with_slot_filled(bytes(new_slot()), {"app.py": b"#" * len(new_slot())}))

    def test_only_outside_libraries_count(self) -> None:
        app = b"import json, yaml.parser\nfrom lib import a\nfrom . import b\ndef f():\n  from toml import loads"
        self.assertEqual(libraries({"app.py": app, "lib/a.py": b"def ("}), {"yaml", "toml"})
