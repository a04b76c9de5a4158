"""The replies that models are still writing. The page asks for them whole, so it can miss no piece."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import anyio
from anyio.abc import TaskGroup

from rolecall.errors import ConfigError, RolecallError, describe
from rolecall.journal.events import Event, parent_of
from rolecall.viewer.carriers import Runs

_LONGEST_WAIT = 1.0  # seconds, since a server that shuts down waits for its open requests


@dataclass
class _Draft:
    key: str  # of its model call
    role: str
    pieces: list[str] = field(default_factory=list)


@dataclass
class _Followed:
    version: int = 0
    seq: int = -1  # of the run's latest event
    drafts: dict[str, _Draft] = field(default_factory=dict)  # by the place of the call, such as a turn
    changed: anyio.Event = field(default_factory=anyio.Event)
    problem: str = ""


class Drafts:
    """Follows each run that a chat shows, for as long as it is at work."""

    def __init__(self, runs: Runs | None, tasks: TaskGroup) -> None:
        self._runs, self._tasks = runs, tasks
        self._followed: dict[str, _Followed] = {}
        self._versions = count(1)

    def _follow(self, run_id: str) -> _Followed:
        if self._runs is None:
            raise ConfigError("Only the viewer of `rolecall serve` sees replies as they are written.")
        if run_id not in self._followed:
            self._followed[run_id] = _Followed()
            self._tasks.start_soon(self._listen, self._runs, run_id, self._followed[run_id])
        return self._followed[run_id]

    async def after(self, run_id: str, version: int) -> dict[str, Any]:
        """The run's drafts, as soon as anything has happened in it since `version`."""
        followed = self._follow(run_id)
        if followed.version <= version:
            with anyio.move_on_after(_LONGEST_WAIT):
                await followed.changed.wait()
        if followed.problem:
            raise RolecallError(followed.problem)
        drafts = followed.drafts.values()
        return {
            "version": followed.version,
            "seq": followed.seq,
            "drafts": [{"key": one.key, "role": one.role, "text": "".join(one.pieces)} for one in drafts],
        }

    async def _listen(self, runs: Runs, run_id: str, followed: _Followed) -> None:
        try:
            async for event in runs.events(run_id, 0, paused=True):
                _take(followed, event)
                self._announce(followed)
        except Exception as error:  # the page is told, and the viewer goes on
            followed.problem = str(error) if isinstance(error, RolecallError) else describe(error)
        finally:
            del self._followed[run_id]
            self._announce(followed)

    def _announce(self, followed: _Followed) -> None:
        followed.changed.set()
        followed.version, followed.changed = next(self._versions), anyio.Event()


def _take(followed: _Followed, event: Event) -> None:
    followed.seq = event.seq
    if event.kind in ("turn_finished", "step_finished"):
        followed.drafts.pop(event.key, None)
    if event.kind != "text":
        return
    place = parent_of(event.key)
    draft = followed.drafts.get(place)
    if draft is None or draft.key != event.key or event.data.get("restart"):
        draft = followed.drafts[place] = _Draft(event.key, event.role)
    draft.pieces.append(event.data.get("text", ""))
