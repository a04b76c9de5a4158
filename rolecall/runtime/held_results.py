"""Keeps a tool's result out of the events until `on_tool` hooks have passed it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

from rolecall.errors import JournalError
from rolecall.journal.events import Data
from rolecall.runtime.run import Run


@dataclass
class HeldResult:
    """What a tool gave. `after` is the number of events that the run had by then."""

    role: str
    key: str
    data: Data
    after: int = 0
    is_stored: bool = False

    def store_unchecked(self, run: Run) -> None:
        """Write it as it is, for a resumed run's hooks to read. Listeners do not get it."""
        if self.is_stored:
            return
        self.is_stored = True
        try:
            run.require_storable(self.data.get("value"), f"The result of {self.data['name']}")
        except JournalError as error:
            warnings.warn(f"{error} After a resume, your hook would get it as text.", stacklevel=1)
        run.log.emit("unchecked_result", self.role, self.key, self.data | {"after": self.after}, notify=False)
