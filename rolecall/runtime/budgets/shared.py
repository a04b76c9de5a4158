"""A budget that several runs draw on."""

from __future__ import annotations

import math
import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from rolecall.bases import Setup
from rolecall.errors import ConfigError
from rolecall.runtime.budgets.ledger import Account, Ledger, MemoryLedger

_PERIOD_NAMES = {"hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m"}  # stores hold these
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Balance:
    """What a budget has spent in this period, without the calls under way. What has no cap has None left."""

    cost: float
    tokens: int
    cost_left: float | None
    tokens_left: int | None
    resets_at: datetime | None


class Budget(Setup):
    """A cap in US dollars, tokens or both that runs share: pass it to each as `budget=`.

    With `per`, it starts from zero in each hour, day or month of UTC. Without `store`, it counts the runs
    that are given this object, on any thread. With a SQLite path or a Postgres URL, all budgets of the same
    `name` and `per` in that store count together, in any process. There is nothing to close.
    """

    def __init__(
        self,
        *,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        per: Literal["hour", "day", "month"] | None = None,
        store: str | os.PathLike[str] | None = None,
        name: str = "",
    ) -> None:
        _check_caps(max_cost, max_tokens)
        if per not in (None, *_PERIOD_NAMES):
            raise ConfigError(f'A Budget\'s per= takes "hour", "day", "month" or None, not {per!r}.')
        if not (isinstance(name, str) and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise ConfigError(f"A Budget's name is up to {_LONGEST_NAME} printable characters, not {name!r}.")
        self.max_cost, self.max_tokens, self.per, self.name = max_cost, max_tokens, per, name
        self._address = "" if store is None else _address_of(store, name)
        self._own_ledger = MemoryLedger() if store is None else None

    async def balance(self) -> Balance:
        """What is spent and what is left. Raises `JournalError` if the store cannot be read."""
        now = _now()
        spent = await self._ledger().read(self._account(now))
        cost_left = None if self.max_cost is None else max(self.max_cost - spent.cost, 0.0)
        tokens_left = None if self.max_tokens is None else max(self.max_tokens - spent.tokens, 0)
        return Balance(spent.cost, spent.tokens, cost_left, tokens_left, _next_period(self.per, now))

    def __repr__(self) -> str:
        """Without the store, whose URL may hold a password."""
        shown = {
            "name": self.name or None,
            "max_cost": self.max_cost,
            "max_tokens": self.max_tokens,
            "per": self.per,
        }
        return f"Budget({', '.join(f'{key}={value!r}' for key, value in shown.items() if value is not None)})"

    def _ledger(self) -> Ledger:
        if self._own_ledger:
            return self._own_ledger
        from rolecall.runtime.budgets.stored_ledger import ledger_at

        return ledger_at(self._address)

    def _account(self, now: datetime | None = None) -> Account:
        return Account(self.name, (now or _now()).strftime(_PERIOD_NAMES[self.per]) if self.per else "")


def _check_caps(max_cost: object, max_tokens: object) -> None:
    if max_cost is None and max_tokens is None:
        raise ConfigError("A Budget needs max_cost=, max_tokens= or both.")
    if not (max_cost is None or _is_amount(max_cost)):
        raise ConfigError(f"A Budget's max_cost is a number of dollars, 0 or more, not {max_cost!r}.")
    if not (max_tokens is None or (isinstance(max_tokens, int) and _is_amount(max_tokens))):
        raise ConfigError(f"A Budget's max_tokens is a whole number, 0 or more, not {max_tokens!r}.")


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _address_of(store: str | os.PathLike[str], name: str) -> str:
    # Imported here, so that only a budget with a store loads database code.
    from rolecall.runtime.budgets.stored_ledger import address_of

    if not name:
        raise ConfigError('A Budget with a store needs a name to be found by, such as name="acme".')
    return address_of(store)


def _now() -> datetime:
    return datetime.fromtimestamp(time.time(), UTC)


def _next_period(per: str | None, now: datetime) -> datetime | None:
    hour = now.replace(minute=0, second=0, microsecond=0)
    match per:
        case "hour":
            return hour + timedelta(hours=1)
        case "day":
            return hour.replace(hour=0) + timedelta(days=1)
        case "month":
            return (hour.replace(day=1, hour=0) + timedelta(days=31)).replace(day=1)
    return None
