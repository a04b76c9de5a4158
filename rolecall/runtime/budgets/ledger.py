"""Where a shared budget keeps what is spent and what is reserved."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rolecall.runtime.budgets.waiting_line import WaitingLines


class Account(NamedTuple):
    """A budget in one period, such as "2026-03-14". The period is empty for a budget that never resets."""

    name: str
    period: str


class Hold(NamedTuple):
    """What one call has reserved. `cost` is None if its price is unknown."""

    id: str
    tokens: int
    cost: float | None


@dataclass
class Totals:
    """What an account has spent, and the holds of the calls under way."""

    tokens: int = 0
    cost: float = 0.0
    holds: dict[str, Hold] = field(default_factory=dict)


class Ledger(ABC):
    """Safe to use from any thread and event loop. Adding or settling one hold twice has no second effect."""

    def __init__(self) -> None:
        self.waiting = WaitingLines()  # by account: this process's calls that found no room
        self.prices: dict[str, tuple[float, float]] = {}  # by model, for those that only a reply tells

    @abstractmethod
    async def read(self, account: Account) -> Totals: ...

    @abstractmethod
    async def add(self, account: Account, hold: Hold, fits: Callable[[Totals], bool]) -> bool:
        """Add a hold if it fits, in one atomic step. Settle it afterwards, whatever the outcome."""

    @abstractmethod
    def settle(self, account: Account, hold: Hold, tokens: int, cost: float) -> None:
        """Replace a hold with what its call spent, and wake the next call. It neither waits nor raises."""

    async def flush(self) -> None:  # noqa: B027
        """Return once all that was settled so far is written."""


class MemoryLedger(Ledger):
    """The ledger of one budget that has no store."""

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.RLock()
        self._accounts: dict[Account, Totals] = {}

    async def read(self, account: Account) -> Totals:
        with self._lock:
            totals = self._accounts.get(account, Totals())
            return replace(totals, holds=dict(totals.holds))

    async def add(self, account: Account, hold: Hold, fits: Callable[[Totals], bool]) -> bool:
        with self._lock:
            totals = self._accounts.setdefault(account, Totals())
            if has_room := fits(totals):
                totals.holds[hold.id] = hold
            return has_room

    def settle(self, account: Account, hold: Hold, tokens: int, cost: float) -> None:
        with self._lock:
            totals = self._accounts[account]
            if totals.holds.pop(hold.id, None):
                totals.tokens += tokens
                totals.cost += cost
                self.waiting.wake_first(account)
