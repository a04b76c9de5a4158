"""Acts on a module once it is imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from typing import Any

OnImport = Callable[[Any], None]


class AfterImport:
    """Calls a function with each named module: now if it is loaded, else when it is, until `close`."""

    def __init__(self, actions: Mapping[str, OnImport]) -> None:
        self._actions = actions
        for name, action in actions.items():
            if name in sys.modules:
                action(sys.modules[name])
        sys.meta_path.insert(0, self)

    def close(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._actions:
            for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    spec.loader = _Loader(spec.loader, self._actions[name])  # type: ignore[assignment]
                    return spec
        return None


class _Loader:
    def __init__(self, loader: Any, action: OnImport) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        self._action(module)
