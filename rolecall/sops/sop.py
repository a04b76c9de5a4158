"""The SOP: a workflow written by the programmer."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack

from rolecall.messages import Message
from rolecall.roles import Plan, Policy, Role, Turn
from rolecall.runtime.copying import Clones
from rolecall.runtime.hooks import Hook, checked_hooks
from rolecall.runtime.membership import clone_parts
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import RunResult
from rolecall.runtime.runner import run
from rolecall.runtime.target import Target
from rolecall.sops.definition import SOPDefinition, check
from rolecall.sops.target import SOPPolicy, SOPTarget

S = TypeVar("S", bound=SOPDefinition)


class SOP(SOPDefinition):
    """A standard operating procedure: a workflow whose steps each start as soon as those that they need are done.

    Run it, or make it a role's `mode`. `result` is its answer, such as "${draft}", and defaults to the result
    of the last step that has one. `roles` takes Roles, or a dict from names to Roles or to their keywords. A
    role given as keywords is made afresh for each run. Steps can use the `tools` by name, and `max_concurrency`
    steps run at once.

    Raises a `ConfigError` that lists every fault in the steps.
    """

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        tools: Iterable[Any] = (),
        roles: Iterable[Role] = (),
        hooks: Sequence[Hook] | None = None,
    ) -> SOP:
        """Read a YAML file. Its steps may also name these `tools` and `roles`.

        Raises `ConfigError` with every fault, each with its line. Modules that it names are imported.
        """
        from rolecall.sops.loading import load

        sop = load(SOP, Path(path), list(tools), list(roles))
        sop.hooks = checked_hooks(hooks)
        return sop

    def to_yaml(self) -> str:
        """Return the YAML text that `save` would write."""
        from rolecall.sops.saving import to_yaml

        return to_yaml(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as YAML. A tool that cannot be imported is saved by name, for `load(tools=)`.

        Raises `ConfigError` for a role whose set-up a file cannot hold. Warns that `env` is left out, as is all
        of a role's own model but its name. What a role watches is left out too, since an SOP does not use it.

        It also warns of a value in `args`, `for_each` or `result` that would arrive changed after loading, such
        as a date for a parameter with no annotation. A `SecretStr` is written as asterisks, with a warning.
        """
        Path(path).write_text(self.to_yaml(), encoding="utf-8")

    @classmethod
    def from_plan(cls, plan: Plan | RunResult, *, name: str = "plan", tools: Iterable[Any] = ()) -> SOP:
        """Make an SOP from a plan, or from a run's last plan, to run its steps again with no planner."""
        from rolecall.sops.from_plan import from_plan

        steps, result, roles = from_plan(plan, list(tools))
        return SOP(name, steps, result, roles=roles)

    def to_mermaid(self) -> str:
        """Return a diagram of its steps, as Mermaid text."""
        from rolecall.sops.diagrams import sop_diagram

        return sop_diagram(self)

    async def run(self, task: str | Message = "", **options: Unpack[RunOptions]) -> RunResult:
        """Run the steps, with the task as `${input}`. The keywords are those of `run`."""
        return await run(self, task, **options)

    def clone(self) -> Self:
        """An SOP with the same set-up, whose roles have no past."""
        return _with_clones(self, clone_parts(SOPTarget(self).parts().values()))

    def policy(self, turn: Turn) -> Policy:
        return SOPPolicy(turn, self)

    def __rolecall_target__(self) -> Target:
        return SOPTarget(self)

    def __repr__(self) -> str:
        return f"SOP({self.name!r}, {len(self.steps)} steps)"


def _with_clones(original: S, clones: Clones) -> S:
    sop = copy.copy(original)
    sop.env = clones.get(id(sop.env), sop.env)
    sop.roles = {name: clones.get(id(role), role) for name, role in sop.roles.items()}
    if source := sop.__source__:
        sop.__source__ = replace(source, roles=[clones.get(id(role), role) for role in source.roles])
    sop.steps = tuple(
        step.model_copy(
            update={
                "role": clones.get(id(step.role), step.role),
                "sop": step.sop and _with_clones(step.sop, clones),
            }
        )
        for step in sop.steps
    )
    sop.__checked__ = check(sop, None)
    return sop
