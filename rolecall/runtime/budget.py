"""Holds calls to their limits. A model call reserves the most it can spend before it starts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import anyio

from rolecall.limits import Limits, StopReason
from rolecall.observe.usage import Usage
from rolecall.runtime.status import Status

_SHORTEST_REPLY = 16
_USUAL_REPLY = 4096
_LONGEST_REPLY = 32768
_SHARES = 16  # a reply may take this part of what is left, so that as many calls can run at once


@dataclass(slots=True)
class Quote:
    """What a call will cost. Prices are dollars a token, and None until the model's first reply."""

    input_tokens: int
    prices: tuple[float, float] | None
    max_reply: int | None = None
    min_reply: int = _SHORTEST_REPLY


@dataclass(slots=True)
class Reservation:
    """`reply` is the cap in tokens. It is `tight` if what is left of the budget made it lower than usual."""

    reply: int | None
    tokens: int
    cost: float
    tight: bool


class Meter:
    """The spending of a run, or of a role that has limits of its own."""

    def __init__(self, limits: Limits, used: Usage) -> None:
        self.limits = limits
        self.tool_calls, self.tokens, self.cost = used.tool_calls, used.tokens, used.cost or 0.0
        self.budgeted = limits.max_tokens is not None or limits.max_cost is not None
        self._reserved: list[Reservation] = []
        self._settled: anyio.Event | None = None

    def room(self, quote: Quote, *, with_reserved: bool) -> float:
        """How many tokens of reply are affordable, with or without counting the calls under way."""
        reserved = self._reserved if with_reserved else ()
        room = math.inf
        if self.limits.max_tokens is not None:
            room = self.limits.max_tokens - self.tokens - sum(r.tokens for r in reserved) - quote.input_tokens
        if self.limits.max_cost is not None:
            left = self.limits.max_cost - self.cost - sum(r.cost for r in reserved)
            if left <= 0 or (quote.prices is None and with_reserved and self._bars_unpriced_call()):
                return 0
            if quote.prices:
                left -= quote.input_tokens * quote.prices[0]
                room = min(room, left / quote.prices[1] if quote.prices[1] else math.copysign(math.inf, left))
        return room

    def has_room_for(self, quote: Quote, reservation: Reservation) -> bool:
        """Whether a call can start now, beside those under way."""
        return self.room(quote, with_reserved=True) >= reservation.tokens - quote.input_tokens

    def _bars_unpriced_call(self) -> bool:
        """A call whose price is unknown runs alone."""
        return bool(self._reserved)

    async def wait_for_a_call_to_end(self) -> None:
        self._settled = self._settled or anyio.Event()
        await self._settled.wait()

    def settle(self, reservation: Reservation, tokens: int, cost: float) -> None:
        self._reserved.remove(reservation)
        self.tokens += tokens
        self.cost += cost
        if self._settled:
            self._settled.set()
            self._settled = None


def reservation_for(meters: Sequence[Meter], quote: Quote, longest: int | None = None) -> Reservation | None:
    """What a call should reserve, or None if it is not affordable even with no other call under way."""
    most = min(meter.room(quote, with_reserved=False) for meter in meters)
    if most < min(quote.min_reply, quote.max_reply or quote.min_reply):
        return None
    usual = quote.max_reply or max(_USUAL_REPLY, quote.min_reply, min(most / _SHARES, _LONGEST_REPLY))
    usual = min(usual, longest or usual)
    reply = int(min(usual, most))
    per_input, per_output = quote.prices or (0.0, 0.0)
    tokens, cost = quote.input_tokens + reply, quote.input_tokens * per_input + reply * per_output
    return Reservation(None if most == math.inf else reply, tokens, cost, most < usual)


async def reserve(meters: Sequence[Meter], quoted: Callable[[], Quote], status: Status) -> Reservation:
    """Wait until a call is affordable beside those under way. If it never will be, the run stops."""
    while True:
        status.check()
        quote = quoted()
        reservation = reservation_for(meters, quote) or status.halt(StopReason.budget)
        full = next((meter for meter in meters if not meter.has_room_for(quote, reservation)), None)
        if full is None:
            break
        await full.wait_for_a_call_to_end()
    for meter in meters:
        meter._reserved.append(reservation)
    return reservation


def count_tool_call(meters: Sequence[Meter]) -> bool:
    """Count one more tool call, unless that would pass a limit."""
    if any(m.limits.max_tool_calls is not None and m.tool_calls >= m.limits.max_tool_calls for m in meters):
        return False
    for meter in meters:
        meter.tool_calls += 1
    return True
