"""The results of one reply's tool calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from pydantic import Field

from rolecall.actions.calls import ToolResult
from rolecall.actions.toolset import Toolset
from rolecall.model_types import ToolCall
from rolecall.roles.modes.policy import InternalAction
from rolecall.values import Shown, raw_json_text


class CallTools(InternalAction):
    """The tool calls of one reply. Its result is theirs, one after the other."""

    name: str = "CallTools"
    calls: Any
    toolset: Toolset
    outcomes: list[ToolResult] | None = None
    finished: dict[int, ToolResult] = Field(default_factory=dict)

    async def run(self, *args: Any, **kwargs: Any) -> str:
        self.outcomes = await self.toolset.call(self.calls, self.finished)
        return "\n".join(result.text for result in self.outcomes)


def split_like(edited: str, originals: list[str]) -> list[str]:
    """Cut an edited version of texts that were joined by newlines, at the places where they met."""
    old, new = "\n".join(originals).split("\n"), edited.split("\n")
    ends = list(accumulate(text.count("\n") + 1 for text in originals))[:-1]
    if len(old) != len(new):
        ends = _moved(ends, old, new)
    return ["\n".join(new[start:end]) for start, end in pairwise([0, *ends, len(new)])]


def _moved(ends: list[int], old: list[str], new: list[str]) -> list[int]:
    """Where line numbers of the old text lie in the new one."""
    from difflib import SequenceMatcher

    blocks = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [
        next(
            min(new_start + end - start, new_stop)
            for _, start, stop, new_start, new_stop in blocks
            if end < stop
        )
        for end in ends
    ]


class Repeats:
    """Counts how often a call has given the same result since anything new was learned."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str, Shown]] = set()
        self._counts: Counter[tuple[str, str, Shown]] = Counter()

    def count(self, calls: Sequence[ToolCall], results: list[Shown]) -> int:
        pairs = {
            (call.name, raw_json_text(dict(sorted(call.args.items()))), result)
            for call, result in zip(calls, results, strict=True)
        }
        if not pairs <= self._seen:
            self._seen |= pairs
            self._counts.clear()
        self._counts.update(pairs)
        return max(self._counts[pair] for pair in pairs)
