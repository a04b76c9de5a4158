"""An attempt that Temporal has given to a worker, for as long as the worker's heartbeats go on."""

from __future__ import annotations

import time

from rolecall.clock import clock
from rolecall.errors import JournalError
from rolecall.journal.store import RunInfo
from rolecall.workers.attempt import Attempt, WorkerContext
from rolecall.workers.workflow import Outcome


class LeasedAttempt(Attempt):
    """Lives on the runs' event loop. Only `beat` is for Temporal's thread."""

    def __init__(self, context: WorkerContext, name: str, run_id: str, takeover: float, began: float) -> None:
        super().__init__(context, name, run_id, takeover / 2)
        self._takeover, self._beat, self._lapsed = takeover, began, False

    def beat(self) -> None:
        self._lapsed = self._is_stale()
        self._beat = time.monotonic()

    def _is_stale(self) -> bool:
        return self._lapsed or time.monotonic() - self._beat > self._takeover

    def _may_take(self, info: RunInfo) -> bool:
        """Temporal has judged any other owner to be gone."""
        return True

    async def outcome(self) -> Outcome:
        """`execute`, and then for a run that has a timer or a deadline, how long its workflow is to sleep."""
        if (again := await self.execute()) is not False:
            return again
        try:
            info = await self._call(self._store.info, self._id)
        except JournalError:
            return True
        if info is None or info.status != "paused" or "due" not in info.summary:
            return False
        return {"sleep": max(info.summary["due"] - clock.now(), 0.05)}
