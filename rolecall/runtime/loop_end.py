"""Clean-up at the end of an event loop, for what is kept open from one run to the next.

Neither asyncio nor trio has a hook for that. A task that waits for the end would not do: a program that
waits for all of its tasks would never finish.
"""

from __future__ import annotations

import asyncio
import gc
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress

import anyio
from anyio.lowlevel import RunVar

CleanUp = Callable[[], Awaitable[None]]
_generators: RunVar[Sequence[AsyncGenerator[None]]] = RunVar("rolecall_clean_ups")  # keeps them alive


async def at_loop_end(clean_up: CleanUp) -> None:
    """Have the running loop call `clean_up` when it ends."""
    if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
        _call_on_close(asyncio.get_running_loop(), clean_up)
    else:
        generator = _call_when_finalized(clean_up)
        _generators.set([*_generators.get(()), generator])
        await anext(generator)


async def _call_when_finalized(clean_up: CleanUp) -> AsyncGenerator[None]:
    """trio finalizes the generators that are left when its run ends."""
    try:
        yield
    finally:
        await clean_up()


def _call_on_close(loop: asyncio.AbstractEventLoop, clean_up: CleanUp) -> None:
    """Wrap this loop's `close`, which is the one step that every way of ending an asyncio loop takes."""
    close = loop.close

    def clean_up_and_close() -> None:
        try:
            # The garbage collector closes a dropped loop, and its sockets too.
            if not (loop.is_running() or loop.is_closed() or gc.is_finalized(loop)):
                _run_on_stopped_loop(loop, clean_up)
        finally:
            close()

    loop.close = clean_up_and_close  # type: ignore[method-assign]


def _run_on_stopped_loop(loop: asyncio.AbstractEventLoop, job: CleanUp) -> None:
    """Like `run_until_complete`, but also after a stray `loop.stop()`, and from inside another loop."""

    def run() -> None:
        task = asyncio.ensure_future(job(), loop=loop)
        task.add_done_callback(lambda _: loop.stop())
        while not task.done():
            loop.run_forever()

    if is_in_a_loop():
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    else:
        run()


def is_in_a_loop() -> bool:
    """Whether this thread is running an event loop."""
    for check in (asyncio.get_running_loop, anyio.get_cancelled_exc_class):
        with suppress(RuntimeError):
            check()
            return True
    return False
