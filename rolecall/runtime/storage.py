"""Ties a run to its store."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio

from rolecall.errors import JournalError
from rolecall.journal.codec import Codec
from rolecall.journal.connect import open_store
from rolecall.journal.events import Event
from rolecall.journal.reading import is_submitted
from rolecall.journal.recorder import Recorder, call_database, call_store
from rolecall.journal.store import Store, Writer
from rolecall.model_types import Model
from rolecall.runtime.replay.checkpoints import Checkpointer
from rolecall.runtime.run import Run
from rolecall.runtime.target import Target
from rolecall.text import brief


@asynccontextmanager
async def opened(
    journal: str | os.PathLike[str], *, create: bool, seconds: float | None = None
) -> AsyncIterator[Store]:
    """`seconds` is the run's `max_seconds`, after which a database that does not answer is given up."""
    deadline = anyio.current_time() + (seconds or math.inf)
    opener = partial(open_store, journal, create=create)
    store = await call_database(opener, remote=str(journal).startswith("postgres"), deadline=deadline)
    store.deadline = deadline
    try:
        yield store
    finally:
        with suppress(JournalError):  # it is out of reach, and closes when it answers
            await call_database(
                store.close, remote=store.remote or bool(store.writers), deadline=store.deadline
            )


@asynccontextmanager
async def owned(store: Store, take: Callable[[], Writer], codec: Codec) -> AsyncIterator[Recorder]:
    """Own a run for the length of the block."""
    recorder = Recorder(store, await call_store(store, take), codec)
    try:
        yield recorder
    finally:
        with suppress(JournalError):  # whatever broke the store has been reported already
            await call_store(store, recorder.writer.release, recorder.status)


def add_checkpointer(run: Run, target: Target, llm: Model | None, codec: Codec | None = None) -> Checkpointer:
    """Raises if the target holds state that cannot be stored."""
    codec = codec or Codec()
    run.keyring.known = codec.secrets
    run.keyring.add([llm])
    run.keyring.secrets()  # now, before anything is written
    run.checkpointer = Checkpointer(target, codec, run.log, run.activity, run.deps)
    return run.checkpointer


def listing_of(start: Event, codec: Codec) -> dict[str, Any]:
    """What a listing shows of a run."""
    task = brief(codec.scrub(start.task.content), 200) if start.task else ""
    return {"target": start.target["name"], "kind": start.target["kind"], "task": task}


@asynccontextmanager
async def newly_stored(
    journal: str | os.PathLike[str],
    run: Run,
    meta: dict[str, Any],
    writer: Writer | None,
    seconds: float | None,
) -> AsyncIterator[None]:
    """Store a run that has a checkpointer and has not begun its work."""
    assert run.checkpointer
    codec, started = run.checkpointer.codec, run.log.events[0]
    if started.task is not None:
        run.require_storable(started.task, "The task")
    run.checkpointer.checkpoint()
    meta = listing_of(started, codec) | codec.encode(meta)
    first = [codec.encode_event(event) for event in run.log.events]

    def begin() -> Writer:
        if writer is None:
            return store.create(run.id, meta, first)
        writer.append(first)
        return writer

    async with (
        opened(journal, create=True, seconds=seconds) as store,
        owned(store, begin, codec) as run.log.recorder,
    ):
        yield


async def read_stored(store: Store, run_id: str) -> list[Event]:
    events = await call_store(store, store.read, run_id)
    if events:
        return events
    info = await call_store(store, store.info, run_id)
    if info and is_submitted(info):
        raise JournalError(f"Run {run_id} has not started: it was submitted to workers or a Runner.")
    # Only a session's turn is in the journal before its first event, to hold its place.
    raise JournalError(
        f"Run {run_id} has not started: its message is stored only after the session's earlier turns and the "
        "on_input hooks. If its process has stopped, send the message again."
    )


async def load_events(store: Store, run_id: str, codec: Codec) -> list[Event]:
    return [codec.decode_event(event) for event in await read_stored(store, run_id)]
