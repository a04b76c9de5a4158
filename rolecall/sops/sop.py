"""The SOP: a workflow written by the programmer."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

from rolecall.actions.action import Action
from rolecall.environment.environment import Environment
from rolecall.errors import ConfigError
from rolecall.graph.executor import CONCURRENCY, Done
from rolecall.graph.references import references
from rolecall.journal.events import Event
from rolecall.limits import Limits, StopReason
from rolecall.messages import Message, to_message
from rolecall.roles import Plan, Role
from rolecall.roles.modes.base import Deferred, Thinker
from rolecall.runtime.gate import record_message
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import RunOptions, run
from rolecall.runtime.scope import current_scope
from rolecall.runtime.state import Stateful
from rolecall.sops.checks import Checked, Checker
from rolecall.sops.execution import Performance
from rolecall.sops.faults import SOPError
from rolecall.sops.steps import RoleSpec, Step


class SOP:
    """Steps that start as soon as what they need exists. Run it, or make it a role's `mode`.

    `roles` takes Roles, or a dict from names to Roles or to their keywords; a role given as keywords is
    made afresh for each run. `tools` are for steps to name. Raises `ConfigError` with every fault.
    """

    _is_setup = True
    _folder: Path | None = None  # where its file's relative paths and modules are

    def __init__(
        self,
        name: str = "sop",
        steps: Iterable[Step | Mapping[str, Any]] = (),
        result: Any = None,
        *,
        roles: Mapping[str, Any] | Iterable[Role] = (),
        tools: Iterable[Any] = (),
        description: str = "",
        max_concurrency: int = CONCURRENCY,
        limits: Limits | None = None,
        env: Environment | None = None,
    ) -> None:
        if max_concurrency < 1:
            raise ConfigError("max_concurrency is at least 1.")
        self.name, self.description, self.result = name, description, result
        self.steps = tuple(step if isinstance(step, Step) else Step(**step) for step in steps)
        named = roles.items() if isinstance(roles, Mapping) else [(role.name, role) for role in roles]
        self.roles = {
            key: role if isinstance(role, Role | RoleSpec) else RoleSpec(**role or {}) for key, role in named
        }
        self.tools, self.max_concurrency, self.limits = list(tools), max_concurrency, limits
        self.env = env
        self._checked = self._check(None)
        if not all(fault.for_host and not self.roles for fault in self._checked.faults):
            raise SOPError(self._checked.faults)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, tools: Iterable[Any] = (), roles: Iterable[Role] = ()
    ) -> SOP:
        """Read a YAML file. Its steps may also name these `tools` and `roles`.

        Raises `ConfigError` with every fault, each with its line. Modules that it names are imported.
        """
        from rolecall.sops.loading import load

        return load(Path(path), list(tools), list(roles))

    def to_yaml(self) -> str:
        from rolecall.sops.saving import to_yaml

        return to_yaml(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as YAML. A tool that cannot be imported is saved by name, for `load(tools=)`."""
        Path(path).write_text(self.to_yaml(), encoding="utf-8")

    @classmethod
    def from_plan(cls, plan: Plan | RunResult, *, name: str = "plan", tools: Iterable[Any] = ()) -> SOP:
        """The steps of a plan, or of a run's last plan, to run again with no planner."""
        from rolecall.sops.saving import from_plan

        return from_plan(plan, name, list(tools))

    def to_mermaid(self) -> str:
        from rolecall.sops.diagrams import sop_diagram

        return sop_diagram(self)

    async def run(self, task: str | Message = "", **options: Unpack[RunOptions]) -> RunResult:
        return await run(self, task, **options)

    def clone(self) -> Self:
        """An SOP with the same set-up, whose roles have no past."""
        parts = list(self._parts().values())
        twins: dict[int, Any] = {id(part): part._blank() for part in parts}
        for part in parts:
            part._fill(twins[id(part)], twins)  # type: ignore[attr-defined]
        return self._with(twins)

    def _with(self, twins: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        twin.env = twins.get(id(self.env), self.env)
        twin.roles = {name: twins.get(id(role), role) for name, role in self.roles.items()}
        twin.steps = tuple(
            step.model_copy(
                update={
                    "role": twins.get(id(step.role), step.role),
                    "sop": step.sop and step.sop._with(twins),
                }
            )
            for step in self.steps
        )
        twin._checked = twin._check(None)
        return twin

    def __repr__(self) -> str:
        return f"SOP({self.name!r}, {len(self.steps)} steps)"

    def _check(self, host: Role | None) -> Checked:
        return Checker(self._folder, host).check(self.roles, self.tools, list(self.steps), self.result)

    def _ready(self, host: Role | None) -> Checked:
        checked = self._check(host) if host and (self._checked.faults or host._has_tools()) else self._checked
        if checked.faults:
            raise SOPError(checked.faults)
        for step in self.steps:
            if step.sop:
                step.sop._ready(host)
        return checked

    async def _outcome(self, task: Message, env: Environment, host: Role | None) -> Any:
        performance = Performance(self, self._ready(host), env, host)
        outcome = await performance.run(task)
        for who, reason, text in performance.shortfalls:
            scope = current_scope().branch(current_scope().next_key("shortfall"))
            scope.role = host.name if host else who
            scope.note("cut_short", reason=reason.value, in_step=scope.in_step, text=text)
            scope.note("note", text=text)
            if host:
                host.rc._cut = reason
        return outcome.value if isinstance(outcome, Done) else None

    # As a role's mode.

    def _thinker(self, role: Role) -> Thinker:
        return _Procedure(role, self)

    # What `run` needs of a target.

    def _limits(self) -> Limits | None:
        return self.limits

    def _parts(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {"(environment)": self.env} if self.env else {}
        parts |= self._checked.roles
        for step in self.steps:
            for label, part in step.sop._parts().items() if step.sop else ():
                if isinstance(part, Role) and part not in parts.values():
                    parts[f"{step.id}/{label}"] = part
        return parts

    def _describe(self) -> dict[str, Any]:
        roles = [*self._checked.roles.values(), *(make() for make in self._checked.makers.values())]
        return {
            "kind": "sop",
            "name": self.name,
            "roles": [role._profile() | {"watch": []} for role in roles],
        }

    def _prepare(self, task: Message | None) -> Message | None:
        self._ready(None)
        templates = [
            self.result,
            *([step.prompt, step.args, step.approve, step.for_each] for step in self.steps),
        ]
        if task is None and any(path[0] == "input" for path in references(templates)):
            raise ConfigError(f"The SOP {self.name} uses ${{input}}, so give it a task.")
        return task or Message("")

    def _begin(self, task: Message | None) -> None:
        assert task is not None
        if self.env:
            self.env._publish(task, current_scope(), deliver=False)
        else:
            record_message(current_scope(), task)

    async def _perform(self, task: Message | None) -> StopReason | None:
        assert task is not None
        env = self.env or Environment()  # one for each run, so that runs of one SOP can overlap
        if env is not self.env:
            env.router.history.append(task)
        value = await self._outcome(task, env, None)
        if value is not None:
            answer = to_message(value, role=self.name, cause_by="FinalAnswer")
            # A typed result keeps the words that it was published with, as in a Team.
            said = next((m for m in reversed(env.router.history) if m.instruct_content is value), answer)
            answer = answer.model_copy(update={"content": said.content})
            env._publish(answer, current_scope(), deliver=False, result=True)
        return None

    def _reply(self, events: list[Event]) -> Message | None:
        return next((event.message for event in reversed(events) if "result" in event.data), None)


class _Procedure(Thinker):
    def __init__(self, role: Role, sop: SOP) -> None:
        super().__init__(role)
        self.sop = sop

    async def next(self) -> Action | None:
        role, news = self.role, self.role.rc.news
        task = news[0] if len(news) == 1 else Message("\n\n".join(message.content for message in news))
        return Deferred(answer=partial(self.sop._outcome, task, role.rc.env or Environment(), role))
