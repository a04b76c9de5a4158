"""What a simulated conversation comes to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from rolecall.messages import Message
from rolecall.observe.usage import Usage, usage_of
from rolecall.runtime.result import RunResult, all_events
from rolecall.text import printable

Stop = Literal["satisfied", "gave_up", "max_turns", "paused", "cut_short"]


@dataclass(frozen=True)
class Conversation:
    """What `simulate` returns: a simulated user's conversation with the target.

    `stop` is "satisfied", "gave_up", "max_turns", "paused" or "cut_short", and `reason` explains it. `messages`
    has two for each of the `turns`: the user's, and the answer, which is empty if none came. `usage` is the
    target's, and `user_usage` the simulated user's.
    """

    stop: Stop
    reason: str
    messages: list[Message]
    turns: list[RunResult] = field(repr=False)
    usage: Usage = field(repr=False)
    user_usage: Usage = field(repr=False)

    @property
    def satisfied(self) -> bool:
        return self.stop == "satisfied"

    def __str__(self) -> str:
        ending = f"stop: {self.stop}" + (f" ({printable(self.reason)})" if self.reason else "")
        return "\n".join([*message_lines(self.messages, self.turns), ending])


def message_lines(messages: Sequence[Message], turns: Sequence[RunResult]) -> list[str]:
    """An answer's further lines are indented, so that none can be taken for another speaker's."""
    lines = []
    for index, message in enumerate(messages):
        text = printable(message.content).replace("\n", "\n    ") or "(no answer)"
        if message.role == "assistant" and not (turn := turns[index // 2]).ok:
            text += f" [{turn.stop.value}]"
        lines.append(f"{message.role}: {text}")
    return lines


def total_usage(runs: Sequence[RunResult]) -> Usage:
    """The time between the runs is not counted."""
    usage = usage_of([event for result in runs for event in all_events(result)])
    return replace(usage, seconds=sum(result.usage.seconds for result in runs))
