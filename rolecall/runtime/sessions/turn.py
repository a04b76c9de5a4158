"""What a session adds to the start of a run."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from rolecall.errors import ConfigError
from rolecall.journal.events import Data
from rolecall.journal.recorder import call_store
from rolecall.journal.store import Writer
from rolecall.limits import layered
from rolecall.model_types import Model
from rolecall.runtime.options import RunOptions
from rolecall.runtime.run import Run
from rolecall.runtime.sessions.carry_over import carry_over
from rolecall.runtime.sessions.queue import QueuedTurn, queued_turn
from rolecall.runtime.sessions.snapshot import new_messages_set_aside
from rolecall.runtime.storage import add_checkpointer, listing_of
from rolecall.runtime.target import Target


@dataclass
class SessionTurn:
    run: Run
    target: Target
    place: QueuedTurn

    def load(self, llm: Model | None) -> Data:
        """Give the target the conversation so far. Returns data for the run's first event."""
        place, fields = self.place, add_checkpointer(self.run, self.target, llm).fields
        with new_messages_set_aside(fields):
            facts = carry_over(place.previous, place.codec, self.target.describe()["kind"], fields)
        return {"session": place.session, "fields": facts}

    async def begin(self, meta: dict[str, Any]) -> None:
        """The run is sure to start, and the hooks have passed the task that its listing shows."""
        place, store, codec = self.place, self.place.store, self.run.codec
        assert codec
        await call_store(store, place.close_earlier)
        place.previous = None  # its events hold two more copies of the conversation
        info = await call_store(store, store.info, self.run.id)
        meta = listing_of(self.run.log.events[0], codec) | codec.encode(meta) | (info.meta if info else {})
        await call_store(store, store.set_meta, self.run.id, meta)


@asynccontextmanager
async def session_turn(
    run: Run, target: Target, options: RunOptions, writer: Writer | None
) -> AsyncIterator[SessionTurn]:
    """Enter once the session's earlier turns have stopped."""
    journal, run.session = options["journal"], options["session"]
    assert journal and run.session
    if target.describe()["kind"] == "sop":
        raise ConfigError("An SOP remembers nothing between runs, so it has no session. Use Role(mode=sop).")
    seconds = layered(target.limits, options.get("limits")).max_seconds
    async with queued_turn(journal, run.session, run.id, writer, seconds) as place:
        await place.wait(seconds, interrupt=options.get("interrupt", False))
        yield SessionTurn(run, target, place)
