"""The Plan: the typed message that planner, executors and replanner pass round."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, field_serializer

from rolecall.attachments import label_of
from rolecall.graph.references import references
from rolecall.text import short_hash
from rolecall.values import json_text


class PlanStep(BaseModel):
    """One step. With `tool` it needs no model call; `task` and `args` may refer to results as `${id}`."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str
    task: str
    needs: list[str] = []
    tool: str | None = None
    args: dict[str, Any] = {}
    executor: str | None = None
    status: Literal["pending", "done", "failed"] = "pending"
    result: Any = None  # or what went wrong
    attachments: tuple[str, ...] = Field(default=(), repr=False, exclude_if=lambda urls: not urls)

    @field_serializer("attachments", when_used="json")
    def _labels(self, urls: tuple[str, ...]) -> list[str]:
        """The pictures and PDFs from its tool are not spelt out where a plan is shown as text."""
        return list(map(label_of, urls))

    @property
    def inputs(self) -> list[str]:
        """The steps that it needs or refers to."""
        return list(dict.fromkeys([*self.needs, *(path[0] for path in references([self.task, self.args]))]))

    @property
    def work(self) -> tuple[str, str]:
        """What makes two steps the same step, whatever their ids."""
        if self.tool:
            return self.tool, json_text(dict(sorted(self.args.items())))
        return "", " ".join(self.task.casefold().split()).rstrip(".。")

    def __str__(self) -> str:
        return self.as_line("after {}")

    def as_line(self, after: str) -> str:
        """`after` has the words for the steps that it needs."""
        call = f"{self.tool}({json_text(self.args)})" if self.tool else ""
        facts = [
            call if call != self.task else "",
            self.executor,
            self.needs and after.format(", ".join(self.needs)),
        ]
        shown = "; ".join(fact for fact in facts if isinstance(fact, str) and fact)
        return f"{self.id}. {self.task}" + (f" [{shown}]" if shown else "")


class Plan(BaseModel):
    """The steps towards a `task`, those that have run included. `answer` is set once it is over."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    task: str = ""
    steps: list[PlanStep] = []
    replans: int = 0
    answer: str | None = None

    _executors: list[Any] = PrivateAttr(default_factory=list)  # for `SOP.from_plan`

    @property
    def pending(self) -> list[PlanStep]:
        return [step for step in self.steps if step.status == "pending"]

    @property
    def done(self) -> list[PlanStep]:
        return [step for step in self.steps if step.status == "done"]

    @property
    def failed(self) -> list[PlanStep]:
        return [step for step in self.steps if step.status == "failed"]

    def __str__(self) -> str:
        return "\n".join(
            str(step) if step.status == "pending" else f"{step}\n   {step.status}: {json_text(step.result)}"
            for step in self.steps
        )


def tag_of(plan: Plan) -> str:
    """Tells this plan's events from another's, when a team has several under way."""
    return short_hash(plan.task, 4)


def executors_of(plan: Plan) -> list[Any]:
    """The roles that were to carry a plan out. A stored plan has none."""
    return plan._executors
