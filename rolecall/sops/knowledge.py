"""What a role knows at each step of an SOP: its memory, and its own part in the steps that this one depends on.

What ran beside a step is left out, so that a prompt never depends on which step finished first.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rolecall.graph.shape import reachable
from rolecall.llm.chat import Chat
from rolecall.messages import Message
from rolecall.roles import Memory, Role
from rolecall.roles.memory import (
    adopt_summary,
    conversation_of,
    copy_of,
    is_summarised,
    memory_with_chat,
)


@dataclass
class _Summary:
    """A conversation that had to be shortened, and the messages that it stands for."""

    chat: Chat
    messages: list[Message]


class Knowledge:
    """One role's, in one run of an SOP. `order` has each step's place in the SOP."""

    def __init__(
        self,
        role: Role,
        order: Mapping[str, int],
        needs: Mapping[str, Sequence[str]],
        *,
        keeps_summaries: bool,
    ) -> None:
        self._role, self._order, self._needs, self._keeps_summaries = role, order, needs, keeps_summaries
        self._said: dict[str, list[Message]] = {}  # prompts and replies, by step
        self._summaries: dict[str, _Summary] = {}
        # The prompt and the work of each turn that was stopped, by its step and its text.
        self.stopped: dict[tuple[str, str], tuple[Message, str]] = {}
        self._count = 0  # of the messages in `_said`
        self._before: list[Message] = []  # the role's own memory, when it was last read
        # In a chain each step knows all that was said. This is then the last step, and what the next knows.
        self._chain: tuple[str, Memory] | None = None

    def at(self, step: str) -> Memory:
        """Not to be changed: a step works on a copy."""
        before = self._role.rc.history
        if self._chain and before == self._before and self._leads_to(self._chain[0], step):
            return self._chain[1]
        self._before, self._chain = before, None
        earlier = self._said.keys() & reachable(self._needs, [step]) if self._said else ()
        steps = sorted(earlier, key=self._order.__getitem__)
        own = self._role.rc.memory
        known = copy_of(own) if self._keeps_summaries and is_summarised(own) else Memory(before)
        known.add_batch(message for other in steps for message in self._said[other])
        summaries = [self._summaries[other] for other in steps if other in self._summaries]
        summary = max(summaries, key=lambda summary: len(summary.messages), default=None)
        if summary and all(message in known for message in summary.messages):
            shortened = memory_with_chat(summary.messages, summary.chat.copy())
            shortened.add_batch(known)
            return shortened
        return known

    def _leads_to(self, earlier: str, step: str) -> bool:
        queue, seen = deque([step]), {step}
        while queue and earlier not in seen:
            new = set(self._needs[queue.popleft()]) - seen
            seen |= new
            queue.extend(new)
        return earlier in seen

    def add(self, step: str, said: list[Message]) -> None:
        self._said.setdefault(step, []).extend(said)
        self._count, self._chain = self._count + len(said), None

    def add_turn(self, step: str, said: list[Message], known: Memory, used: Memory) -> None:
        """A step was told what was `known`, and worked on the copy `used`."""
        latest = [self._chain[0]] if self._chain and self._chain[1] is known else self._said
        knew_all = len(known) == len(self._before) + self._count
        is_last = knew_all and all(self._order[other] <= self._order[step] for other in latest)
        self.add(step, said)
        name, chat = self._role.name, conversation_of(used, self._role.name)
        if self._keeps_summaries and chat.was_shortened:
            summary = self._summaries[step] = _Summary(chat.copy(), [*known, *said])
            after = memory_with_chat(summary.messages, summary.chat.copy())
        elif is_last:
            conversation_of(known, name).tokens()  # once, so that each later step counts only what it adds
            after = copy_of(known)
            after.add_batch(said)
            conversation_of(after, name).follow(chat)
        if is_last:
            self._chain = step, after

    def remember(self) -> None:
        """The exchanges join the role's memory, in step order whichever finished first, and then any stopped work."""
        steps = sorted(self._said, key=self._order.__getitem__)
        self._role.rc.memory.add_batch(message for step in steps for message in self._said[step])
        for summary in sorted(self._summaries.values(), key=lambda summary: len(summary.messages)):
            adopt_summary(self._role.rc.memory, summary.messages, summary.chat)  # for the role's next run
        for _, (prompt, work) in sorted(self.stopped.items()):
            self._role.rc.memory.add_batch([prompt, Message(work, role="assistant")])
