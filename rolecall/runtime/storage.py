"""Ties a run to its store."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio.to_thread

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.connect import open_store
from rolecall.journal.events import Event
from rolecall.journal.recorder import Recorder, call_store
from rolecall.journal.store import Store, Writer
from rolecall.redaction import secrets_of
from rolecall.runtime.lifecycle import Runnable
from rolecall.runtime.replay.checkpoints import Checkpointer
from rolecall.runtime.run import Run
from rolecall.runtime.scope import Scope
from rolecall.text import brief


@asynccontextmanager
async def opened(journal: str | os.PathLike[str], *, create: bool) -> AsyncIterator[Store]:
    opener = partial(open_store, journal, create=create)
    store = await anyio.to_thread.run_sync(opener) if str(journal).startswith("postgres") else opener()
    try:
        yield store
    finally:
        await call_store(store, store.close)


@asynccontextmanager
async def owned(store: Store, take: Callable[[], Writer], codec: Codec) -> AsyncIterator[Recorder]:
    """Own a run for the length of the block."""
    recorder = Recorder(store, await call_store(store, take), codec)
    try:
        yield recorder
    finally:
        with suppress(JournalError):  # whatever broke the store has been reported already
            await call_store(store, recorder.writer.release, recorder.status)


def keep(run: Run, target: Runnable, llm: Any, codec: Codec) -> Checkpointer:
    """Give the run its checkpoints. Raises if the target holds state that cannot be stored."""
    for holder in (llm, *target._parts().values()):
        codec.secrets.update(secrets_of(holder))
    run.keeper = Checkpointer(run, codec, target._parts)
    return run.keeper


def about(start: Event, codec: Codec) -> dict[str, Any]:
    """What a listing shows of a run."""
    task = brief(codec.scrub(start.task.content), 200) if start.task else ""
    return {"target": start.target["name"], "kind": start.target["kind"], "task": task}


@asynccontextmanager
async def newly_stored(
    journal: str | os.PathLike[str],
    scope: Scope,
    target: Runnable,
    meta: dict[str, Any],
    writer: Writer | None,
) -> AsyncIterator[None]:
    """Store a run that has only its `run_started` event."""
    run, codec = scope.run, Codec()
    keeper, task = keep(run, target, scope.llm, codec), run.events[0].task
    if task is not None:
        keeper.require_storable(task, "The task")
    keeper.checkpoint()
    meta = about(run.events[0], codec) | codec.encode(meta)
    first = [codec.encode_event(event) for event in run.events]

    def begin() -> Writer:
        if writer is None:
            return store.create(run.id, meta, first)
        writer.append(first)
        return writer

    async with opened(journal, create=True) as store, owned(store, begin, codec) as run.recorder:
        yield
