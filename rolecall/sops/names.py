"""From the names in an SOP to Python objects, and back."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

from rolecall.actions import builtin
from rolecall.actions.tool import Tool, ToolOptions, ToolSource, flatten, tool
from rolecall.errors import ConfigError, describe, suggest
from rolecall.importing import get_attribute, import_module

_IMPORT = re.compile(r"([^\W\d]\w*(?:\.\w+)*?)(?:\.py)?:([^\W\d][\w.]*)")


def is_import(name: str) -> bool:
    return bool(_IMPORT.fullmatch(name))


def is_builtin(name: str) -> bool:
    return re.split(r"[:(]", name)[0] in builtin.NAMES


def imported(name: str, folder: Path | None) -> Any:
    """`module:name`, where the module may lie beside the SOP's file or in the working folder."""
    parts = _IMPORT.fullmatch(name)
    if not parts:
        raise ConfigError(f'"{name}" is not of the form module:name.')
    try:
        module = _running_script(parts[1]) or import_module(parts[1], folder)
    except Exception as error:
        raise ConfigError(f'Cannot import "{parts[1]}": {describe(error)}') from error
    return get_attribute(module, parts[2], parts[1])


def _running_script(module: str) -> Any:
    """Importing the script that is running would run it a second time."""
    main = sys.modules.get("__main__")
    is_script = getattr(main, "__spec__", None) is None and Path(getattr(main, "__file__", "")).stem == module
    return main if is_script else None


def tools_of(item: Any, folder: Path | None) -> list[Tool | ToolSource]:
    if not isinstance(item, str):
        return flatten(item)
    if is_builtin(item):
        return list(builtin.by_name(item, folder))
    if is_import(item):
        return flatten(imported(item, folder))
    raise ConfigError(unknown_tool(item, []))


def unknown_tool(name: str, known: list[str]) -> str:
    return (
        f'Unknown tool "{name}".{suggest(name, [*known, *builtin.NAMES])} '
        "Use a built-in name or module:function, or give it in tools."
    )


def name_for(thing: Any) -> str | None:
    """How a file can name a tool or a class, if it can."""
    inner = thing.function if isinstance(thing, Tool) else thing
    module, name = getattr(inner, "__module__", ""), getattr(inner, "__qualname__", "")
    if module.startswith(builtin.__name__) and thing.name in builtin.NAMES:
        return str(thing.name) if getattr(builtin, thing.name) is thing else None
    found: Any = sys.modules.get(module)
    if module == "__main__":
        module = Path(getattr(found, "__file__", "")).stem
    for attribute in name.split("."):
        found = getattr(found, attribute, None)
    # The function's name stands for its tool only if the tool has the default options.
    is_same = found is thing or (found is inner and _has_default_options(thing))
    return f"{module}:{name}" if is_same and is_import(f"{module}:{name}") else None


def _has_default_options(made: Tool) -> bool:
    try:
        plain = tool(made.function)
    except ConfigError:  # it needs a name or a schema to be a tool at all
        return False
    return all(
        getattr(made, key) == getattr(plain, key) for key in (*ToolOptions.__annotations__, "parameters")
    )
