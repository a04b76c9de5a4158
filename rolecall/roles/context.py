"""`rc`: what a role has received, remembers and is about to do."""

from __future__ import annotations

import math
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio

from rolecall.actions.action import Action
from rolecall.limits import StopReason
from rolecall.messages import Message
from rolecall.roles.memory import Memory
from rolecall.runtime.context import RunContext

if TYPE_CHECKING:
    from rolecall.roles.modes.base import Thinker

_SEQ = attrgetter("seq")


class Delivery(NamedTuple):
    """A message in an inbox. `seq` is its event's, and `joined` the earlier messages of a `watch_all`."""

    seq: int
    message: Message
    round: int
    wakes: bool
    joined: tuple[Message, ...] = ()


class RoleContext:
    """A role's working state."""

    def __init__(self, max_react_loop: int = 1) -> None:
        self.todo: Action | Any = None  # None outside a turn; Any spares every `_act` a check for that
        self.news: list[Message] = []
        self.env: Any = None  # Any, so that the fields of a user's own Environment type-check
        self.max_react_loop = max_react_loop
        self._memory = Memory()
        self._inbox: list[Delivery] = []
        self._joining: list[Delivery] = []  # arrived for a `watch_all` that is not complete
        self._arrived: list[Message] = []  # taken from the inbox for this turn, and not yet observed
        self._run: Any = None
        self._lock: anyio.Lock | None = None
        self._in_turn = False
        self._stuck = False  # its turn is suspended, so it can take no other in this process
        self._thinker: Thinker | None = None
        self._output: Any = None  # the type of this turn's answer
        self._cut: StopReason | None = None
        self._published: dict[str, Message] = {}  # in this turn, by id
        self._recalled = False  # in this turn
        self._unused: dict[str, Any] | None = None  # the role's own state before its first run
        self._tools: tuple[list[Any], list[Any]] = ([], [])  # as given, and flattened
        self._toolset: Any = None

    @property
    def memory(self) -> Memory:
        # What a role only listens to is remembered even if it never wakes.
        if self._inbox and not self._in_turn and (self._run is None or self._run.caught_up):
            quiet = next((index for index, item in enumerate(self._inbox) if item.wakes), len(self._inbox))
            self._memory.add_batch(item.message for item in self._inbox[:quiet])
            del self._inbox[:quiet]
        return self._memory

    @memory.setter
    def memory(self, memory: Memory) -> None:
        self._memory = memory

    @property
    def history(self) -> list[Message]:
        return self.memory.get()

    @property
    def run(self) -> RunContext:
        """The run in progress."""
        return RunContext()

    def _waking_round(self) -> int | None:
        """The lowest round among the messages that wait to wake the role."""
        rounds = [item.round for item in self._inbox if item.wakes]
        return min(rounds) if rounds else None

    def _take(self, before: float = math.inf, *, leave_waking: bool = False) -> int:
        """Move the inbox into memory, and return the highest round of what woke the role.

        A resumed run may deliver sooner than it first did, hence `before`, an event's seq.
        """
        due = sorted([item for item in self._inbox if item.seq < before], key=_SEQ)
        self._inbox = [item for item in self._inbox if item.seq >= before or (leave_waking and item.wakes)]
        highest = 0
        for item in due:
            self._memory.add(item.message)
            if item.wakes and not leave_waking:
                self._arrived += (*item.joined, item.message)
                highest = max(highest, item.round)
        return highest

    def _books(self) -> dict[str, list[Any]]:
        def rows(items: list[Delivery]) -> list[Any]:
            return [[item.seq, item.message, item.round, item.wakes, list(item.joined)] for item in items]

        return self.memory._books() | {"inbox": rows(self._inbox), "joining": rows(self._joining)}

    def _restore_books(self, books: dict[str, list[Any]]) -> None:
        self._memory._restore_books(books)
        self._inbox, self._joining = (
            [Delivery._make([*row[:4], tuple(row[4])]) for row in books.get(name, ())]
            for name in ("inbox", "joining")
        )
