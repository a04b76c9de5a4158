"""Writes a stored run as a pytest file. All that comes from the run goes in as a Python literal."""

from __future__ import annotations

import ast
import json
import keyword
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rolecall.journal.events import Event
from rolecall.limits import StopReason
from rolecall.runtime.result import RunResult
from rolecall.specs import split_spec
from rolecall.testing.assertions import tool_calls

_FILE = '''\
"""Today's code on the recorded replies and tool results of one run. No model or tool is called."""

import anyio

from rolecall.testing import {imports}


def test_run_{name}():
    result = anyio.run(lambda: rerun({arguments}))
{checks}


# The run, as `rolecall export` prints it.
EVENTS = [
{events}
]
'''


def pytest_file(result: RunResult, exported: list[dict[str, Any]], recipe: dict[str, Any]) -> str:
    arguments = f"{_portable(recipe)!r}, EVENTS, near=__file__"
    if recipe.get("kwargs"):
        arguments += f", kwargs={recipe['kwargs']!r}"
    calls = [_call(event) for event in tool_calls(result.events)]
    return _FILE.format(
        imports="assert_tools_called, call, rerun" if calls else "assert_tools_called, rerun",
        name=re.sub(r"\W", "_", result.run_id, flags=re.ASCII),
        arguments=arguments,
        checks="\n".join(f"    {line}" for line in _checks(result, calls)),
        events="\n".join(f"    {json.dumps(row, ensure_ascii=False)!r}," for row in exported),
    ).rstrip()


def _checks(result: RunResult, calls: list[str]) -> Iterator[str]:
    if calls:
        yield from ("assert_tools_called(", "    result,", *(f"    {call}," for call in calls), ")")
    else:
        yield "assert_tools_called(result)"
    end = result.events[-1]
    if result.stop is StopReason.error:
        yield f"# The run failed with {end.data.get('error')!r}."
        yield "# So does this test, until the code gets past that. Then assert what it should do."
    elif end.kind == "run_finished" and (not end.early or result.stop is StopReason.max_rounds):
        yield f"assert result.stop == {result.stop.value!r}"
        yield (
            "assert result.answer is None"
            if result.answer is None
            else f"assert result.answer == {result.answer!r}"
        )
    else:
        yield f"# The run was left unfinished ({result.stop.value}), so it has no answer to check."


def _call(event: Event) -> str:
    """An argument that has no literal is left out. The rerun compares it all the same."""
    args = {name: value for name, value in event.args.items() if _has_literal(value)}
    if all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in args):
        return (
            f"call({', '.join([repr(event.name), *(f'{name}={value!r}' for name, value in args.items())])})"
        )
    return f"call({event.name!r}, **{args!r})"


def _has_literal(value: object) -> bool:
    with suppress(ValueError, SyntaxError, RecursionError):
        return bool(ast.literal_eval(repr(value)) == value)
    return False


def _portable(recipe: dict[str, Any]) -> str:
    """A file in or under the working folder is named from there, so that the test runs in any checkout."""
    where, name = split_spec(spec := str(recipe["factory"]))
    path = Path(recipe.get("cwd", ""), os.path.expanduser(where)).absolute()
    if not path.is_file():
        return spec
    shown = (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
    return f"{shown}:{name}" if name else shown
