"""Holds one model call to the budget."""

from __future__ import annotations

import warnings
from typing import Protocol, runtime_checkable

from rolecall.journal.events import Data
from rolecall.llm.run_models import habits_of, name_of_model
from rolecall.model_types import Model
from rolecall.runtime.budget import Quote
from rolecall.runtime.budgets.claim import Claim
from rolecall.runtime.scope import Scope

_MORE_ROOM = 4  # times the cap that a reply ran into


@runtime_checkable
class _CachesPrompts(Protocol):
    async def _price_of_cache_write(self, tokens: int) -> float | None: ...


class Spending:
    """Reserves the most that a call can cost before it starts, and settles up after it."""

    def __init__(self, scope: Scope, model: Model, input_tokens: int, max_reply: int | None) -> None:
        self._scope, self._model, self._estimate = scope, model, input_tokens
        self._claim = Claim(scope)
        self._max_reply = max_reply or getattr(model, "max_tokens", None)
        self._spent = 0, 0.0

    @property
    def reply_cap(self) -> int | None:
        return self._claim.reservation.reply if self._claim.reservation else None

    async def reserve(self) -> None:
        if not self._claim.is_needed:
            return
        habits = habits_of(self._scope, self._model)
        if habits.prices is None and self._claim.counts_cost:
            habits.prices = await self._highest_prices() or habits.prices

        def quote() -> Quote:
            prices = habits.prices or self._claim.learned_prices(name_of_model(self._model))
            quote = Quote(self._estimate + habits.extra_input, prices, self._max_reply or habits.wanted)
            quote.min_reply = max(quote.min_reply, habits.long_reply)
            return quote

        await self._claim.reserve(quote)

    async def _highest_prices(self) -> tuple[float, float] | None:
        """For an input token, which may cost more when it is written to a cache, and for an output token."""
        model = self._model
        cached = await model._price_of_cache_write(10_000) if isinstance(model, _CachesPrompts) else None
        per_input, per_output = model.price(10_000, 0), model.price(0, 10_000)
        if per_input is None or per_output is None:
            return None
        return max(per_input, cached or 0) / 10_000, per_output / 10_000

    def count(self, result: Data) -> Data:
        """Take a new reply's figures. Gives more event data if the budget cut the reply off."""
        reservation, tokens = self._claim.reservation, result["input_tokens"] + result["output_tokens"]
        if reservation is None:
            return {}
        self._spent, habits = (tokens, result["cost"] or 0.0), habits_of(self._scope, self._model)
        habits.extra_input = max(habits.extra_input, result["input_tokens"] - self._estimate)
        if reservation.reply is not None and result["output_tokens"] > reservation.reply:
            habits.long_reply = max(habits.long_reply, result["output_tokens"])
        if habits.prices is None and self._claim.counts_cost:
            rate = self._spent[1] / max(tokens, 1)
            habits.prices = rate, rate
            self._claim.share_prices(name_of_model(self._model), habits.prices)
            if result["cost"] is None:
                self._warn_of_price(result["model"])
        # A budget must never pass off half a reply as the whole.
        if result["finish_reason"] != "length":
            return {}
        if reservation.tight:
            return {"unfinished": True}  # the run stops, and a resume asks again
        if reservation.reply and result["output_tokens"] >= reservation.reply * 0.9 and not self._max_reply:
            return {"capped": reservation.reply}  # only its reservation was too small
        return {}

    def _warn_of_price(self, name: str) -> None:
        text = (
            f"The price of {name} is unknown, so max_cost does not count its calls. "
            "Give the model prices=, or set max_tokens."
        )
        self._scope.emit("note", "", {"text": text})
        warnings.warn(text, stacklevel=1)

    def settle(self) -> None:
        self._claim.settle(*self._spent)

    def must_ask_again(self, result: Data) -> bool:
        """Act on a result, new or recorded. One that the budget left unfinished stops the run."""
        if "unfinished" in result:
            self._claim.stop_run()
        if self._claim.is_needed or "capped" in result:
            habits = habits_of(self._scope, self._model)
            habits.extra_input = max(habits.extra_input, result["input_tokens"] - self._estimate)
            if "capped" in result:
                habits.wanted = max(habits.wanted or 0, result["capped"] * _MORE_ROOM)
        return "capped" in result
