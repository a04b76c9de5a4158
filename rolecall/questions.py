"""What a run can wait for: a question to a person with its three answers, a signal, or a time."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from rolecall.clock import clock, time_text
from rolecall.errors import ConfigError

QuestionKind = Literal["tool", "step", "plan", "human", "interrupted"]
_YES = frozenset({"y", "yes", "ok", "approve", "approved", "是", "好", "同意", "批准"})


@dataclass(frozen=True, slots=True)
class Question:
    """Something that only a person can settle.

    `kind` is `tool` (may this call run?), `step` (an SOP's `approve`), `plan` (may this plan run?),
    `human` (a human role's turn) or `interrupted` (a crash left this tool call without a result).
    `due` is the time, in seconds since the epoch, after which an answer comes too late.
    """

    id: str
    kind: QuestionKind
    role: str
    text: str
    tool: str | None = None
    args: dict[str, Any] | None = None
    due: float | None = None


@dataclass(frozen=True, slots=True)
class Wait:
    """A run waits for the `signal` of this name, or else sleeps, until `due` in seconds since the epoch."""

    role: str
    signal: str | None
    due: float | None

    def __str__(self) -> str:
        until = "" if self.due is None else f" until {time_text(self.due)}"
        return f'waits for the signal "{self.signal}"{until}' if self.signal else f"sleeps{until}"


@dataclass(frozen=True, slots=True)
class Approve:
    """The answer "yes" to a `Question`: the tool call, step or plan goes ahead. An interrupted call runs again.

    `args` changes some of the call's arguments, and the others stay. With `replace`, the tool gets `args` and
    no others, so an argument can be left out.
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
    """The answer "no" to a `Question`: the tool call, step or plan does not go ahead.

    For a tool call or a plan, the model is shown the `reason`. A call that a crash interrupted is not run
    again, and counts as failed.
    """

    reason: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """An answer to a `Question` in a person's own words.

    For a human role, `text` is its message. For a tool call, the tool does not run, and `text` is taken as its
    result. For a step or a plan, "yes" approves, and other text refuses.
    """

    text: str


Answer = Approve | Refuse | Reply


def approves(answer: Answer) -> bool:
    """A reply to a request for approval is a refusal with a reason, unless it plainly says yes."""
    return isinstance(answer, Approve) or (
        isinstance(answer, Reply) and answer.text.strip().casefold() in _YES
    )


def question_to_json(question: Question) -> dict[str, Any]:
    """Most questions have no deadline, and leave it out."""
    return {name: value for name, value in asdict(question).items() if name != "due" or value is not None}


class TooLate(ConfigError):
    """An answer came after its question's `due` time. Resume the run without that answer."""


def refuse_if_late(question: Question) -> None:
    if question.due is not None and question.due <= clock.now():
        raise TooLate(
            f'The answer to question "{question.id}" comes too late: its time ran out at '
            f"{time_text(question.due)}. Resume the run without it."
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
