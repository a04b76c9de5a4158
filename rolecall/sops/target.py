"""The two ways to run an SOP: as the target of a run, and as a role's mode."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

from rolecall.actions.action import Action
from rolecall.environment.environment import Environment, router_of
from rolecall.errors import ConfigError
from rolecall.graph.references import references
from rolecall.journal.events import Data, Event
from rolecall.messages import Message, to_message
from rolecall.roles import Role
from rolecall.roles.actor import input_guards
from rolecall.roles.fields import describe_role
from rolecall.roles.handoffs import handoff_group
from rolecall.roles.modes.by_order import BoundedPolicy
from rolecall.roles.modes.policy import LazyAnswer
from rolecall.roles.modes.turn import Turn
from rolecall.roles.part import RolePart
from rolecall.runtime.actor import Guard, HookList
from rolecall.runtime.deliveries import record_message
from rolecall.runtime.hooks import hooks_attribute
from rolecall.runtime.scope import current_scope
from rolecall.runtime.screening import screen_output
from rolecall.runtime.state import Part
from rolecall.runtime.target import Target
from rolecall.sops.definition import SOPDefinition, ready
from rolecall.sops.execution import SOPRun
from rolecall.sops.steps import TEMPLATES


class SOPTarget(Target):
    def __init__(self, sop: SOPDefinition) -> None:
        self._sop, self.limits, self.hooks = sop, sop.limits, hooks_attribute(sop.hooks)

    def parts(self) -> dict[str, Part[Any]]:
        sop = self._sop
        parts: dict[str, Part[Any]] = {"(environment)": router_of(sop.env).part} if sop.env else {}
        parts |= {name: RolePart(role) for name, role in sop.__checked__.roles.items()}
        for name, role in sop.__checked__.roles.items():
            receivers = [RolePart(other) for other in handoff_group(role).values()]
            parts |= {f"{name}/{part.name}": part for part in receivers if part not in parts.values()}
        for step in sop.steps:
            for label, part in SOPTarget(step.sop).parts().items() if step.sop else ():
                if isinstance(part, RolePart) and part not in parts.values():
                    parts[f"{step.id}/{label}"] = part
        return parts

    def made_afresh(self) -> set[str]:
        nested = ((step.id, SOPTarget(step.sop)) for step in self._sop.steps if step.sop)
        inner = (f"{step}/{label}" for step, target in nested for label in target.made_afresh())
        return {*self._sop.__checked__.makers, *inner}

    def _roles(self) -> list[Role]:
        checked = self._sop.__checked__
        return [*checked.roles.values(), *(make() for make in checked.makers.values())]

    def describe(self) -> Data:
        roles: list[Data] = [describe_role(role) | {"watch": []} for role in self._roles()]
        return {"kind": "sop", "name": self._sop.name, "roles": roles}

    def definition(self) -> dict[str, str] | None:
        return self._sop.__source__.texts if self._sop.__source__ else None

    def as_defined(self, definition: dict[str, str]) -> Target:
        from rolecall.sops.loading import load  # slow to import

        if (source := self._sop.__source__) is None:
            return super().as_defined(definition)
        old = load(type(self._sop), source.path, source.tools, source.roles, definition)
        old.hooks, old.env = self._sop.hooks, self._sop.env
        return SOPTarget(old)

    def prepare(self, task: Message | None) -> Message | None:
        sop = self._sop
        ready(sop, None)
        templates = [
            sop.result,
            *([getattr(step, key) for key in TEMPLATES] for step in sop.steps),
        ]
        if task is None and any(path[0] == "input" for path in references(templates)):
            raise ConfigError(f"The SOP {sop.name} uses ${{input}}, so give it a task.")
        return task or Message("")

    def readers(self, message: Message) -> Sequence[Guard]:
        inner = (guard for step in self._sop.steps if step.sop for guard in readers_of(step.sop, message))
        return [*(guard for role in self._roles() for guard in input_guards(role)), *inner]

    def begin(self, task: Message | None) -> None:
        assert task is not None
        if self._sop.env:
            self._sop.env.router.publish(task, current_scope(), deliver=False)
        else:
            record_message(current_scope(), task)

    def recall(self, history: Sequence[Message]) -> None:
        """An SOP works on its task alone."""

    def deliver(self, message: Message, **facts: Any) -> bool:
        record_message(current_scope(), message, **facts)
        return False

    async def perform(self, task: Message | None) -> None:
        assert task is not None
        sop = self._sop
        env = sop.env or Environment()  # one for each run, so that runs of one SOP can overlap
        if env is not sop.env:
            env.router.history.append(task)
        run = SOPRun(sop, env, None)
        value = await run.final_value(task)
        if value is None:
            return
        answer = to_message(value, role=sop.name, cause_by="FinalAnswer")
        # A typed result keeps the words that it was published with, as in a Team.
        said = next((m for m in reversed(env.router.history) if m.instruct_content is value), answer)
        answer = answer.model_copy(update={"content": said.content})
        if not any(
            answer.content == reply.content for reply in run.work.replies
        ):  # which have passed already
            answer = await screen_output(current_scope(), answer)
        env.router.publish(answer, current_scope(), deliver=False, result=True)

    def reply(self, events: list[Event]) -> Message | None:
        return next((event.message for event in reversed(events) if "result" in event.data), None)


def readers_of(sop: SOPDefinition, message: Message) -> list[Guard]:
    """A nested SOP's own hooks, and its roles'."""
    return [HookList(hooks_attribute(sop.hooks)), *SOPTarget(sop).readers(message)]


class SOPPolicy(BoundedPolicy):
    """The whole SOP is one todo, whose result is the turn's answer."""

    def __init__(self, turn: Turn, sop: SOPDefinition) -> None:
        super().__init__(turn)
        self._sop = sop

    async def next(self) -> Action:
        news = self.turn.news
        task = news[0] if len(news) == 1 else Message("\n\n".join(message.content for message in news))
        return LazyAnswer(work=partial(self._run, task))

    async def _run(self, task: Message) -> Any:
        host = cast(Role, self.turn.role)
        return await SOPRun(self._sop, cast(Environment, host.rc.env) or Environment(), host).final_value(
            task
        )
