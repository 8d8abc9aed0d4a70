"""A project's own files, and the room that a component keeps for newer ones.

A full build takes long, since `componentize-py` compiles the whole interpreter in order to run the project's top level
and save the memory that this leaves. That memory has a slot. A quick build copies the last full one and writes the
project's modules into its slot, and each instance then imports those in place of the ones that were built in.
"""

import json
import os
from collections.abc import Container, Iterator
from pathlib import Path

_SKIPPED = {"bindings", "plugins", "tests", "vendor"}
_MARKER = b"bulkhead-sdk:slot"
# No UTF-8 text has this byte. A component leaves out runs of zeros.
_FILLER = b"\xff"
_SLOT_BYTES = 1 << 20


def files_in(folder: Path, skipped: Container[str] = _SKIPPED) -> Iterator[Path]:
    """Leaves out what is hidden, virtual environments, and the named folders directly in `folder`."""
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith(".") or name == "__pycache__" or name in skipped:
            continue
        if not path.is_dir():
            yield path
        elif not (path / "pyvenv.cfg").exists():
            yield from files_in(path, ())


def modules_in(folder: Path) -> dict[str, bytes]:
    """The source of each, by its path from `folder`."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files_in(folder) if path.suffix == ".py"}


def new_slot() -> bytearray:
    slot = bytearray(_FILLER) * _SLOT_BYTES
    slot[: len(_MARKER)] = _MARKER
    return slot


def read_slot(slot: bytearray) -> dict[str, bytes] | None:
    text = slot[len(_MARKER) : slot.index(_FILLER)]
    return {path: source.encode("latin-1") for path, source in json.loads(text).items()} if text else None


def with_slot_filled(component: bytes, modules: dict[str, bytes]) -> bytes | None:
    """None if they do not fit."""
    text = _MARKER + json.dumps({path: source.decode("latin-1") for path, source in modules.items()}).encode()
    start = component.find(new_slot())
    if start < 0 or len(text) >= _SLOT_BYTES:
        return None
    return component[:start] + text + component[start + len(text) :]
