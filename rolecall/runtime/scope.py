"""A place in a run: who is acting, under which model and limits, and how its effects are named.

Keys come from the place and never from a run-wide counter, so that the same code names the same effect
the same way whatever else runs beside it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from hashlib import blake2b
from random import Random
from typing import TYPE_CHECKING, Any, Self, TypeVar

import anyio

from rolecall.journal.events import Event
from rolecall.limits import Limits
from rolecall.messages import id_source

if TYPE_CHECKING:
    from rolecall.runtime.budget import Meter
    from rolecall.runtime.replay.log import Tape
    from rolecall.runtime.run import Run

T = TypeVar("T")
_scope: ContextVar[Scope | None] = ContextVar("rolecall_scope", default=None)


class Suspended(BaseException):
    """Unwinds work that cannot go on in this process, for want of an answer or of allowance.

    Not an Exception, so that users' `except Exception` does not take it for a failure.
    """


def short_hash(text: str, size: int = 8) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=size).hexdigest()


class Scope:
    """One sequential line of work. Enter it with `with`; concurrent work takes a `branch` each."""

    role = ""
    actor: Any = None  # the Role whose turn this is
    llm: Any = None
    stage = ""  # the key under which the innermost Role, Team or SOP was started
    limits: Limits
    given: Limits | None = None  # what the caller of `run` set, which overrides any target's own
    meters: tuple[Meter, ...] = ()
    permissions: tuple[Any, ...] = ()
    round = 0  # of the messages published here: their distance from the user's
    within_turns: tuple[str, ...] = ()  # the roles whose turns enclose this place
    in_step = False  # a turn cut short here is a graph's failed step, and not the run's stop
    in_call = False  # inside a tool or an `effect`, whose code a resumed run skips
    unrepeatable = False  # inside one that is not idempotent
    tape: Tape | None = None
    random: Random | None = None
    task: object = None

    def __init__(self, run: Run, key: str = "") -> None:
        self.run, self.key = run, key
        self._counts: dict[str, int] = {}

    @property
    def staged(self) -> dict[str, str]:
        """Event data that tells a joined run's events from those of the run around it."""
        return {"stage": self.stage} if self.stage else {}

    def next_key(self, series: str = "") -> str:
        """Effects count in the unnamed series; the others can come and go without renaming them."""
        count = self._counts[series] = self._counts.get(series, -1) + 1
        return f"{self.key}/{series}{count}" if self.key else f"{series}{count}"

    def peek_key(self, series: str = "") -> str:
        key = self.next_key(series)
        self._counts[series] -= 1
        return key

    def skip(self, series: str, count: int) -> None:
        self._counts[series] = count - 1

    def key_of(self, name: str) -> str:
        name = name.replace("%", "%25").replace("/", "%2F").replace("~", "%7E")
        return f"{self.key}/{name}" if self.key else name

    def branch(self, key: str | None = None) -> Scope:
        child = object.__new__(Scope)
        child.__dict__.update(self.__dict__)
        child.key, child._counts, child.random = self.next_key() if key is None else key, {}, None
        return child

    def __enter__(self) -> Self:
        self.task = self.run.current_task()
        self._tokens = _scope.set(self), id_source.set(self._message_id)
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        _scope.reset(self._tokens[0])
        id_source.reset(self._tokens[1])
        del self._tokens
        if self.tape and kind is None and not self.run.failure:
            self.tape.closed(self.key)

    def _message_id(self) -> str:
        return short_hash(self.run.seed + self.next_key("id"))

    def note(self, kind: str, /, **data: Any) -> None:
        """Write an event that only informs. Code that runs again does not write it twice."""
        key = self.next_key(kind)
        if not (self.tape and self.tape.note(key)):
            self.run.emit(kind, self.role, key, data)

    async def wait_in_line(self, kind: str, key: str) -> Event | None:
        """On resume, wait until the journal reaches this event (or its end), and return it if it has it."""
        return await self.tape.wait_in_line(kind, key) if self.tape else None

    def mark(self, kind: str, key: str, /, **data: Any) -> Event:
        """Write an event whose order matters, or tick off the recorded one. Follows `wait_in_line`."""
        recorded = self.tape.take(kind, key) if self.tape else None
        if not recorded and kind == "turn_finished" and self.in_call and self.run.keeper:
            data |= self.run.keeper.after_turn_in_call(self.key, self.actor)
        return recorded or self.run.emit(kind, self.role, key, data)


def scope_if_any() -> Scope | None:
    scope = _scope.get()
    return scope if scope and not scope.run.over else None


def current_scope(about: Callable[[], str] = str) -> Scope:
    """The current scope, which must exist.

    A task that the user started (`asyncio.gather`, a task group) gets a branch of its own, named for
    what it is `about` to do, since the order in which such tasks start is not repeatable.
    """
    scope = _scope.get()
    assert scope is not None
    if scope.task is not scope.run.current_task():
        scope = scope.branch(scope.next_key(f"~{short_hash(about(), 4)}.")).__enter__()
    return scope


def leaf_error(error: BaseException) -> BaseException:
    """The error inside a task group's wrapping; a real failure comes before a suspension."""
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(Exception) or error).exceptions[0]
    return error


class TaskGroup:
    """A task group that raises the first failure bare, and lets the others finish when one is suspended."""

    def __init__(self) -> None:
        self._group = anyio.create_task_group()
        self._error: BaseException | None = None
        self.suspended = False

    async def __aenter__(self) -> Self:
        await self._group.__aenter__()
        return self

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None and not self._caught(error):
            await self._group.__aexit__(kind, error, traceback)
        else:
            await self._group.__aexit__(None, None, None)
        if self._error:
            raise self._error
        if self.suspended:
            raise Suspended

    def start(self, job: Callable[..., Awaitable[object]], *args: Any) -> None:
        self._group.start_soon(self._guard, job, args)

    async def _guard(self, job: Callable[..., Awaitable[object]], args: tuple[Any, ...]) -> None:
        try:
            await job(*args)
        except BaseException as error:
            if not self._caught(error):
                raise

    def _caught(self, error: BaseException) -> bool:
        error = leaf_error(error)
        if isinstance(error, Suspended):
            self.suspended = True
        elif isinstance(error, anyio.get_cancelled_exc_class()):
            return False
        else:
            self._error = self._error or error
            self._group.cancel_scope.cancel()
        return True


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
    with scope.run.waits(scope.role):
        async with TaskGroup() as crew:
            for index in range(len(jobs)):
                crew.start(one, index, scope.branch())
        if scope.run.keeper:  # other work may come between the last result and the code that follows
            key = scope.next_key("rejoined")
            await scope.wait_in_line("rejoined", key)
            scope.mark("rejoined", key)
    return results


class TimedOut(Exception):
    """`within` ran out of time."""


async def within(seconds: float | None, job: Callable[[], Awaitable[T]]) -> T:
    """Run a job with a time limit, raising `TimedOut`. On resume the recorded outcome holds, at once."""
    scope = current_scope()
    if seconds is None and not scope.run.keeper:
        return await job()
    key, tape = scope.next_key("timer"), scope.tape
    recorded = tape and tape.peek("timed_out", key)
    limit: float | None = recorded.seconds if recorded else seconds
    if limit is None:
        return await job()
    work, timer = anyio.CancelScope(), anyio.CancelScope()

    async def time_it() -> None:
        with timer:
            if not recorded:
                if tape:
                    await tape.wait_until_drained()
                await anyio.sleep(limit)
            await scope.wait_in_line("timed_out", key)
            scope.mark("timed_out", key, seconds=limit)
            work.cancel()

    async with TaskGroup() as crew:
        crew.start(time_it)
        try:
            with work:
                return await job()
        finally:
            timer.cancel()
    raise TimedOut(f"timed out after {limit:g} s")
