"""Keeps a tool's result out of the events until `on_tool` hooks have passed it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from rolecall.journal.events import Data
from rolecall.runtime.event_log import EventLog


@dataclass
class HeldResult:
    """What a tool gave. `state_changes` gives the event data for what it changed in roles and the environment."""

    role: str
    key: str
    data: Data
    state_changes: Callable[[], Data] = dict
    is_stored: bool = False

    def store_unchecked(self, log: EventLog) -> None:
        """Write it as it is, for a resumed run's hooks to read. Listeners do not get it."""
        if not self.is_stored:
            self.is_stored = True
            log.emit("unchecked_result", self.role, self.key, self.data | self.state_changes(), notify=False)
