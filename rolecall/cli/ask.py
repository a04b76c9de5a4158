"""`rolecall ask`: one role, put together from flags."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from rolecall.actions.builtin import NAMES, by_name
from rolecall.cli import options
from rolecall.cli.execution import run_target
from rolecall.errors import ConfigError
from rolecall.journal.recipe import Recipe
from rolecall.roles import PlanExecute, ReAct, Role
from rolecall.settings import chosen_settings

_MODES = ("react", "plan_and_act", "direct", "cot", "act_only")


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_task(parser)
    options.add_session(parser)
    add_role(parser)
    options.add_running(parser)


def main(args: argparse.Namespace) -> int:
    task = options.task_of(args, piped=not sys.stdin.isatty())
    if task is None:
        raise ConfigError('Give a task, as in: rolecall ask "What is 17% of 2,340?" --tool calculate')
    require_model(args)
    return run_target(args, Recipe(f"{__name__}:assistant", role_kwargs(args)), task)


def add_role(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("role").add_argument
    tools = f"{', '.join(NAMES)}; the last three take a path, as in files:./work (repeatable)"
    add("--tool", dest="tools", action="append", metavar="NAME", help=tools)
    add("--mcp", action="append", metavar="FILE", help="the tools of an mcpServers JSON file (repeatable)")
    add("--mode", choices=_MODES, metavar="M", help=f"{', '.join(_MODES)} (default: react)")
    add("--protocol", choices=("auto", "native", "text"), help="how tools are called (default: auto)")
    add("--language", choices=("en", "zh"), help="the prompts' language (default: en)")


def role_kwargs(args: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_role` that were given, as keywords of `assistant`."""
    return {
        name: value
        for name in ("tools", "mcp", "mode", "protocol", "language")
        if (value := getattr(args, name))
    }


def require_model(args: argparse.Namespace) -> None:
    """Raise `ConfigError`, in terms of flags, if no model is set up. Call it before a run is stored."""
    try:
        chosen_settings(args.model, args.base_url).check()
    except ConfigError as error:
        text = str(error).replace(
            "pass llm=OpenAIChat(...).", "give --model and --base-url. `rolecall demo` needs no model."
        )
        raise ConfigError(text.replace("pass model=", "give --model")) from None


def assistant(
    tools: Sequence[str] = (),
    mcp: Sequence[str] = (),
    mode: str = "react",
    protocol: Any = "auto",
    language: Any = "en",
) -> Role:
    """The role that `ask` and `chat` run. Stored runs name this function and its keywords."""
    offered: list[Any] = [tool for name in dict.fromkeys(tools) for tool in by_name(name)]
    for path in mcp:
        from rolecall.actions.mcp import mcp_servers

        offered.append(mcp_servers(path))
    if offered and mode in ("direct", "cot"):
        raise ConfigError(f"The mode {mode} uses no tools. Leave the tools out, or use --mode react.")
    if mode == "plan_and_act":
        return Role(
            "Assistant", tools=offered, mode=PlanExecute(language=language, react=ReAct(protocol, language))
        )
    style: Any = mode
    return Role("Assistant", tools=offered, mode=ReAct(protocol, language, style=style))
