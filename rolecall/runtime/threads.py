"""Runs a blocking function without holding up the event loop, or the exit of the process."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import anyio
import anyio.from_thread
from anyio.lowlevel import RunVar, current_token

T = TypeVar("T")
Jobs = SimpleQueue[tuple[Callable[[], None], Callable[[], object]]]  # the work, and how to report its end

_LINGER = 1.0  # seconds for which a thread waits for another job: starting one costs more than most tools
_idle: RunVar[list[Jobs]] = RunVar("rolecall_idle_threads")


class EventLoop:
    """The loop that a run is on, and the way between it and users' blocking functions."""

    def __init__(self) -> None:
        self._thread, self._token = threading.get_ident(), current_token()
        on_asyncio = anyio.get_cancelled_exc_class() is asyncio.CancelledError
        self.current_task: Callable[[], object] = (
            asyncio.current_task if on_asyncio else sys.modules["trio"].lowlevel.current_task
        )

    @property
    def is_here(self) -> bool:
        return threading.get_ident() == self._thread

    async def call_user(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a user's function. A blocking one gets a thread, which is abandoned on cancellation."""
        if inspect.iscoroutinefunction(function):
            result = function(*args, **kwargs)
        else:
            result = await in_thread(partial(function, *args, **kwargs))
        return await result if inspect.isawaitable(result) else result

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function in the loop's own thread, from there or from a blocking tool's."""
        if self.is_here:
            return function(*args)
        context = contextvars.copy_context()
        if self.current_task is asyncio.current_task and (sniffio := sys.modules.get("sniffio")):
            # sniffio cannot tell which library is running from inside a callback.
            context.run(sniffio.current_async_library_cvar.set, "asyncio")
        return anyio.from_thread.run_sync(context.run, function, *args, token=self._token)


def call_soon_here() -> Callable[[Callable[[], None]], object]:
    """A function with which any thread can have the running loop call something, without waiting for that."""
    if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
        return asyncio.get_running_loop().call_soon_threadsafe
    return sys.modules["trio"].lowlevel.current_trio_token().run_sync_soon  # type: ignore[no-any-return]


async def in_thread(function: Callable[[], T]) -> T:
    """A thread cannot be stopped, so on cancellation it is abandoned.

    anyio's own worker threads would then keep the process alive, hence a daemon thread.
    If the cancellation comes before the thread has started the function, it is never called.
    """
    done, is_wanted = anyio.Event(), True
    outcome: list[Any] = []

    def work() -> None:
        if not is_wanted:
            return
        if sniffio := sys.modules.get("sniffio"):
            sniffio.current_async_library_cvar.set(None)
        try:
            outcome.extend((function(), None))
        except BaseException as error:
            outcome.extend((None, error))

    _free_thread().put((partial(contextvars.copy_context().run, work), partial(call_soon_here(), done.set)))
    try:
        await done.wait()
    finally:
        is_wanted = False
    if isinstance(outcome[1], StopIteration):  # a coroutine cannot raise it
        raise RuntimeError("StopIteration") from outcome[1]
    if outcome[1] is not None:
        raise outcome[1]
    return outcome[0]  # type: ignore[no-any-return]


def _free_thread() -> Jobs:
    if (idle := _idle.get(None)) is None:
        _idle.set(idle := [])
    with suppress(IndexError):
        return idle.pop()
    jobs = Jobs()
    threading.Thread(target=_serve, args=(jobs, idle), daemon=True).start()
    return jobs


def _serve(jobs: Jobs, idle: list[Jobs]) -> None:
    while True:
        try:
            work, report = jobs.get(timeout=_LINGER)
        except Empty:
            with suppress(ValueError):  # it has just been taken, so a job is on its way
                return idle.remove(jobs)
        else:
            work()
            idle.append(jobs)
            with suppress(RuntimeError):  # the loop has ended
                report()
            del work, report  # they hold the whole run
