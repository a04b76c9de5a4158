"""Ready-made tools. Each is imported at first use."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rolecall.errors import ConfigError, suggest

if TYPE_CHECKING:
    from rolecall.actions.builtin.arithmetic import calculate
    from rolecall.actions.builtin.confinement import open_journals
    from rolecall.actions.builtin.database import sql
    from rolecall.actions.builtin.fetch import fetch_url, make_fetch_url
    from rolecall.actions.builtin.folder import encoding_of, files
    from rolecall.actions.builtin.interpreter import make_python, python
    from rolecall.actions.builtin.kernel import CellResult, Figure, Kernel
    from rolecall.actions.builtin.open_meteo import make_weather, weather
    from rolecall.actions.builtin.retrieval import documents
    from rolecall.actions.builtin.sandbox import SandboxResult, run_sandboxed, sandbox_problem
    from rolecall.actions.builtin.skill_tools import skills
    from rolecall.actions.builtin.websearch import make_web_search, web_search
    from rolecall.actions.builtin.wiki import make_search_wiki, search_wiki
    from rolecall.actions.tool import Tool

__all__ = [
    "NAMES",
    "CellResult",
    "Figure",
    "Kernel",
    "SandboxResult",
    "by_name",
    "calculate",
    "documents",
    "encoding_of",
    "fetch_url",
    "files",
    "make_fetch_url",
    "make_python",
    "make_search_wiki",
    "make_weather",
    "make_web_search",
    "open_journals",
    "python",
    "run_sandboxed",
    "sandbox_problem",
    "search_wiki",
    "skills",
    "sql",
    "weather",
    "web_search",
]

NAMES = (
    "calculate",
    "search_wiki",
    "weather",
    "web_search",
    "fetch_url",
    "python",
    "sql",
    "files",
    "documents",
)
"""The names that `by_name` takes."""

# No module has the name of an export: importing it would replace that export.
_EXPORTS = {
    "arithmetic": ("calculate",),
    "confinement": ("open_journals",),
    "database": ("sql",),
    "fetch": ("fetch_url", "make_fetch_url"),
    "folder": ("files", "encoding_of"),
    "kernel": ("CellResult", "Figure", "Kernel"),
    "open_meteo": ("weather", "make_weather"),
    "interpreter": ("python", "make_python"),
    "retrieval": ("documents",),
    "sandbox": ("SandboxResult", "run_sandboxed", "sandbox_problem"),
    "skill_tools": ("skills",),
    "websearch": ("web_search", "make_web_search"),
    "wiki": ("search_wiki", "make_search_wiki"),
}
_NEEDS_PATH = {"sql": "shop.db", "files": "./work", "documents": "notes/"}


def _load(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # A type checker that saw it would accept any misspelt name.
    __getattr__ = _load


def by_name(spec: str, base: Path | None = None) -> list[Tool]:
    """Return the built-in tools for a text such as `calculate`, `files:./work` or `files(./work)`.

    Paths are relative to `base`. Raises `ConfigError` for an unknown name, or if a path is needed and missing.
    """
    match = re.fullmatch(r"(\w+)\s*(?:[:：](.*)|\((.*)\))?", spec.strip(), re.DOTALL)
    if not match or match[1] not in NAMES:
        name = re.split(r"[:：(\s]", spec.strip())[0]
        raise ConfigError(
            f'"{spec}" is not a built-in tool.{suggest(name.lower(), NAMES)} '
            f"Write NAME or NAME:PATH, with one of: {', '.join(NAMES)}."
        )
    name, argument = match[1], (match[2] or match[3] or "").strip().strip("\"'")
    if not argument:
        if name in _NEEDS_PATH:
            raise ConfigError(f'The tool "{name}" needs a path, as in {name}:{_NEEDS_PATH[name]}')
        return [_load(name)]
    if name == "search_wiki":
        return [_load("make_search_wiki")(language=argument)]
    path = Path(base or "") / Path(argument).expanduser()
    if name == "python":
        return [_load("make_python")(path)]
    if name not in _NEEDS_PATH:
        raise ConfigError(f'The tool "{name}" takes no argument, but was given "{argument}".')
    return list(_load(name)(path))
