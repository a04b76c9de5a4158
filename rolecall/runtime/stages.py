"""The record of a stage: a Role, Team or SOP that is run inside another run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rolecall.journal.events import Data, Event
from rolecall.limits import StopReason
from rolecall.runtime.replay.parts import outlives
from rolecall.runtime.scope import Scope
from rolecall.runtime.spans import rejoin
from rolecall.runtime.target import Target


async def kept_end(scope: Scope) -> Event | None:
    """How the turn or stage at this place ended, if it is not to be taken again.

    A tool that runs again must not take a colleague through a finished turn a second time: that role has
    got back what it learned there, and may have gone on since.
    """
    replay = scope.replay
    end = replay and (replay.peek("turn_finished", scope.key) or replay.peek("stage_finished", scope.key))
    if not (replay and end and "kept" in end.data):
        return None
    await replay.play_event(end)
    return end


class StageSpan:
    """Inside a call, it records what becomes of the roles that are there after that call."""

    def __init__(self, scope: Scope, target: Target) -> None:
        self._scope, checkpointer = scope, scope.run.checkpointer
        parts = target.parts().items() if checkpointer else ()
        members = [checkpointer.adopt(part, scope.key_of(label)) for label, part in parts if checkpointer]
        self._labels = [member.label for member in members]
        self._lasting = [member for member in members if scope.call and outlives(member, scope.call)]

    @property
    def facts(self) -> Data:
        return {"parts": self._labels} if self._scope.call and self._labels else {}

    @contextmanager
    def open(self) -> Iterator[None]:
        scope, checkpointer = self._scope, self._scope.run.checkpointer
        if not (checkpointer and self._lasting):
            yield
            return
        with scope.recording_changes():
            for member in self._lasting:
                checkpointer.changes.use_records(member, scope.key, with_queues=True)
            yield

    async def finish(self, stop: StopReason | None, first: int) -> None:
        """`first` is the seq of its first event."""
        scope, replay = self._scope, self._scope.replay
        if not scope.call:
            await rejoin(scope, "ended")
        if not self._lasting or (
            replay and not replay.drained and not replay.has("stage_finished", scope.key)
        ):
            return
        await scope.wait_for_order("stage_finished", scope.key)
        kept = {"kept": True} if len(self._lasting) == len(self._labels) else {}
        scope.mark("stage_finished", scope.key, stop=stop and stop.value, first=first, **kept)
