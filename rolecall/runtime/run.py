"""A run in progress: its events, its listeners, what it holds open, and how it is brought to a stop."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel
from anyio.abc import TaskGroup

from rolecall.errors import Diverged, JournalError
from rolecall.journal.events import Event
from rolecall.limits import StopReason
from rolecall.observe.usage import COUNTED, Usage
from rolecall.questions import Answer, Question
from rolecall.runtime.scope import Suspended, leaf_error
from rolecall.runtime.threads import in_thread

if TYPE_CHECKING:
    from rolecall.journal.recorder import Recorder
    from rolecall.runtime.replay.checkpoints import Checkpointer
    from rolecall.runtime.replay.log import Tape

T = TypeVar("T")


def new_run_id() -> str:
    return os.urandom(6).hex()


class Run:
    """The state that all of one run's scopes share."""

    recorder: Recorder | None = None
    keeper: Checkpointer | None = None
    tape: Tape | None = None
    deps: Any = None
    on_question: Callable[[Question], Any] | None = None
    pace: Callable[[str], Awaitable[None]] | None = None  # `explore` delays effects through this
    delivery: tuple[Callable[[], Coroutine[Any, Any, None]], Callable[[], None]] | None = (
        None  # to an async listener
    )
    use_threads = True
    leaving = False  # it is being handed over, so it pauses before its next call
    group: TaskGroup

    def __init__(self, run_id: str | None = None, seed: str | None = None) -> None:
        self.id, self.seed = run_id or new_run_id(), seed or os.urandom(8).hex()
        self.events: list[Event] = []
        self.usage = Usage()
        self.listeners: list[Callable[[Event], object]] = []
        self.wants_text = False
        self.answers: dict[str, Answer] = {}
        self.pending: list[Question] = []
        self.turns: Counter[str] = Counter()  # how many each role has begun
        self.open_turns: Counter[str] = Counter()
        self.waiting: Counter[str] = Counter()  # by role: what it waits for, while its own code stands still
        self.calls: set[str] = set()  # the keys of the effects under way
        self.parked: set[str] = set()  # those of the effects that cannot go on
        self.opening = 0  # how many contexts `hold` is entering
        self.books: list[tuple[str, list[Any], int]] = []  # what each part remembered when its stage ended
        self.shared: dict[Any, Any] = {}  # what the upper layers keep for the length of the run
        self.halted: StopReason | None = None
        self.failure: BaseException | None = None
        self.blamed: tuple[BaseException, str] | None = None
        self.over = False
        self.work = anyio.CancelScope()
        self.closing = anyio.Event()
        self.cleanups: list[Callable[[], Awaitable[object]]] = []
        self._thread = threading.get_ident()
        self._loop = anyio.lowlevel.current_token()
        on_asyncio = anyio.get_cancelled_exc_class() is asyncio.CancelledError
        self.current_task: Callable[[], object] = (
            asyncio.current_task if on_asyncio else sys.modules["trio"].lowlevel.current_task
        )

    def emit(self, kind: str, role: str, key: str, data: dict[str, Any]) -> Event:
        event = Event(len(self.events), kind, time.time(), role, key, data)
        self.events.append(event)
        if kind in COUNTED:
            self.usage._count(event)
        if self.recorder:
            self.recorder.add(event)
            if kind == "model_result":
                self.recorder.summary = self.summary()
        if self.listeners:
            self.tell(event)
        return event

    def summary(self) -> dict[str, Any]:
        """The figures that a listing of runs shows."""
        usage = self.usage
        counts = {"model_calls": usage.model_calls, "tool_calls": usage.tool_calls, "tokens": usage.tokens}
        return {**counts, "cost": usage.cost}

    def tell(self, event: Event) -> None:
        for listener in self.listeners:
            try:
                listener(event)
            except Exception as error:
                self.listeners = [other for other in self.listeners if other is not listener]
                self.fail(error)

    @property
    def caught_up(self) -> bool:
        return self.tape is None or (self.tape.drained and not isinstance(self.failure, Diverged))

    @contextmanager
    def waits(self, role: str) -> Iterator[None]:
        """A role's own code stands still in this block, and for good if the block is suspended."""
        self.waiting[role] += 1
        try:
            yield
        except Suspended:
            self.waiting[role] += 1
            raise
        finally:
            self.waiting[role] -= 1

    def turn_closed(self, role: str) -> None:
        self.open_turns[role] -= 1
        if not self.open_turns[role]:
            del self.open_turns[role]

    async def flush(self) -> None:
        """Make all events so far durable. A resumed run writes nothing until it has caught up."""
        if self.recorder and self.caught_up:
            try:
                await self.recorder.flush()
            except JournalError as error:
                self.recorder = None
                self.fail(error)
                raise Suspended from None
        if isinstance(self.failure, JournalError):
            raise Suspended

    async def flush_result(self) -> None:
        """Start to store a result. To wait for a remote store would let other work overtake."""
        if self.recorder and self.recorder.store.remote and not (self.failure or self.over):
            self.group.start_soon(self._flush_quietly)
        else:
            await self.flush()

    async def _flush_quietly(self) -> None:
        with suppress(Suspended):
            await self.flush()

    def fail(self, error: BaseException) -> None:
        """End the run now, in a way that no role's code can catch."""
        self.failure = self.failure or error
        self.work.cancel()

    def halt(self, reason: StopReason) -> NoReturn:
        """Let the calls under way finish, since they are paid for, and start no more."""
        self.halted = self.halted or reason
        raise Suspended

    def check(self) -> None:
        if self.halted or self.failure:
            raise Suspended

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a user's function. A blocking one gets a thread, which is abandoned on cancellation."""
        if inspect.iscoroutinefunction(function) or not self.use_threads:
            result = function(*args, **kwargs)
        else:
            result = await in_thread(partial(function, *args, **kwargs))
        return await result if inspect.isawaitable(result) else result

    def on_loop(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function in the run's own thread, from there or from a blocking tool's."""
        if threading.get_ident() == self._thread:
            return function(*args)
        context = contextvars.copy_context()
        if self.current_task is asyncio.current_task and (sniffio := sys.modules.get("sniffio")):
            context.run(sniffio.current_async_library_cvar.set, "asyncio")  # a callback has no task to go by
        return anyio.from_thread.run_sync(context.run, function, *args, token=self._loop)

    async def hold(self, key: object, opener: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        """Enter a context once and keep it to the end of the run, in a task of its own."""
        if key not in self.shared:
            self.shared[key] = anyio.Event(), []
            self.opening += 1
            self.group.start_soon(self._host, key, opener, *self.shared[key])
        ready, outcome = self.shared[key]
        if not ready.is_set():
            await ready.wait()
        if isinstance(outcome[0], BaseException):
            raise outcome[0]
        return outcome[0]  # type: ignore[no-any-return]

    async def _host(
        self, key: object, opener: Callable[[], Any], ready: anyio.Event, outcome: list[Any]
    ) -> None:
        closed = anyio.Event()

        async def close() -> None:
            if not ready.is_set():
                scope.cancel()
            await closed.wait()

        self.cleanups.append(close)
        with anyio.CancelScope(shield=True) as scope:
            try:
                if not self.closing.is_set():
                    async with opener() as value:
                        outcome.append(value)
                        self.opening -= 1
                        ready.set()
                        await self.closing.wait()
            except Exception as error:
                outcome.insert(0, leaf_error(error))
                del self.shared[key]
            finally:
                self.opening -= not ready.is_set()
                ready.set()
                closed.set()
