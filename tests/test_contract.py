"""Pins the public API and the command line, which every later release must keep.

After adding to either on purpose, run this file as a script to add the new lines to contract.txt.
A line is never removed from it.
"""

import argparse
import dataclasses
import enum
import inspect
import pkgutil
import re
import subprocess
import sys
import typing
from importlib import import_module
from pathlib import Path

import pydantic
import pytest

import rolecall
from rolecall.cli import COMMANDS

CONTRACT = Path(__file__).with_name("contract.txt")
SCENARIOS = ("werewolf", "debate", "company", "research", "analyst")
MODULES = [
    "rolecall",
    *(f"rolecall.{name}" for name in ("actions", "roles", "environment", "sops")),
    *(
        f"rolecall.{name}"
        for name in (
            "testing",
            "actions.builtin",
            "actions.mcp",
            "evals",
            "guardrails",
            "hosting",
            "utils",
            "otel",
            "workers",
            "server",
        )
    ),
    *(f"rolecall.scenarios.{name}" for name in SCENARIOS),
    "rolecall.compat.metagpt",
]
# Members that look public and are no promise, each with the reason why it has no underscore.
INTERNAL = (
    # Other packages call the function and read its signature. Users have `tool(...)` and `parameters`.
    r"rolecall\.Tool\.(function|signature)",
    # The built-in `files` and `python` tools find each other by these, in a role's tools and in an SOP's.
    r"rolecall\.Tool\.(adapt_to_tools|among|files_root)",
    # Roles, SOPs and the runtime publish through it.
    r"rolecall\.Environment\.router",
    # pydantic allows no underscore on a field. Runs and sessions store `analysis` under this name.
    r".*\.Analyst\.(analysis|no_sandbox)",
    # A field too, which the company sets on the clone that it makes for each request.
    r".*\.company\.\w+\.workspace",
    # They are effects, which a journal records under the function's name.
    r".*\.company\.\w+\.(briefing|save_document)",
)
FOR_SUBCLASSES = {"_observe", "_think", "_act", "_react", "_watch", "_set_react_mode", "_setting", "_aask"}
FOR_SUBCLASSES |= {"_set_state"}
RC = ["todo", "memory", "news", "history", "env", "run", "max_react_loop", "state"]
RESULT = ["answer", "output", "stop", "run_id", "pending", "waits", "divergence"]


def parameters(name, function):
    """A line for each parameter, with its position if it has one, and whether it is required."""
    for index, parameter in enumerate(
        p for p in inspect.signature(function).parameters.values() if p.name != "self"
    ):
        if parameter.kind is parameter.VAR_KEYWORD:
            options = str(parameter.annotation).removeprefix("Unpack[").removesuffix("]")
            declared = inspect.unwrap(function).__globals__.get(options)
            if typing.is_typeddict(declared):
                yield from (f"{name}({key}=)" for key in declared.__annotations__)
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{index}: "
            yield f"{name}({place}{parameter.name}{'' if parameter.default is parameter.empty else '='})"


def members(name, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in cls)
        return
    # What comes from an exported base class is pinned there.
    parent = next((base for base in cls.__mro__[1:] if base.__name__ in rolecall.__all__), object)
    if parent is not object:
        yield f"{name} is a {parent.__name__}"
    if issubclass(cls, pydantic.BaseModel):
        own = cls.model_fields.keys() - getattr(parent, "model_fields", {}).keys()
        yield from (f"{name}.{key}" for key in own)
    elif dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls) if field.name[0] != "_")
    for base in (base for base in cls.__mro__ if base.__module__.startswith("rolecall")):
        for key in () if base in parent.__mro__ else vars(base):
            member = getattr(cls, key, None)
            if key == "__init__" and inspect.isfunction(member) and member.__module__.startswith("rolecall"):
                yield from parameters(name, member)
            elif (key[0] != "_" or key in FOR_SUBCLASSES) and not key.startswith("model_"):
                yield f"{name}.{key}"
                if inspect.isfunction(member) or inspect.ismethod(member):
                    yield from parameters(f"{name}.{key}", member)


def flags(name, parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for sub, inner in action.choices.items():
                yield from flags(f"{name} {sub}", inner)
        elif action.dest != "help":
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{name} {flag}"
                yield from (f"{name} {flag} {choice}" for choice in action.choices or ())


def instance_attributes():
    """What is set in `__init__`, and so is not found on a class."""
    role = rolecall.Role(actions=[rolecall.FinalAnswer(answer="")])
    result = rolecall.run_sync(role, "")
    for name, thing, keys in (("Role.rc", role.rc, RC), ("RunResult", result, RESULT)):
        yield from (f"rolecall.{name}.{key}" for key in keys if key in dir(thing))


def everything():
    lines, seen = set(instance_attributes()), set()
    for module in map(import_module, MODULES):
        for key in module.__all__:
            name, thing = f"{module.__name__}.{key}", getattr(module, key)
            lines.add(name)
            if id(thing) not in seen and isinstance(thing, type):
                lines.update(members(name, thing))
            elif id(thing) not in seen and inspect.isfunction(thing):
                lines.update(parameters(name, thing))
            seen.add(id(thing))
    for command, (module, _) in COMMANDS.items():
        parser = argparse.ArgumentParser()
        import_module(f"rolecall.cli.{module}").configure(parser)
        lines.update([f"$ rolecall {command}", *flags(f"$ rolecall {command}", parser)])
    return lines


def matching(pattern, lines):
    """The lines of a member and of its parameters."""
    return {line for line in lines if re.fullmatch(pattern, line.partition("(")[0])}


def current():
    lines = everything()
    return lines - matching("|".join(INTERNAL), lines)


def pinned():
    return set(CONTRACT.read_text(encoding="utf-8").splitlines())


def test_all_that_was_promised_is_still_there():
    assert sorted(pinned() - current()) == []


@pytest.mark.parametrize(
    "name",
    [
        "rolecall.cli.ask:assistant",
        "rolecall.compat.metagpt.bridge.script:script_program",
        *(f"rolecall.scenarios.{name}:make_team" for name in SCENARIOS),
    ],
)
def test_a_target_that_stored_runs_name_stays_where_it_is(name):
    assert callable(pkgutil.resolve_name(name))


def test_nothing_becomes_a_promise_by_accident():
    assert sorted(current() - pinned()) == []


def test_every_exemption_is_still_needed():
    lines = everything()
    assert [pattern for pattern in INTERNAL if not matching(pattern, lines)] == []


def test_the_reference_has_every_exported_name():
    text = (Path(__file__).parents[1] / "docs/reference/api.md").read_text(encoding="utf-8")
    described = set(re.findall(r"^### `(?:\w+\.)?(\w+)`$", text, re.M))
    names = {name for module in MODULES for name in import_module(module).__all__}
    assert sorted(names - described) == [], "Run: make reference"


def test_building_a_team_imports_nothing_heavy_and_prints_nothing():
    code = """
import sys
from rolecall import Role, Team, run, tool
Team([Role(name="A", tools=[tool(lambda text: text, name="echo")])])
sys.exit(", ".join({"openai", "rich", "yaml", "structlog", "sqlite3", "genai_prices"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


if __name__ == "__main__":
    CONTRACT.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())), encoding="utf-8")
