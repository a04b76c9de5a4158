"""The messages that have reached a role and that it has not read yet."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import NamedTuple

from rolecall.messages import Message
from rolecall.roles.memory import Memory
from rolecall.runtime.state import Records

_SEQ = attrgetter("seq")


class Delivery(NamedTuple):
    """A message in an inbox. `seq` is its event's, and `joined` the earlier messages of a `watch_all`."""

    seq: int
    message: Message
    round: int
    wakes: bool
    joined: tuple[Message, ...] = ()


class Inbox:
    def __init__(self) -> None:
        self.items: list[Delivery] = []
        self.joining: list[Delivery] = []  # arrived for a `watch_all` that is not complete

    def waking_round(self) -> int | None:
        """The lowest round among the messages that wait to wake the role."""
        rounds = [item.round for item in self.items if item.wakes]
        return min(rounds) if rounds else None

    def take(self, memory: Memory, before: float = math.inf, *, waking: bool = True) -> list[Delivery]:
        """Move messages into memory, and return those that woke the role.

        Only those whose event came `before` a seq are taken, since a resumed run may deliver one sooner
        than it first did. Without `waking`, the messages that wake stay for a later turn.
        """
        due = sorted([item for item in self.items if item.seq < before], key=_SEQ)
        self.items = [item for item in self.items if item.seq >= before or (item.wakes and not waking)]
        for item in due:
            memory.add(item.message)
        return [item for item in due if item.wakes] if waking else []

    def remove(self, ids: list[str]) -> list[Message]:
        found = [item.message for item in self.items if item.message.id in ids]
        if found:
            self.items = [item for item in self.items if item.message.id not in ids]
        return found

    def take_quiet(self, memory: Memory) -> None:
        """Move into memory what came before the first message that wakes."""
        quiet = next((index for index, item in enumerate(self.items) if item.wakes), len(self.items))
        memory.add_batch(item.message for item in self.items[:quiet])
        del self.items[:quiet]

    def carry_over(self) -> None:
        """Keep what an earlier run left, whose seqs and rounds mean nothing in the next."""
        if self.items or self.joining:
            self.items = [item._replace(seq=-1, round=0) for item in self.items]
            self.joining = [item._replace(seq=-1, round=0) for item in self.joining]

    def quieten(self) -> None:
        """What is here is to be remembered, and to wake the role no more."""
        self.items = [item._replace(wakes=False) for item in self.items]

    def replace(self, old: Message, new: Message | None) -> None:
        def swapped(message: Message) -> list[Message]:
            return [message] if message.id != old.id else [new] if new else []

        for items in (self.items, self.joining):
            items[:] = [
                item._replace(message=message, joined=tuple(m for each in item.joined for m in swapped(each)))
                for item in items
                for message in swapped(item.message)
            ]

    def records(self) -> Records:
        return {
            name: [[*item[:4], list(item.joined)] for item in items]
            for name, items in (("inbox", self.items), ("joining", self.joining))
        }

    def restore(self, records: Records) -> None:
        self.items, self.joining = (
            [Delivery._make([*row[:4], tuple(row[4])]) for row in records.get(name, ())]
            for name in ("inbox", "joining")
        )
