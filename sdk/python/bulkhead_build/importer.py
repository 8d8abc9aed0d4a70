"""Imports at run time, when there are no files.

Much of the standard library imports a module only once it is needed, as `datetime.strptime` and `str.encode` do. So the
component carries the compressed source of each module that was not imported when it was built.
"""

import json
import sys
import zlib
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .project import files_in

# These need a terminal, a display or other processes.
_UNUSABLE = {
    "_pyrepl",
    "curses",
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtledemo",
}


class Importer:
    def __init__(self) -> None:
        # The path and the compressed source of each module.
        self._modules: dict[str, tuple[str, bytes]] = {}

    def add(self, sources: Mapping[str, bytes], *, level: int = 6) -> None:
        for path, source in sources.items():
            name = module_name(path)
            self._modules[name] = (path, zlib.compress(source, level))
            # A folder with no `__init__.py` is a package too.
            while name := name.rpartition(".")[0]:
                self._modules.setdefault(name, (f"{name.replace('.', '/')}/__init__.py", zlib.compress(b"")))

    def add_libraries(self) -> None:
        """Adds the rest of the standard library, and of each package that has been imported."""
        standard = Path(json.__file__).parents[1]
        self._add_unimported(standard, list(files_in(standard, _UNUSABLE)))
        for name, module in list(sys.modules.items()):
            if "." not in name and name not in sys.stdlib_module_names:
                for folder in map(Path, getattr(module, "__path__", ())):
                    self._add_unimported(folder.parent, list(files_in(folder, ())))

    def _add_unimported(self, root: Path, files: Sequence[Path]) -> None:
        for file in files:
            path = file.relative_to(root).as_posix()
            if file.suffix == ".py" and module_name(path) not in sys.modules:
                self.add({path: file.read_bytes()})

    def remove(self, paths: Sequence[str]) -> None:
        """Forgets these modules and their packages, also if they have been imported."""
        tops = {module_name(path).partition(".")[0] for path in paths}
        for modules in (self._modules, sys.modules):
            for name in [name for name in modules if name.partition(".")[0] in tops]:
                del modules[name]

    def install(self) -> None:
        sys.meta_path[sys.meta_path.index(PathFinder)] = self

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        origin = self._modules[name][0]
        return ModuleSpec(name, self, origin=origin, is_package=origin.endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default one will do."""

    def exec_module(self, module: ModuleType) -> None:
        module.__file__, source = self._modules[module.__name__]
        code = compile(zlib.decompress(source), module.__file__, "exec", dont_inherit=True)
        exec(code, vars(module))  # noqa: S102


def module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
