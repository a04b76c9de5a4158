"""Replies that read well and are still wrong: the prompt's own words, and a plan given as the answer."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rolecall.llm.replies import json_values
from rolecall.roles.modes.planning.faults import BadPlan, Fault
from rolecall.roles.modes.planning.plan import Plan, PlanStep
from rolecall.roles.modes.planning.prompts import NOT_TO_COPY
from rolecall.roles.modes.planning.reading import Finish, field_of, listed_items
from rolecall.values import json_text

# A plan that is cut off or is no valid JSON is still a plan, so its keys are looked for in the text.
_PLAN_KEY = re.compile(
    r"""[{,]\s*["'](?:(?:task|needs|depends_on|tool|任务|依赖|工具)["']\s*[:：]"""
    r"""|(?:steps|plan|步骤|计划)["']\s*[:：]\s*\[)""",
    re.I,
)
_OPENING = 300  # characters. JSON further into an answer is something that it quotes.
_OTHER_CODE = re.compile(r"```(?!json|text)\w+\n.*?```", re.I | re.S)
_JSON = re.compile(r"(?<![.a-z])json", re.I)  # the word, and not the end of a file's name


def _bare(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


@dataclass(frozen=True)
class Mistakes:
    """Finds them in replies about one plan. `asked` is all that the user and the role's author have said."""

    plan: Plan
    tools: Collection[str]
    asked: str
    is_typed: bool  # the role's answer must be of a type, and so is JSON

    def check(self, proposal: list[PlanStep] | Finish) -> None:
        """Raises `BadPlan`."""
        if isinstance(proposal, Finish) and self.is_a_plan(proposal.answer):
            raise BadPlan(Fault.plan_as_answer)
        texts = [proposal.answer] if isinstance(proposal, Finish) else [step.task for step in proposal]
        if any(map(self._is_copied, texts)):
            raise BadPlan(Fault.copied)

    def is_a_plan(self, answer: str) -> bool:
        """Steps for this run are never an answer. Others may be, if they are data or JSON was asked for."""
        items = list(_items_in(answer))
        objects = [item for item in items if isinstance(item, dict)]
        if any(map(self._is_a_step_of_ours, objects)):
            return True
        if self.is_typed or _JSON.search(self.asked) or self._is_data(answer):
            return False
        if objects and all(self._is_in_results(field_of(item, "task", str) or "") for item in objects):
            return False
        if _PLAN_KEY.search(_OTHER_CODE.sub("", answer)[:_OPENING]):
            return True
        lines = [item for item in items if isinstance(item, str)] or listed_items(answer)
        return bool(lines) and all(self._is_our_task(line) or self._is_copied(line) for line in lines)

    def _is_a_step_of_ours(self, item: dict[str, Any]) -> bool:
        task = field_of(item, "task", str) or ""
        calls_a_tool = field_of(item, "tool", str) in self.tools and field_of(item, "args") is not None
        is_planned = field_of(item, "needs") is not None and self._is_our_task(task)
        return bool(task) and (calls_a_tool or is_planned or self._is_copied(task))

    def _is_our_task(self, text: str) -> bool:
        return any(_bare(step.task) == _bare(text) for step in self.plan.steps) and not self._is_data(text)

    def _is_copied(self, text: str) -> bool:
        return _bare(text) in map(_bare, NOT_TO_COPY) and not self._is_data(text)

    def _is_data(self, text: str) -> bool:
        """Whether the words are the user's or a tool's. The whole task, said again, is a step and no datum."""
        words = _bare(text)
        return words != _bare(self.plan.task) and (words in _bare(self.asked) or self._is_in_results(text))

    def _is_in_results(self, text: str) -> bool:
        words = _bare(text)
        return bool(words) and any(words in _bare(json_text(step.result)) for step in self.plan.done)


def _items_in(answer: str) -> Iterator[Any]:
    """The objects and the lists' items that are in a text as JSON."""
    with suppress(ValueError):
        for value in json_values(answer):
            inner = field_of(value, "steps", list) if isinstance(value, dict) else value
            yield from inner or [value]
