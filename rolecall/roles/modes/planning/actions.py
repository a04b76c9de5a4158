"""What the three Actions of plan-and-execute share."""

from __future__ import annotations

from typing import Any

from pydantic import SkipValidation

from rolecall.actions.toolset import Toolset
from rolecall.llm.chat import Chat
from rolecall.messages import Message, attached
from rolecall.roles.fields import toolset_of
from rolecall.roles.memory import Memory, conversation_of
from rolecall.roles.modes.planning.first_prompts import FIRST_PROMPTS
from rolecall.roles.modes.planning.plan import Plan, PlanStep
from rolecall.roles.modes.planning.prompts import PROMPTS, Prompts
from rolecall.roles.modes.planning.settings import PlanSettings
from rolecall.roles.modes.policy import InternalAction
from rolecall.roles.modes.turn import Turn
from rolecall.text import clip
from rolecall.values import json_text

_SHOWN = 8000  # characters of one result in a prompt


class PlanAction(InternalAction):
    """Takes `plan`, and returns a message that carries the plan as it now stands."""

    plan: Plan
    executors: list[Any]
    settings: SkipValidation[PlanSettings]
    turn: Turn
    is_first_release: bool = False  # the run asks and reads as version 0.1 did, with which it began
    finished: list[PlanStep] = []  # the steps that it has done, also if it was stopped
    unfinished: list[PlanStep] = []  # those that were stopped, each with the calls that it had made

    @property
    def _prompts(self) -> Prompts:
        return (FIRST_PROMPTS if self.is_first_release else PROMPTS)[self.settings.language]

    async def _toolsets(self) -> dict[str, Toolset]:
        return {role.name: await toolset_of(role, with_actions=False) for role in self.executors}

    def _message(self, **changes: Any) -> Message:
        plan = self.plan.model_copy(update=changes)
        plan._executors = self.executors
        return Message(str(plan) if plan.answer is None else plan.answer, instruct_content=plan)

    def _earlier(self) -> list[Message]:
        """The conversation before this task. Of an earlier plan, only its task is kept."""
        rc, tasks = self.turn.role.rc, {self.plan.task}
        news, earlier = {message.id for message in rc.news}, []
        for message in rc.memory:
            plan = message.instruct_content
            if not isinstance(plan, Plan):
                earlier += [] if message.id in news or message.cause_by == "ExecuteStep" else [message]
            elif plan.task not in tasks:
                tasks.add(plan.task)
                earlier.append(Message(plan.task))
        return earlier

    def _chat(self, text: str) -> Chat:
        prompt = Message(text, **attached(url for step in self.plan.done for url in step.attachments))
        return conversation_of(Memory([*self._earlier(), prompt]), self.turn.role.name)

    def results_so_far(self) -> str:
        done = self._listed(self._prompts.results, [*self.plan.done, *self.finished])
        begun = self._listed(self._prompts.unfinished, sorted(self.unfinished, key=lambda step: step.id))
        return "\n\n".join(filter(None, (done, begun)))

    def _listed(self, title: str, steps: list[PlanStep]) -> str:
        after = self._prompts.after
        lines = (f"{step.as_line(after)}\n{clip(json_text(step.result), _SHOWN)}" for step in steps)
        return "\n".join([title, *lines]) if steps else ""
