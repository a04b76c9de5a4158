"""Loads the user's code by name, for the `module:name` in an SOP and on the command line."""

from __future__ import annotations

import filecmp
import importlib
import importlib.util
import os
import re
import site
import sys
import sysconfig
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from rolecall.errors import ConfigError, suggest


def make_importable(folder: Path) -> None:
    """Add a folder and the working folder to `sys.path`, for the rest of the process."""
    for entry in (os.getcwd(), str(folder)):
        if entry not in sys.path:
            sys.path.insert(0, entry)
    importlib.invalidate_caches()


def import_module(name: str, folder: Path | None = None) -> ModuleType:
    """Look in `folder` and the working folder first, and leave `sys.path` as it was."""
    added = [str(folder or Path.cwd()), os.getcwd()]
    sys.path[:0] = added
    try:
        importlib.invalidate_caches()
        _refuse_namesake(name.partition(".")[0], added[0])
        return importlib.import_module(name)
    finally:
        for entry in added:
            sys.path.remove(entry)


def _refuse_namesake(name: str, folder: str) -> None:
    """Python would silently give another folder's module of that name, and with it another workflow's tools."""
    wanted, file = PathFinder.find_spec(name, [folder]), _users_file(sys.modules.get(name))
    if not (wanted and wanted.origin and file and file.exists()):
        return
    if not filecmp.cmp(file, wanted.origin, shallow=False):
        raise ConfigError(
            f"{wanted.origin} cannot be loaded, as this process already has {file} under the name {name}. "
            "Rename one of them, or put each in a package."
        )


@contextmanager
def forgetting_imports() -> Iterator[None]:
    """Afterwards the user's modules that the block loaded are gone, so that another project's can take their names."""
    path, known = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        sys.path[:] = path
        for name in sys.modules.keys() - known:
            if _users_file(sys.modules[name]):
                del sys.modules[name]


def _users_file(module: ModuleType | None) -> Path | None:
    """None for a module of Python's, of an installed package or of rolecall."""
    file = vars(module).get("__file__") if module else None
    if not (isinstance(file, str) and file.endswith(".py")):
        return None
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    path, libraries = Path(file).resolve(), [*installed, os.path.dirname(__file__)]
    return None if any(path.is_relative_to(Path(folder).resolve()) for folder in libraries) else path


def get_attribute(module: ModuleType, name: str, label: str, choices: Sequence[str] = ()) -> Any:
    """Follow a dotted name. If it is missing, the error calls the module `label` and lists `choices`."""
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            listing = f" It has: {', '.join(choices)}." if choices else ""
            raise ConfigError(f'{label} has no "{name}".{suggest(part, choices or dir(found))}{listing}')
        found = getattr(found, part)
    return found


def import_file(path: Path) -> ModuleType:
    """Import a file under the name that `import` would give it, so that every process names its classes alike."""
    path = path.resolve()
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    if root != path.parent and str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    make_importable(root)
    name = ".".join(parts)
    if _origin(name) == path:
        return importlib.import_module(name)
    # The name is another module's, as with code.py, or is not one that Python can import.
    name = "_rolecall_" + re.sub(r"\W", "_", path.stem)
    if name in sys.modules and _origin(name) != path:
        name += f"_{zlib.crc32(bytes(path)):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
