"""Questions to a person, and their three answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from rolecall.errors import ConfigError

QuestionKind = Literal["tool", "step", "plan", "human", "interrupted"]
_YES = frozenset({"y", "yes", "ok", "approve", "approved", "是", "好", "同意", "批准"})


@dataclass(frozen=True, slots=True)
class Question:
    """Something that only a person can settle.

    `kind` is `tool` (may this call run?), `step` (an SOP's `approve`), `plan` (may this plan run?),
    `human` (a human role's turn) or `interrupted` (a crash left this tool call without a result).
    """

    id: str
    kind: QuestionKind
    role: str
    text: str
    tool: str | None = None
    args: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Approve:
    """Go ahead, with the arguments in `args` changed. For an interrupted tool: run it again.

    With `replace`, the tool gets `args` and no others, so an argument can be left out.
    """

    args: dict[str, Any] | None = None
    replace: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.replace and not isinstance(self.args, dict):
            raise ConfigError("Approve(replace=True) needs args=, a dict of all the call's arguments.")

    def applied_to(self, asked: dict[str, Any]) -> dict[str, Any]:
        """The arguments to run with, given those that the question was about."""
        return ({} if self.replace else asked) | (self.args or {})


@dataclass(frozen=True, slots=True)
class Refuse:
    """Do not. The model sees the reason. For an interrupted tool: it failed."""

    reason: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """A person's own words. For a tool call: take this as its result."""

    text: str


Answer = Approve | Refuse | Reply


def approves(answer: Answer) -> bool:
    """A reply to a request for approval is a refusal with a reason, unless it plainly says yes."""
    return isinstance(answer, Approve) or (
        isinstance(answer, Reply) and answer.text.strip().casefold() in _YES
    )


def answer_to_json(answer: Answer) -> dict[str, Any]:
    match answer:
        case Approve(args):
            return {"answer": "approve", "args": args} | ({"replace": True} if answer.replace else {})
        case Refuse(reason):
            return {"answer": "refuse", "text": reason}
        case Reply(text):
            return {"answer": "reply", "text": text}


def answer_from_json(data: dict[str, Any]) -> Answer:
    if data["answer"] == "approve":
        return Approve(data.get("args"), replace=data.get("replace", False))
    return Refuse(data["text"]) if data["answer"] == "refuse" else Reply(data["text"])
