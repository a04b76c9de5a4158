"""Stretches of work whose order is recorded: turns, steps, concurrent jobs and timeouts.

On resume they start and end in the order in which they first did. The code that uses them need not know.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import anyio

from rolecall.runtime.scope import Scope, current_scope
from rolecall.runtime.tasks import TaskGroup

T = TypeVar("T")


class TurnSpan:
    """One turn of the role in `scope`. Its methods are called in the order in which they stand here."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._run = scope, scope.run

    async def wait_to_start(self) -> None:
        self._recorded = await self._scope.wait_for_order("turn_started", self._scope.key)

    def admit(self) -> int:
        """The seq of the turn's first event. It reads only the messages that came before that."""
        if self._recorded:
            return self._recorded.seq
        self._run.status.check()
        return len(self._run.log.events)

    def start(self, news: list[str]) -> None:
        scope = self._scope
        self._run.activity.open_turns[scope.role] += 1
        scope.mark("turn_started", scope.key, round=scope.round, news=news)
        self._began = time.monotonic()

    async def wait_to_publish(self) -> None:
        if replay := self._scope.replay:
            await replay.wait_for_turn_end(self._scope.key, self._scope.peek_key("message"))

    def close(self) -> None:
        """The role's code has ended, well or badly. A suspended turn stays open."""
        self._run.activity.close_turn(self._scope.role)

    def finish(self, reply: str | None) -> None:
        scope, checkpointer = self._scope, self._run.checkpointer
        data: dict[str, Any] = {"reply": reply, "seconds": time.monotonic() - self._began, **scope.stage_data}
        is_new = not (scope.replay and scope.replay.has("turn_finished", scope.key))
        if is_new and scope.in_call and checkpointer and scope.actor:
            data |= checkpointer.after_turn_in_call(scope.key, scope.actor.parts()[0])
        scope.mark("turn_finished", scope.key, **data)

    async def store(self) -> None:
        """Make the turn durable, with a checkpoint if the run could go on from here."""
        scope, run = self._scope, self._run
        if run.log.recorder:
            is_outermost = not scope.stage and "/" not in scope.key
            if run.checkpointer and is_outermost and not run.activity.open_turns and run.is_live:
                run.checkpointer.checkpoint()
            await run.flush()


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
    with scope.run.activity.waiting(scope.role):
        async with TaskGroup() as tasks:
            for index in range(len(jobs)):
                tasks.start(one, index, scope.branch())
        if scope.run.checkpointer:  # other work may come between the last result and the code that follows
            key = scope.next_key("rejoined")
            await scope.wait_for_order("rejoined", key)
            scope.mark("rejoined", key)
    return results


class TimedOut(Exception):
    """`within` ran out of time."""


async def within(seconds: float | None, job: Callable[[], Awaitable[T]]) -> T:
    """Run a job with a time limit, raising `TimedOut`. On resume the recorded outcome holds, at once."""
    scope = current_scope()
    if seconds is None and not scope.run.checkpointer:
        return await job()
    key, replay = scope.next_key("timer"), scope.replay
    recorded = replay and replay.peek("timed_out", key)
    limit: float | None = recorded.seconds if recorded else seconds
    if limit is None:
        return await job()
    work, timer = anyio.CancelScope(), anyio.CancelScope()

    async def time_it() -> None:
        with timer:
            if not recorded:
                if replay:
                    await replay.wait_until_drained()
                await anyio.sleep(limit)
            await scope.wait_for_order("timed_out", key)
            scope.run.log.write_held(scope.key)
            scope.mark("timed_out", key, seconds=limit)
            work.cancel()

    async with TaskGroup() as tasks:
        tasks.start(time_it)
        try:
            with work:
                return await job()
        finally:
            timer.cancel()
    raise TimedOut(f"timed out after {limit:g} s")
