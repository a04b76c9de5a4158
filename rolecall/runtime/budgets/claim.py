"""One call's claim on all the budgets that bind it: its run's own, and those that runs share."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

import anyio

from rolecall.errors import RolecallError
from rolecall.limits import GRACE, Limits, StopReason
from rolecall.observe.usage import Usage
from rolecall.runtime.budget import Meter, Quote, Reservation, reservation_for, reserve
from rolecall.runtime.budgets.ledger import Account, Hold, Ledger, Totals
from rolecall.runtime.budgets.shared import Budget
from rolecall.runtime.scope import Scope
from rolecall.runtime.tasks import Suspended

# Nothing wakes a waiting call when another process makes room or a period ends, so it looks now and then.
_POLL_WHEN_FIRST = 0.1  # seconds
_POLL_WHEN_BEHIND = 2.0


@dataclass(frozen=True)
class _Source:
    """Where a shared budget is charged just now. Two budgets that count together have equal sources."""

    ledger: Ledger
    account: Account
    budget: Budget = field(compare=False)


class _SharedMeter(Meter):
    """A shared budget as it stood at one moment."""

    def __init__(self, budget: Budget, totals: Totals, leaving_out: str = "") -> None:
        super().__init__(Limits(max_cost=budget.max_cost, max_tokens=budget.max_tokens), Usage())
        self.tokens, self.cost = totals.tokens, totals.cost
        self._holds = [hold for hold in totals.holds.values() if hold.id != leaving_out]
        self._reserved = [Reservation(None, hold.tokens, hold.cost or 0.0, False) for hold in self._holds]

    def _bars_unpriced_call(self) -> bool:
        """A shared budget may never be idle, so such a call waits only for another of its kind."""
        return any(hold.cost is None for hold in self._holds)


class _LedgersInUse(set[Ledger]):
    """Those that a run waits for at its end."""


class Claim:
    """Call `settle` after `reserve`, even if that was cancelled or raised.

    The run's own budgets are reserved first. The shared ones are then taken all or none, so a call that
    holds room in one never waits for another, and calls cannot deadlock.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope, self._budgets = scope, scope.budgets
        self._meters = [meter for meter in scope.meters if meter.budgeted]
        self.is_needed = bool(self._meters or self._budgets)
        self.reservation: Reservation | None = None  # the tighter of the run's own and the shared one
        self._own: Reservation | None = None
        self._holds: list[tuple[_Source, Hold]] = []
        self._short: Budget | None = None  # the shared budget that has too little left for a usual reply

    @property
    def counts_cost(self) -> bool:
        caps = [meter.limits.max_cost for meter in self._meters] + [b.max_cost for b in self._budgets]
        return any(cap is not None for cap in caps)

    def learned_prices(self, model: str) -> tuple[float, float] | None:
        """What another run has found a model to cost. Without it, every run's first call would run alone."""
        return next(filter(None, (budget._ledger().prices.get(model) for budget in self._budgets)), None)

    def share_prices(self, model: str, prices: tuple[float, float]) -> None:
        for budget in self._budgets:
            budget._ledger().prices[model] = prices

    async def reserve(self, quoted: Callable[[], Quote]) -> None:
        """Wait until the call is affordable beside those under way. If it never will be, the run stops."""
        status = self._scope.run.status
        if self._meters:
            self.reservation = self._own = await reserve(self._meters, quoted, status)
        if not self._budgets:
            return
        try:
            await self._reserve_shared(quoted)
        except RolecallError as error:  # no role may catch this and carry on uncounted
            status.fail(error)
            raise Suspended from None
        status.check()

    def settle(self, tokens: int, cost: float) -> None:
        """It does not wait for a store, since other work could then overtake the caller."""
        if self._own:
            for meter in self._meters:
                meter.settle(self._own, tokens, cost)
        self._settle_shared(tokens, cost)

    def stop_run(self) -> NoReturn:
        """Stop the run as `budget`. If a shared budget is the cause, an event says which."""
        status = self._scope.run.status
        if self._short and not status.halted:
            text = f"The shared {self._short!r} has too little left for the next call."
            self._scope.emit("note", "", {"text": text, "budget": self._short.name})
        status.halt(StopReason.budget)

    async def _reserve_shared(self, quoted: Callable[[], Quote]) -> None:
        sources, attempt = self._sources(), partial(self._try_to_hold, quoted)
        for source in sources:
            self._flush_when_run_ends(source.ledger)
        # Calls that are waiting already go first.
        full = next((s for s in sources if s.ledger.waiting.first(s.account)), None) or await attempt()
        while full:
            full = await _wait_in_line(full, attempt)

    def _sources(self) -> list[_Source]:
        """In the same order for every call, or two calls could keep taking the budget that the other needs."""
        budgets = sorted(set(self._budgets), key=lambda b: (b._address, b.name, b.per or "", id(b)))
        return [_Source(budget._ledger(), budget._account(), budget) for budget in budgets]

    async def _try_to_hold(self, quoted: Callable[[], Quote]) -> _Source | None:
        """Reserve in every shared budget. If one is full, reserve in none, and return that one."""
        self._scope.run.status.check()
        sources = self._sources()
        meters = [_SharedMeter(source.budget, await source.ledger.read(source.account)) for source in sources]
        quote = quoted()
        wanted = reservation_for(meters, quote, longest=self._own.reply if self._own else None)
        rooms = [meter.room(quote, with_reserved=False) for meter in meters]
        self._short = sources[rooms.index(min(rooms))].budget if wanted is None or wanted.tight else None
        if wanted is None:
            self.stop_run()
        for source, meter in zip(sources, meters, strict=True):
            if not meter.has_room_for(quote, wanted):
                return source
        hold = Hold(os.urandom(8).hex(), wanted.tokens, wanted.cost if quote.prices else None)

        def still_fits(budget: Budget, totals: Totals) -> bool:
            # The hold is there already if an earlier budget counts together with this one.
            return _SharedMeter(budget, totals, leaving_out=hold.id).has_room_for(quote, wanted)

        for source in sources:
            self._holds.append((source, hold))
            if not await source.ledger.add(source.account, hold, partial(still_fits, source.budget)):
                self._settle_shared(0, 0.0)
                return source
        self.reservation = _tighter(self._own, wanted)
        return None

    def _settle_shared(self, tokens: int, cost: float) -> None:
        while self._holds:
            source, hold = self._holds.pop()
            source.ledger.settle(source.account, hold, tokens, cost)

    def _flush_when_run_ends(self, ledger: Ledger) -> None:
        """The process may exit right after the run."""

        async def flush() -> None:
            with anyio.move_on_after(GRACE):
                await ledger.flush()

        resources = self._scope.run.resources
        if ledger not in (in_use := resources.singleton(_LedgersInUse)):
            in_use.add(ledger)
            resources.cleanups.append(flush)


async def _wait_in_line(source: _Source, attempt: Callable[[], Awaitable[_Source | None]]) -> _Source | None:
    """Try again for as long as this budget is the one that is full. Returns the last attempt's outcome."""
    lines = source.ledger.waiting
    with lines.joined(source.account) as wakeup:
        while True:
            is_first = lines.first(source.account) is wakeup
            with anyio.move_on_after(_POLL_WHEN_FIRST if is_first else _POLL_WHEN_BEHIND):
                await wakeup.wait()
            if (full := await attempt()) != source:
                return full


def _tighter(own: Reservation | None, shared: Reservation) -> Reservation:
    if own is None or own.reply is None:
        return shared
    return shared if shared.reply is not None and shared.reply < own.reply else own
