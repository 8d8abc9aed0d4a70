"""Builds the component of the project in the current folder, unless it is up to date."""

import argparse
import ast
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .importer import module_name
from .project import files_in, modules_in, with_slot_filled

SDK = Path(__file__).parent.parent
FULL = Path(".build/full.wasm")
RECORD = Path(".build/full.json")
# A project that has one of these may read files or choose modules as it is built, which only a full build can do.
FILE_ACCESS = (b"__file__", b"importlib", b"pkgutil")


def digest(files: Iterable[Path]) -> str:
    hasher = hashlib.sha256()
    for file in files:
        hasher.update(os.fsencode(os.path.relpath(file)) + hashlib.sha256(file.read_bytes()).digest())
    return hasher.hexdigest()


def libraries(modules: dict[str, bytes]) -> set[str]:
    """What the modules import from outside the project and the standard library."""
    imported: set[str] = set()
    for source in modules.values():
        # The component's Python may be newer than this one, so it is the judge of syntax.
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Import):
                    imported.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    imported.add(node.module)
    own = {module_name(path).partition(".")[0] for path in modules}
    return {name.partition(".")[0] for name in imported} - own - sys.stdlib_module_names


def build_full(wit: Path) -> None:
    RECORD.unlink(missing_ok=True)
    FULL.parent.mkdir(exist_ok=True)
    command: list[str | Path] = [Path(sys.executable).with_name("componentize-py"), "--quiet"]
    command += ["--wit-path", wit, "--world", "plugin-with-webhooks", "componentize", "bulkhead_build.component"]
    command += ["--python-path", ".", "--python-path", SDK, "--output", FULL]
    # A backtrace of the tool itself would bury that of the plugin.
    environment = os.environ | {"VIRTUAL_ENV": sys.prefix, "RUST_BACKTRACE": "0"}
    if subprocess.run(command, env=environment, check=False).returncode:
        sys.exit(1)


def build(wit: Path, *, quick: bool) -> bytes:
    modules = modules_in(Path())
    reads_files = any(word in source for source in modules.values() for word in FILE_ACCESS)
    installed = Path(sys.prefix).glob("lib/*/site-packages/*.dist-info/RECORD")
    sdk = [file for package in ("bulkhead", "bulkhead_build") for file in files_in(SDK / package)]
    wanted = {
        "tools": digest([*files_in(wit), *sdk, *sorted(installed)]),
        "sources": digest(files_in(Path()) if reads_files else map(Path, modules)),
        "libraries": sorted(libraries(modules)),
    }
    built = json.loads(RECORD.read_text()) if RECORD.exists() and FULL.exists() else {}
    if built == wanted:
        return FULL.read_bytes()
    has_all_it_needs = built.get("tools") == wanted["tools"] and set(wanted["libraries"]) <= set(built["libraries"])
    if quick and has_all_it_needs and not reads_files and (component := with_slot_filled(FULL.read_bytes(), modules)):
        print("This is a quick build. Build again once `make dev` has stopped and before you ship the plugin.")
        return component
    build_full(wit)
    RECORD.write_text(json.dumps(wanted))
    return FULL.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bulkhead_build", description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--wit", type=Path, default="wit", help="the folder of the contract")
    parser.add_argument("--quick", action="store_true", help="use the last full build again, if that is possible")
    arguments = parser.parse_args()
    output: Path = arguments.output
    component = build(arguments.wit, quick=arguments.quick)
    if not output.exists() or output.read_bytes() != component:
        # A running host must never see half of it.
        output.parent.mkdir(exist_ok=True)
        draft = output.with_name(f".{output.name}")
        draft.write_bytes(component)
        draft.replace(output)


if __name__ == "__main__":
    main()
