"""Writes an SOP as YAML."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_origin

import yaml

from rolecall.actions.action import Action
from rolecall.actions.tool import Tool, ToolSource, flatten
from rolecall.errors import ConfigError
from rolecall.graph.executor import CONCURRENCY
from rolecall.roles import PlanExecute, ReAct, Role
from rolecall.runtime.hooks import holds_hooks
from rolecall.sops.definition import SOPDefinition
from rolecall.sops.faults import SOPError
from rolecall.sops.names import is_builtin, name_for
from rolecall.sops.role_factory import make_role
from rolecall.sops.role_setup import comparable, setup_of, spec_beyond
from rolecall.sops.saved_values import changes_on_loading, plain_data
from rolecall.sops.step_tools import named_tools
from rolecall.sops.steps import KEYS_OF_VERSION_2, ROLE_KEYS_OF_VERSION_2, RoleSpec, Step
from rolecall.sops.yamlfile import read_yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    if "\x85" in text:  # YAML reads this character as a line break, unless it is escaped in double quotes
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
    looks_like_data = re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?|(?i:true|false)", text)
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else "'" if looks_like_data else None
    )


def _represent_float(dumper: _Dumper, number: float) -> yaml.Node:
    """YAML's own `.inf` would load as a text that is no number. `inf` is one that a float parameter takes."""
    return dumper.represent_float(number) if math.isfinite(number) else dumper.represent_str(str(number))


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(float, _represent_float)


def to_yaml(sop: SOPDefinition) -> str:
    document = _document(sop)
    _check_tool_names(sop, document)
    data = {"version": 2 if _needs_version_2(document) else 1, **document}
    text = yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=100)
    _warn_of_changes(sop, text)
    return text


def _warn_of_changes(sop: SOPDefinition, text: str) -> None:
    try:
        loaded = read_yaml(Path(sop.name), text).data
    except SOPError as error:
        return _warn(f'The YAML of "{sop.name}" will not load. {error.faults[0].text}')
    for change in changes_on_loading(sop, loaded):
        _warn(change)


def _needs_version_2(document: dict[str, Any]) -> bool:
    roles, steps = document.get("roles", {}).values(), document["steps"]
    return any(key in role for role in roles for key in ROLE_KEYS_OF_VERSION_2) or any(
        any(key in step for key in KEYS_OF_VERSION_2)
        or "on_max" in step.get("repeat", ())
        or ("sop" in step and _needs_version_2(step["sop"]))
        for step in steps
    )


def _document(sop: SOPDefinition) -> dict[str, Any]:
    if holds_hooks(sop.hooks):
        raise ConfigError(f'The hooks of "{sop.name}" cannot be saved in YAML. Give them to run or SOP.load.')
    if sop.env is not None:
        _warn(f'The env of "{sop.name}" is not saved in YAML.')
    roles = {name: _role(name, role) for name, role in {**sop.roles, **sop.__checked__.roles}.items()}
    data = {
        "name": sop.name,
        "description": sop.description,
        "roles": roles,
        "tools": [name for name in map(_tool, _flat(sop.tools)) if _can_be_loaded(name, sop.tools)],
        "steps": [_step(step, sop.__checked__.steps[step.id].role) for step in sop.steps],
        "result": plain_data(sop.result, f'The result of "{sop.name}"'),
        "max_concurrency": sop.max_concurrency if sop.max_concurrency != CONCURRENCY else None,
        "limits": sop.limits and sop.limits.model_dump(exclude_unset=True),
    }
    # An empty or false result is a result too.
    return {key: value for key, value in data.items() if value or (key == "result" and value is not None)}


def _warn(text: str) -> None:
    """For what a file leaves out or changes, where it is written all the same."""
    warnings.warn(text, stacklevel=2)


def _flat(items: list[Any]) -> list[Any]:
    return [each for item in items for each in ([item] if isinstance(item, str) else flatten(item))]


def _can_be_loaded(name: str, items: list[Any]) -> bool:
    return name in items or any(not isinstance(item, str) and name_for(item) == name for item in _flat(items))


def _tool(item: Any) -> str:
    if isinstance(item, str):
        return item
    [made] = flatten(item)
    if not isinstance(made, Tool):
        raise ConfigError(
            f"{item!r} cannot be saved in YAML. Put it in a module, and name it as module:name."
        )
    name = name_for(made)
    if name is None and is_builtin(made.name):
        _warn(
            f'The tool "{made.name}" is saved by name, and loads as the built-in one with default settings.'
        )
    return name or made.name


def _check_tool_names(sop: SOPDefinition, document: dict[str, Any]) -> None:
    """A tool that is saved by name must not come back as another, which may lack its approval."""
    first: dict[str, Tool] = {}
    shared = set()
    for item, offered in _saved_by_name(sop, document):
        if not _is_same_tool(item, named_tools(offered).get(item.name, item)):
            raise ConfigError(
                f'"{sop.name}" cannot be saved in YAML, since another tool named "{item.name}" would be loaded '
                "in place of one that cannot be imported. Give one of them another name=."
            )
        if not _is_same_tool(item, first.setdefault(item.name, item)):
            shared.add(f'"{item.name}"')
    if shared:
        _warn(
            f"Different tools share a name: {', '.join(sorted(shared))}. "
            "SOP.load(tools=) gives one tool for each name, so give each its own name=."
        )


def _saved_by_name(
    sop: SOPDefinition, document: dict[str, Any]
) -> Iterator[tuple[Tool, list[Tool | ToolSource]]]:
    """Each tool that the document only names, with the tools among which loading looks for that name."""
    checked = sop.__checked__
    for name, role in document.get("roles", {}).items():
        for item in checked.role_tools[name]:
            if isinstance(item, Tool) and item.name in role.get("tools", ()) and not name_for(item):
                yield item, checked.tools
    for step, saved in zip(sop.steps, document["steps"], strict=True):
        resolved = checked.steps[step.id]
        for given, found in ((step.tool, resolved.tool), (step.undo, resolved.undo)):
            if isinstance(found, Tool) and not isinstance(given, str) and not name_for(found):
                yield found, [*checked.role_tools.get(resolved.role or "", ()), *checked.tools]
        if step.sop is not None:
            yield from _saved_by_name(step.sop, saved["sop"])


def _is_same_tool(one: Tool, other: Tool) -> bool:
    return bool(one.function == other.function and comparable(one) == comparable(other))


def _named(thing: Any, what: str) -> str:
    name = name_for(thing)
    if name is None:
        raise ConfigError(f"{what} cannot be saved in YAML: {thing!r} is not defined at the top of a module.")
    return name


def _role(name: str, role: Role | RoleSpec) -> dict[str, Any]:
    spec = role if isinstance(role, RoleSpec) else _saved_spec(name, role)
    if objects := sorted(spec._objects.keys() - {"llm"}):
        raise _unsavable(name, objects)
    if "llm" in spec._objects:
        spec = spec.model_copy(update={"model": _model_name(name, spec._objects["llm"])})
    if callable(spec.permissions) or any(map(callable, (spec.permissions or {}).values())):
        raise ConfigError(f'Role "{name}" cannot be saved in YAML, since its permissions are a function.')
    data = spec.model_dump(by_alias=True, exclude_none=True, exclude={"cls", "tools", "limits"})
    if spec.cls:
        data["class"] = spec.cls if isinstance(spec.cls, str) else _named(spec.cls, f'Role "{name}"')
    if spec.limits:
        data["limits"] = spec.limits.model_dump(exclude_unset=True)
    return data | ({"tools": [_tool(item) for item in _flat(spec.tools)]} if spec.tools else {})


def _unsavable(name: str, keys: list[str]) -> ConfigError:
    return ConfigError(
        f'Role "{name}" has set-up that YAML cannot hold: {", ".join(keys)}. Make it a subclass in a module.'
    )


def _model_name(role: str, llm: Any) -> str | None:
    """A file holds only the name: the server and the key come from the settings where it is run."""
    from rolecall.llm.providers import name_of_client

    name = name_of_client(llm)
    saved = "saved only by its name, without its server, key or options" if name else "not saved"
    _warn(f'The model of role "{role}" is {saved}.')
    return name


def _saved_spec(name: str, role: Role) -> RoleSpec:
    """What a role has beyond what its class gives it. A role is made from that, to see that nothing is lost."""
    cls = type(role)
    with _calling_class_of(name):
        blank = cls(name=name)
    own = setup_of(role)
    spec = spec_beyond(role, blank).model_copy(
        update=_mode_keys(name, role.mode) if role.mode != blank.mode else {}
    )
    if own["tools"] == setup_of(blank)["tools"]:
        spec = spec.model_copy(update={"tools": []})
    with _calling_class_of(name):
        made = setup_of(make_role(cls, name, spec, spec.tools))
    if lost := sorted(key for key in own.keys() | made.keys() if own.get(key) != made.get(key)):
        raise _unsavable(name, lost)
    model = None if role.llm is blank.llm else _model_name(name, role.llm)
    return spec.model_copy(update={"cls": None if cls is Role else cls, "model": model})


@contextmanager
def _calling_class_of(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise _unsavable(name, ["the arguments that its class needs"]) from error


def _mode_keys(name: str, mode: Any) -> dict[str, Any]:
    if isinstance(mode, str):
        return {"mode": str(mode)}
    if isinstance(mode, ReAct) and mode == ReAct(language=mode.language, style=mode.style):
        return {"mode": mode.style, "language": mode.language}
    if isinstance(mode, PlanExecute) and mode == PlanExecute(language=mode.language):
        return {"mode": "plan_and_act", "language": mode.language}
    raise _unsavable(name, ["mode"])


def _step(step: Step, role: str | None) -> dict[str, Any]:
    data = {
        key: value for key, value in step if value is not None and value != Step.model_fields[key].default
    }
    what = f'Step "{step.id}"'
    changes: dict[str, Callable[[Any], Any]] = {
        "role": lambda _: role,
        "tool": _tool,
        "undo": _tool,
        "args": lambda args: {
            name: plain_data(value, f'The argument "{name}" of step "{step.id}"')
            for name, value in args.items()
        },
        "sop": _document,
        "repeat": lambda repeat: repeat.model_dump(exclude_defaults=True),
        "action": lambda action: _action(action, what),
        "output": lambda output: _output(output, what),
    }
    return {
        key: changes[key](value) if key in changes else plain_data(value, f'The {key} of step "{step.id}"')
        for key, value in data.items()
    }


def _action(action: Any, what: str) -> str:
    if isinstance(action, Action) and (type(action) is Action or action != type(action)()):
        raise ConfigError(
            f"{what} cannot be saved in YAML, since its Action has settings. Make it a subclass."
        )
    return (
        action
        if isinstance(action, str)
        else _named(action if isinstance(action, type) else type(action), what)
    )


def _output(output: Any, what: str) -> Any:
    if isinstance(output, dict):
        return {key: _output(inner, what) for key, inner in output.items()}
    if isinstance(output, list):
        return [inner if isinstance(inner, int | float) else _output(inner, what) for inner in output]
    if get_origin(output) is list:
        return f"list[{_output(output.__args__[0], what)}]"
    if output in (str, int, float, bool, list, dict):
        return output.__name__
    return output if isinstance(output, str) else _named(output, what)
