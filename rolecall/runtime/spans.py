"""Stretches of work whose order is recorded: turns, steps, and concurrent jobs.

On resume they start and end in the order in which they first did. The code that uses them need not know.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, TypeVar

import anyio

from rolecall.errors import describe
from rolecall.journal.codec import Codec
from rolecall.journal.events import RESULT_KINDS, is_under
from rolecall.runtime.lines import parked
from rolecall.runtime.replay.parts import outlives
from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.tasks import Suspended, TaskGroup

T = TypeVar("T")


class TurnSpan:
    """One turn of the role in `scope`. Its methods are called in the order in which they stand here."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._run = scope, scope.run
        self._colleague = ""  # the role's label, if a tool is asking it
        self._is_outermost = not scope.stage and "/" not in scope.key

    async def wait_to_start(self) -> None:
        self._recorded = await self._scope.wait_for_order("turn_started", self._scope.key)

    def admit(self, *, is_asked: bool) -> int:
        """The seq of the turn's first event. It reads only the messages that came before that."""
        scope, checkpointer = self._scope, self._run.checkpointer
        if not self._recorded:
            self._run.status.check()
        if is_asked and scope.call and scope.actor and checkpointer:
            member = checkpointer.adopt(scope.actor.part, scope.key)
            # A colleague, who must remember this turn when the call is skipped.
            if outlives(member, scope.call):
                self._colleague = member.label
                scope.start_recording_changes()
                checkpointer.changes.use_records(member, scope.key)
        return self._recorded.seq if self._recorded else len(self._run.log.events)

    def start(self, news: list[str]) -> None:
        scope = self._scope
        self._run.activity.open_turns[scope.role] += 1
        parts = {"parts": [self._colleague]} if self._colleague else {}
        scope.mark("turn_started", scope.key, round=scope.round, news=news, **parts)
        self._began = time.monotonic()

    def note_error(self, error: BaseException) -> None:
        scope = self._scope
        may_stand = scope.in_step and self._run.is_stored
        stored = {"exception": Codec.encode_error(error, scope.secrets)} if may_stand else {}
        scope.note("error", text=describe(error), **stored)

    def repeat_standing_error(self) -> None:
        """The role's code has returned. On a resume, it may have raised here the first time."""
        if self._scope.replay:
            self._scope.replay.repeat_standing_error(self._scope.peek_key("message"))

    async def wait_to_publish(self) -> None:
        scope = self._scope
        if scope.key in self._run.activity.suspended_places:
            raise Suspended
        if scope.replay:
            await scope.replay.wait_for_turn_end(scope.key, scope.peek_key("message"))

    def suspend(self, on_end: Callable[[], None]) -> None:
        """The turn stays open, unless the work around it runs out of time."""

        def end() -> None:
            self._run.activity.close_turn(self._scope.role)
            on_end()

        self._scope.stop_recording_changes()
        self._run.activity.suspended_turns[self._scope.key] = end

    def close(self, *, has_finished: bool) -> None:
        """The role's code has ended, well or badly."""
        self._scope.stop_recording_changes()
        # One that the end of the run cuts short stays open. A checkpoint after it would keep a resume from taking it.
        if has_finished or not self._is_outermost:
            self._run.activity.close_turn(self._scope.role)
        else:
            self._run.status.is_ending = True

    def finish(self, reply: str | None) -> None:
        scope = self._scope
        data: dict[str, Any] = {"reply": reply, "seconds": time.monotonic() - self._began, **scope.stage_data}
        if self._run.questions.pending:
            self._run.give_up(scope.key)
        scope.mark("turn_finished", scope.key, **data, **({"kept": True} if self._colleague else {}))

    def store(self) -> None:
        """Make the turn durable, with a checkpoint if the run could go on from here."""
        run = self._run
        if run.log.recorder:
            is_between_turns = self._is_outermost and not run.activity.open_turns
            if run.checkpointer and is_between_turns and run.is_live and not self._scope.cleanup_facts():
                run.checkpointer.checkpoint()
            run.flush_soon()


class StepSlots:
    """Lets a graph's steps start and finish, at most `size` at a time."""

    def __init__(self, scope: Scope, size: int) -> None:
        self._scope = scope
        self._free = anyio.Semaphore(size, fast_acquire=True)
        self._borrowed = 0

    @property
    def chooses_the_order(self) -> bool:
        """Whether any ready step may be the next to start, so that each must be waiting in `start`."""
        return self._scope.replay is not None

    async def start(self, scope: Scope, **data: Any) -> None:
        """Take a slot, for the caller to `free`."""
        # Order comes first: on resume, a step that had not started must not take the slot of one that had.
        recorded = await scope.wait_for_order("step_started", scope.key)
        await self._take(at_once=recorded is not None)
        try:
            if recorded is None:
                scope.run.status.check()
            scope.mark("step_started", scope.key, **data)
        except BaseException:
            self.free()
            raise

    async def finish(self, scope: Scope, **data: Any) -> None:
        await scope.wait_for_order("step_finished", scope.key)
        scope.mark("step_finished", scope.key, **data)

    async def take_back(self) -> None:
        """For a step that freed its slot while its items ran."""
        with anyio.CancelScope(shield=True):
            await self._take(at_once=not self._scope.run.is_live)

    async def _take(self, *, at_once: bool) -> None:
        # A step that paused gave up its slot, but on resume it keeps it. The steps that were recorded
        # as starting in its place must still start, so they borrow one.
        if at_once and not self._free.value:
            self._borrowed += 1
        else:
            with parked():
                await self._free.acquire()

    def free(self) -> None:
        if self._borrowed:
            self._borrowed -= 1
        else:
            self._free.release()


async def gather(jobs: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run jobs at once, each in its own branch, and return their results in the jobs' order."""
    scope = current_scope()
    results: list[Any] = [None] * len(jobs)

    async def one(index: int, branch: Scope) -> None:
        with branch:
            results[index] = await jobs[index]()

    if len(jobs) == 1:
        await one(0, scope.branch())
        return results
    with scope.run.waiting():
        async with TaskGroup() as tasks:
            for index in range(len(jobs)):
                tasks.start(one, index, scope.branch())
        await rejoin(scope)
    return results


async def rejoin(scope: Scope, series: Literal["rejoined", "ended"] = "rejoined") -> None:
    """Give the code after concurrent work its place in the order, since other work may come in between.

    The series `ended` is for the end of a graph or a stage, which older runs did not record.
    """
    if not scope.run.is_stored or scope.run.status.over:
        return
    key = scope.next_key(series)
    may_be_missing = series == "ended" and "records_ends" not in scope.run.log.events[0].data
    if may_be_missing and _comes_too_late(scope, key):
        return
    await scope.wait_for_order("rejoined", key)
    scope.mark("rejoined", key)


def _comes_too_late(scope: Scope, key: str) -> bool:
    """Whether a resumed run may have gone past this place without the event."""
    replay = scope.replay
    if replay is None or replay.has("rejoined", key):
        return False
    # A drained log may still hold a call that began later and never finished.
    latest = next((event for event in reversed(scope.run.log.events) if event.kind in RESULT_KINDS), None)
    return not replay.drained or (latest is not None and not is_under(latest.key, scope.key))
