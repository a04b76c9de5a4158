"""Checks an SOP, and resolves its names on the way. What comes out is ready to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from rolecall.actions.action import Action
from rolecall.actions.tool import Tool, ToolSource
from rolecall.errors import suggest
from rolecall.graph.conditions import Condition
from rolecall.graph.references import STEP_ID, malformed, references
from rolecall.graph.references import Path as Reference
from rolecall.graph.results import NO_FAILURE, Decision
from rolecall.graph.shape import Loop, Node, Shape, cycles, describe_cycle, reachable
from rolecall.llm.asking import output_for
from rolecall.roles import Role
from rolecall.roles.fields import flat_tools
from rolecall.sops.faults import Fault, Place
from rolecall.sops.kinds import kind_faults
from rolecall.sops.names import imported, is_builtin, tools_of, unknown_tool
from rolecall.sops.outputs import choices_of, field_type, output_type
from rolecall.sops.role_factory import make_role
from rolecall.sops.step_tools import argument_faults, find_tool, named_tools, undo_parameter
from rolecall.sops.steps import KINDS, MOST_STEPS, TEMPLATES, RoleSpec, Step

_ITEM = ("item", "index")
_SUGGESTIONS = 20  # finding a near miss among thousands of ids is slow


class Approval(Decision):
    """The result of an `approve` step."""

    reason: str = ""
    timed_out: bool = Field(default=False, exclude_if=lambda timed_out: not timed_out)


@dataclass
class Resolved:
    """A step with objects for its names. A `tool` that is still a name comes from a `ToolSource`."""

    step: Step
    role: str | None = None
    tool: Tool | str | None = None
    undo: Tool | str | None = None
    action: Action | None = None
    output: Any = None
    keep: Condition | None = None  # a `when` that is about each item


@dataclass
class Checked:
    faults: list[Fault] = field(default_factory=list)
    steps: dict[str, Resolved] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    roles: dict[str, Role] = field(default_factory=dict)  # given as objects
    makers: dict[str, Callable[[], Role]] = field(default_factory=dict)  # given as data
    tools: list[Tool | ToolSource] = field(default_factory=list)
    role_tools: dict[str, list[Tool | ToolSource]] = field(default_factory=dict)


class Checker:
    """`host` is the role whose mode the SOP is."""

    def __init__(self, folder: Path | None, host: Role | None = None) -> None:
        self.folder, self.host, self.out = folder, host, Checked()
        self.place: Place = ()
        self.label = ""
        self.samples: dict[str, Role] = {}
        self.role_tools = self.out.role_tools = {host.name: flat_tools(host)} if host else {}

    def fault(self, text: str, *key: str | int, for_host: bool = False) -> None:
        self.out.faults.append(Fault(self.label + text, (*self.place, *key), for_host=for_host))

    def suggest(self, name: str, known: Any) -> str:
        return suggest(name, known) if len(self.out.faults) < _SUGGESTIONS else ""

    @contextmanager
    def catching(self, *key: str | int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.fault(str(error), *key)

    def check(self, roles: dict[str, Any], tools: list[Any], steps: list[Step], result: Any) -> Checked:
        self.place, self.label = ("tools",), ""
        self.out.tools = self._tools(tools)
        for name, role in roles.items():
            self.place, self.label = ("roles", name), f'Role "{name}": '
            with self.catching():
                self._add_role(name, role)
        self.place, self.label = ("steps",), ""
        if not 0 < len(steps) <= MOST_STEPS:
            self.fault(f"An SOP has from 1 to {MOST_STEPS:,} steps, and this has {len(steps):,}.")
            return self.out
        self.places: dict[str, Place] = {}
        resolved = [self._resolve(index, step) for index, step in enumerate(steps)]
        nodes = [self._link(index, item) for index, item in enumerate(resolved)]
        self.out.nodes = [
            node for node, item in zip(nodes, resolved, strict=True) if self.out.steps[node.id] is item
        ]
        self.place, self.label = (), "result: "
        self._refer(references(result), result, (), "result")
        self._check_shape()
        return self.out

    def _at(self, index: int, step: Step) -> None:
        self.place, self.label = ("steps", index), f'Step "{step.id}": '

    def _tools(self, items: list[Any], *key: str) -> list[Tool | ToolSource]:
        """A role may name one of the SOP's tools, which is how a saved role gets one that cannot be imported."""
        found: list[Tool | ToolSource] = []
        given = named_tools(self.out.tools)
        for index, item in enumerate(items):
            is_given = isinstance(item, str) and item in given and not is_builtin(item)
            with self.catching(*key, index):
                found += [given[item]] if is_given else tools_of(item, self.folder)
        return found

    def _add_role(self, name: str, role: Role | RoleSpec) -> None:
        if isinstance(role, Role):
            if self.out.roles.setdefault(name, role) is not role or name in self.out.makers:
                self.fault(f'Two different roles are named "{name}". Give each its own name.')
            self.samples[name], self.role_tools[name] = role, flat_tools(role)
            return
        for key, text in role:
            if isinstance(text, str) and references(text):
                self.fault(f"{key} is plain text. Put ${{...}} in a step's prompt.", key)
        self.out.makers[name] = partial(Role, name=name)
        self.role_tools[name] = tools = self._tools(role.tools, "tools")
        cls = imported(role.cls, self.folder) if isinstance(role.cls, str) else role.cls or Role
        if not (isinstance(cls, type) and issubclass(cls, Role)):
            raise ValueError(f"{role.cls} is not a Role class.")
        self.out.makers[name] = partial(make_role, cls, name, role, tools)
        self.samples[name] = self.out.makers[name]()
        self.role_tools[name] = flat_tools(self.samples[name])

    def _resolve(self, index: int, step: Step) -> Resolved:
        self._at(index, step)
        item = Resolved(step)
        if self.out.steps.setdefault(step.id, item) is not item:
            self.fault("Duplicate id: an earlier step has it. Give each step its own.", "id")
        self.places.setdefault(step.id, self.place)
        if not STEP_ID.fullmatch(step.id) or step.id in ("input", *_ITEM):
            self.fault("An id has only letters, digits, _ and -, and is not input, item or index.", "id")
        for text, *key in kind_faults(step):
            self.fault(text, *key)
        if isinstance(step.role, Role):
            item.role = next(
                (name for name, role in self.out.roles.items() if role is step.role), step.role.name
            )
            self._add_role(item.role, step.role)
        elif step.role is not None:
            item.role = str(step.role)
        with self.catching("output"):
            item.output = None if step.output is None else output_type(step.output, step.id, self.folder)
            output_for(item.output)
        with self.catching("action"):
            if step.action is not None:
                action = imported(step.action, self.folder) if isinstance(step.action, str) else step.action
                item.action = action() if isinstance(action, type) and issubclass(action, Action) else action
                if not isinstance(item.action, Action):
                    raise ValueError(f"{step.action} is not an Action. A function goes in tool.")
        return item

    def _find_tool(self, item: Resolved, key: str) -> Tool | str:
        owner = item.role or (self.host.name if self.host else "")
        offered = [*self.role_tools.get(owner, ()), *self.out.tools]
        found = find_tool(getattr(item.step, key), offered, self.folder)
        if isinstance(found, str) and not any(isinstance(source, ToolSource) for source in offered):
            self.fault(unknown_tool(found, list(named_tools(offered))), key, for_host=True)
        return found

    def _find_tools(self, item: Resolved) -> None:
        with self.catching("tool"):
            item.tool = None if item.step.tool is None else self._find_tool(item, "tool")
            for text, *key in (
                argument_faults(item.tool, item.step.args or {}) if isinstance(item.tool, Tool) else ()
            ):
                self.fault(text, *key)
        with self.catching("undo"):
            item.undo = None if item.step.undo is None else self._find_tool(item, "undo")
            if isinstance(item.undo, Tool):
                undo_parameter(item.undo)

    def _link(self, index: int, item: Resolved) -> Node:
        step = item.step
        self._at(index, step)
        if item.role is not None and item.role not in self.role_tools:
            known = (
                f" The roles: {', '.join(self.role_tools)}." if self.role_tools else " Define it in roles."
            )
            hint = self.suggest(item.role, self.role_tools)
            self.fault(f'Unknown role "{item.role}".{hint}{known}', "role", for_host=True)
        self._find_tools(item)
        needs = self._refer([(other,) for other in step.needs], None, (), "needs", steps_only=True)
        uses: list[str] = []
        for key in TEMPLATES:
            template, local = (
                getattr(step, key),
                _ITEM if step.for_each is not None and key != "for_each" else (),
            )
            found = self._refer(references(template), template, local, key)
            # The step that a loop returns to may read what sent it back. On the first pass that is empty.
            uses += [other for other in found if self._back_to(other) != step.id]
        if isinstance(step.for_each, str) and not references(step.for_each):
            self.fault(f"for_each takes a list or a reference, such as ${{{step.for_each}}}.", "for_each")
        when, tested = self._condition(step.when, "when", local=() if step.for_each is None else _ITEM)
        if when and any(path[0] in _ITEM for path in when.references):
            item.keep, when = when, None
        loop = None
        if step.repeat:
            until, in_until = self._condition(
                step.repeat.until or (None if step.approve is None else "true"), "repeat", "until"
            )
            back_to = self._refer(
                [(self._back_to(step.id) or step.id,)], None, (), "repeat", "back_to", steps_only=True
            )
            loop = Loop(back_to[0], until, step.repeat.max, step.repeat.on_max == "fail") if back_to else None
            tested += [other for other in in_until if other != step.id]
        needed, continues = tuple(dict.fromkeys(needs + uses + tested)), step.on_error == "continue"
        return Node(step.id, needed, when, loop, tuple(uses), continues, _failure_fields(step))

    def _back_to(self, name: str) -> str | None:
        repeat = self.out.steps[name].step.repeat
        return (repeat.back_to or name) if repeat else None

    def _condition(
        self, text: str | None, *key: str, local: tuple[str, ...] = ()
    ) -> tuple[Condition | None, list[str]]:
        with self.catching(*key):
            if text is not None:
                condition = Condition(text)
                found = self._refer(condition.references, None, local, *key)
                for path, constant in condition.compared:
                    with suppress(ValueError):  # `_refer` has reported a field that is not there.
                        self._check_choice(path, constant, *key)
                return condition, found
        return None, []

    def _check_choice(self, path: Reference, constant: Any, *key: str) -> None:
        choices = choices_of(self._type_of(path))
        if choices and not isinstance(constant, bool | None) and constant not in choices:
            listed = ", ".join(map(repr, choices))
            hint = suggest(str(constant), map(str, choices))
            self.fault(f"{'.'.join(path)} is never {constant!r}.{hint} Its choices: {listed}.", *key)

    def _refer(
        self,
        paths: list[Reference],
        template: Any,
        local: tuple[str, ...],
        *key: str,
        steps_only: bool = False,
    ) -> list[str]:
        """The steps that some references name."""
        for text in malformed(template):
            self.fault(
                f'"{text}" is not a reference. Write ${{step.field}}, or $${{ for a literal ${{.', *key
            )
        found = []
        for path in dict.fromkeys(paths):
            if path[0] in self.out.steps:
                found.append(path[0])
                with self.catching(*key):
                    self._type_of(path)
            elif steps_only or path[0] not in ("input", *local):
                hint = self.suggest(path[0], [*self.out.steps, "input", *local])
                quote = (
                    " Text in a condition takes quotes." if key[-1] in ("when", "until") and not hint else ""
                )
                self.fault(f'Unknown reference "{path[0]}": no step has that id.{hint}{quote}', *key)
        return found

    def _type_of(self, path: Reference) -> Any:
        item = self.out.steps.get(path[0])
        if item is None:
            return Any
        step, role = item.step, self.samples.get(item.role or "")
        if len(path) == 2 and path[1] in _failure_fields(step):
            return Any
        kind = Approval if step.approve is not None else item.output or Any
        if kind is Any and step.output is None and role and not any(getattr(step, key) for key in KINDS):
            # A role's own code may type its replies in ways that cannot be seen from here.
            is_plain = type(role) is Role and not role.actions and not hasattr(role.mode, "steps")
            kind = role.output or (str if is_plain else Any)
        return field_type(kind if step.for_each is None else list[kind], path)  # type: ignore[valid-type]

    def _check_shape(self) -> None:
        def fault(step: str, text: str, *key: str) -> None:
            self.place, self.label = self.places[step], f'Step "{step}": '
            self.fault(text, *key)

        needs = {node.id: node.needs for node in self.out.nodes}
        found = cycles(needs)
        for cycle in found:
            fault(cycle[0], f"{describe_cycle(cycle)} For a loop, use repeat.")
        for node in self.out.nodes:
            if node.loop and node.loop.back_to not in reachable(needs, [node.id]):
                text = (
                    f'It goes back to "{node.loop.back_to}", which it does not depend on. Add that to needs.'
                )
                fault(node.id, text, "repeat", "back_to")
            for end in {node.id, node.loop.back_to} if node.loop else ():
                if self.out.steps[end].step.added or self.out.steps[end].step.removed:
                    fault(
                        end,
                        "A loop's first and last step are in every run, so they cannot be added or removed.",
                    )
        if not found and any(node.loop for node in self.out.nodes):
            for last, other in Shape(self.out.nodes).tangled_loops():
                fault(
                    last,
                    f'Its loop overlaps that of "{other}". Join them in one step that repeats.',
                    "repeat",
                )


def _failure_fields(step: Step) -> tuple[str, ...]:
    if step.on_error == "continue" or step.wait is not None:
        return tuple(NO_FAILURE)
    return ("timed_out",) if step.timeout or step.sop is not None else ()
