"""Holds calls to their limits. A model call reserves the most it can spend before it starts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from rolecall.limits import Limits
from rolecall.observe.usage import Usage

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
class Hold:
    """A reservation. `tight` means that the budget, not custom, set the length of the `reply`."""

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
        self._holds: list[Hold] = []
        self._settled: anyio.Event | None = None

    def room(self, quote: Quote, *, held: bool) -> float:
        """How long a reply is affordable, after or before the calls under way."""
        holds = self._holds if held else ()
        room = math.inf
        if self.limits.max_tokens is not None:
            room = self.limits.max_tokens - self.tokens - sum(h.tokens for h in holds) - quote.input_tokens
        if self.limits.max_cost is not None:
            left = self.limits.max_cost - self.cost - sum(h.cost for h in holds)
            if left <= 0 or (quote.prices is None and holds):
                return 0
            if quote.prices:
                left -= quote.input_tokens * quote.prices[0]
                room = min(room, left / quote.prices[1] if quote.prices[1] else math.copysign(math.inf, left))
        return room

    async def wait_for_a_call_to_end(self) -> None:
        self._settled = self._settled or anyio.Event()
        await self._settled.wait()

    def settle(self, hold: Hold, tokens: int, cost: float) -> None:
        self._holds.remove(hold)
        self.tokens += tokens
        self.cost += cost
        if self._settled:
            self._settled.set()
            self._settled = None


def try_reserve(meters: Sequence[Meter], quote: Quote) -> Hold | Meter | None:
    """A reservation; or the meter to wait for; or None if the call can never be afforded."""
    most = min(meter.room(quote, held=False) for meter in meters)
    if most < min(quote.min_reply, quote.max_reply or quote.min_reply):
        return None
    usual = quote.max_reply or max(_USUAL_REPLY, quote.min_reply, min(most / _SHARES, _LONGEST_REPLY))
    reply = int(min(usual, most))
    for meter in meters:
        if meter.room(quote, held=True) < reply:
            return meter
    per_input, per_output = quote.prices or (0.0, 0.0)
    cost = quote.input_tokens * per_input + reply * per_output
    hold = Hold(None if most == math.inf else reply, quote.input_tokens + reply, cost, most < usual)
    for meter in meters:
        meter._holds.append(hold)
    return hold


def count_tool_call(meters: Sequence[Meter]) -> bool:
    """Count one more tool call, unless that would pass a limit."""
    if any(m.limits.max_tool_calls is not None and m.tool_calls >= m.limits.max_tool_calls for m in meters):
        return False
    for meter in meters:
        meter.tool_calls += 1
    return True
