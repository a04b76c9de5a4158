"""Finds the tools that a step names, and checks that the step can call them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rolecall.actions.tool import Tool, ToolSource
from rolecall.errors import ConfigError, suggest
from rolecall.sops.names import is_builtin, is_import, tools_of


def named_tools(offered: Sequence[Tool | ToolSource]) -> dict[str, Tool]:
    return {tool.name: tool for tool in reversed(offered) if isinstance(tool, Tool)}


def find_tool(given: Any, offered: Sequence[Tool | ToolSource], folder: Path | None) -> Tool | str:
    """A name that is not known here stays a name, since a server's tools are known only once it is connected."""
    if isinstance(given, str) and (found := named_tools(offered).get(given)):
        return found
    if isinstance(given, str) and not (is_builtin(given) or is_import(given)):
        return given
    match tools_of(given, folder):
        case [Tool() as only]:
            return only
    raise ConfigError(f"{given} is a set of tools. List it in the SOP's tools, and name one of them here.")


def argument_faults(tool: Tool, args: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    """Each is a text, and then the keys that lead to its place in the step."""
    schema = tool.parameters
    known = schema.get("properties", {})
    for name in args if schema.get("additionalProperties") is False else ():
        if name not in known:
            yield f'{tool.name} takes no "{name}".{suggest(name, known)}', "args", name
    if missing := [name for name in schema.get("required", ()) if name not in args]:
        yield f"{tool.name} needs {', '.join(missing)} in args.", "tool"


def undo_parameter(tool: Tool) -> str | None:
    """The one that gets the step's result. None if the tool takes nothing."""
    required = tool.parameters.get("required", ())
    if len(required) > 1:
        raise ConfigError(
            f"An undo gets only its step's result, and {tool.name} needs {', '.join(required)}."
        )
    return next(iter(required or tool.parameters.get("properties", ())), None)
