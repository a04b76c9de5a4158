"""The `rolecall` command.

A command is a module with `configure(parser)` and `main(args) -> int`, imported only when it is chosen.
It may simply raise: a `ConfigError` exits with 2 and any other error with 1, without a traceback.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from rolecall import __version__
from rolecall.cli import terminal
from rolecall.errors import ConfigError, suggest

COMMANDS = {
    "demo": ("demo", "watch roles at work, with no key or network"),
    "new": ("new", "start a project"),
    "ask": ("ask", "give a task to one role"),
    "run": ("run", "run your own role, team or SOP"),
    "chat": ("chat", "talk with a role or a team, today and another day"),
    "play": ("play", "run a ready-made scenario"),
    "runs": ("runs", "list the stored runs"),
    "sessions": ("sessions", "list, read or delete the stored conversations"),
    "show": ("show", "print what happened in a run"),
    "resume": ("resume", "go on after a pause, limit or crash"),
    "signal": ("signal", "deliver an outside event to a run"),
    "replay": ("replay", "check today's code against a stored run"),
    "fork": ("fork", "start a new run from a point in an old one"),
    "export": ("export", "print a run as JSON Lines or one HTML page"),
    "prune": ("prune", "delete stored runs"),
    "view": ("view", "browse the runs in a local web page"),
    "diagnose": ("diagnose", "find what went wrong in a run"),
    "check": ("check", "find faults in a team or SOP without running it"),
    "graph": ("graph", "draw a team or SOP"),
    "schema": ("schema", "print the JSON Schema of SOP files"),
    "eval": ("eval", "compare modes on a set of tasks"),
    "doctor": ("doctor", "test the model settings and server"),
    "mcp": ("mcp", "serve a role, team or SOP as an MCP tool"),
    "serve": ("serve", "serve roles, teams and SOPs over HTTP"),
    "worker": ("worker", "carry out submitted runs"),
    "submit": ("submit", "hand a run to the workers"),
    "services": ("services", "start Postgres and Temporal for development"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 if it finished, 1 if it stopped or failed, and 2 for wrong usage."""
    terminal.prepare()
    args = argparse.Namespace(debug=False)
    try:
        try:
            return _dispatch(list(sys.argv[1:] if argv is None else argv), args)
        finally:
            sys.stdout.flush()
    except SystemExit as exit_:
        if isinstance(exit_.code, str):
            terminal.say(exit_.code)
        return exit_.code if isinstance(exit_.code, int) else int(exit_.code is not None)
    except KeyboardInterrupt:
        terminal.say("\nInterrupted.")
        return 1
    except BrokenPipeError:
        with suppress(OSError, ValueError):  # or Python complains when it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        terminal.complain(error, args)
        return 2 if isinstance(error, ConfigError) else 1


def _dispatch(words: list[str], args: argparse.Namespace) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    at = next((index for index, word in enumerate(words) if not word.startswith("-")), len(words))
    top = _top_parser()
    top.parse_args(words[:at], args)
    if at == len(words):
        top.print_help(sys.stderr)
        return 2
    name = words[at]
    if name not in COMMANDS:
        raise ConfigError(f'There is no command "{name}".{suggest(name, COMMANDS)} See: rolecall --help')
    module, about = COMMANDS[name]
    command = import_module(f"{__name__}.{module}")
    parser = argparse.ArgumentParser(f"rolecall {name}", description=f"{about[0].upper()}{about[1:]}.")
    command.configure(parser)
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    # Only the intermixed parser finds an optional positional after a flag, but it mishandles "--".
    plain = "--" in words
    (parser.parse_args if plain else parser.parse_intermixed_args)(words[at + 1 :], args)
    code: int = command.main(args)
    return code


def _top_parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<10}{about}" for name, (_, about) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        "rolecall",
        usage="rolecall COMMAND [options]",
        description=f"Teams of LLM roles that think, act and survive a crash.\n\ncommands:\n{listing}",
        epilog="`rolecall COMMAND --help` lists a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"rolecall {__version__}")
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    return parser
