"""The recorded order of events, and the code that waits for its place in it."""

from __future__ import annotations

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

import anyio
import anyio.lowlevel

from rolecall.journal.events import Event
from rolecall.runtime.lines import Lines, parked
from rolecall.runtime.replay.sorting import OPTIONAL, position_of
from rolecall.runtime.resources import Resources
from rolecall.runtime.tasks import Suspended

PATIENCE = 5.0  # seconds before a wait counts as long. Time alone is never a reason to give up.
_FIRST_POLL, _LONGEST_POLL = 0.001, 0.2  # seconds
_LONGEST_HOLD = 1.0  # seconds
_QUIET_POLLS = 3  # a line that has been woken needs a turn of the loop to say so


class Order:
    """A queue of events. Code waits until its event is at the head, and then takes it.

    `on_stuck` is called when no code is left that could reach the head.
    """

    def __init__(
        self, events: list[Event], lines: Lines, resources: Resources, on_stuck: Callable[[], None]
    ) -> None:
        self.events, self._lines, self._resources, self._on_stuck = events, lines, resources, on_stuck
        self.index = {(event.kind, event.key): index for index, event in enumerate(events)}
        self.done = [False] * len(events)
        self.head = 0
        self.strangers = 0  # waiting tasks of the user's own that the record does not expect
        self._waiters: dict[int, anyio.Event] = {}
        self._is_watched = False

    @property
    def drained(self) -> bool:
        return self.head == len(self.events)

    @property
    def has_waiters(self) -> bool:
        return bool(self._waiters)

    def first_from(self, position: float) -> int:
        """The index of the first event that happened at or after a position."""
        return bisect_left(self.events, position, key=position_of)

    def take(self, index: int) -> None:
        """Count an event as played, whether or not it is at the head."""
        self.done[index] = True
        while not self.drained and self.done[self.head]:
            self.head += 1
            if waiter := self._waiters.pop(self.head, None):
                waiter.set()

    def give_up(self) -> None:
        """Let everything go on, in any order."""
        self.head = len(self.events)
        self._wake_all()

    def _wake_all(self) -> None:
        for waiter in self._waiters.values():
            waiter.set()

    async def wait_for(self, index: int, *, outlast_timers: bool = False) -> None:
        if self.head < index and self.events[self.head].kind == "changed":
            # This task may take that event as it goes to sleep, and on trio a task must not wake itself.
            await anyio.lowlevel.cancel_shielded_checkpoint()
        if self.head >= index:
            return
        if not self._resources.takes_helpers:
            raise Suspended
        if not self._is_watched:
            self._is_watched = True
            self._resources.start_helper(self._watch)
        with parked():
            try:
                await self._waiters.setdefault(index, anyio.Event()).wait()
                await anyio.lowlevel.checkpoint_if_cancelled()  # by the recorded timeout that came before
            except anyio.get_cancelled_exc_class():
                if not (outlast_timers and await self._comes_in_the_end(index)):
                    raise
        if self.head < index:  # the run has ended, and this is work that it left in the background
            raise Suspended

    async def hold_until(self, index: int) -> None:
        """Wait for as long as the head is on its way. Code that is held here may have a lock that others need."""
        lines, still_since, quiet_polls = self._lines, anyio.current_time(), 0
        with anyio.CancelScope(shield=True):
            while self.head < index and quiet_polls < _QUIET_POLLS and not lines.in_callers_task:
                head, moves = self.head, lines.moves
                # The user's timeout around its own wait may fire here, though that wait ended in time.
                with suppress(asyncio.CancelledError):
                    await anyio.sleep(_FIRST_POLL)
                still_since = still_since if head == self.head else anyio.current_time()
                is_long = anyio.current_time() - still_since > _LONGEST_HOLD
                quiet_polls = (
                    quiet_polls + 1 if is_long or (moves == lines.moves and lines.others_are_parked) else 0
                )

    async def _comes_in_the_end(self, index: int) -> bool:
        """A result that came in time is not late because another role's code is slower on resume.

        So a user's own timeout is held off for as long as other lines work. If the run itself is being
        cancelled, they soon stop.
        """
        if self._lines.in_callers_task:  # where a cancellation may be the caller's
            return False
        moves, quiet_polls = self._lines.moves, 0
        with anyio.CancelScope(shield=True):
            while self.head < index and quiet_polls < _QUIET_POLLS:
                await anyio.sleep(_FIRST_POLL * 10)
                is_quiet = moves == self._lines.moves and not self._lines.any_is_at_work
                moves, quiet_polls = self._lines.moves, quiet_polls + 1 if is_quiet else 0
        return self.head >= index

    async def _watch(self) -> None:
        try:
            with suppress(Suspended):  # it has diverged
                while not self.drained:
                    if await self._is_stuck():
                        self._on_stuck()
        finally:  # code that is shielded from cancellation must wake too
            self._wake_all()

    async def _is_stuck(self) -> bool:
        """Wait until something moves, or until it is clear that nothing will."""
        lines, began = self._lines, anyio.current_time()
        state, polls, has_logged = (self.head, lines.moves), 0, False
        while True:
            await anyio.sleep(min(_FIRST_POLL * 2 ** min(polls, 10), _LONGEST_POLL))
            if self.drained or state != (self.head, lines.moves):
                return False
            polls += 1
            if polls >= _QUIET_POLLS and lines.all_are_parked:
                return True
            if anyio.current_time() - began < PATIENCE:
                continue
            head = self.events[self.head]
            # What a user's own tasks wait for cannot be seen, so this needs a sign that the code has changed.
            may_be_missed = "~" in head.key or head.kind in OPTIONAL
            if not lines.any_is_at_work and (
                self.strangers or (may_be_missed and not lines.has_unknown_tasks())
            ):
                return True
            if not has_logged:
                has_logged = True
                text = "The resumed run is waiting for the code of %s to reach event %d (%s)."
                logging.getLogger("rolecall").warning(text, head.role or "the run", head.seq, head.kind)
