"""What tokens cost, from the table that comes with genai-prices. Nothing is fetched."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from operator import mul
from typing import TYPE_CHECKING, Any, NamedTuple

from rolecall.errors import ConfigError
from rolecall.llm.client.loading import load_once
from rolecall.llm.client.values import number
from rolecall.settings import Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# Models that cannot be self-hosted. A local server that offers one is a gateway to a paid provider.
_HOSTED_ONLY = re.compile(
    r"(.*/)?(gpt-(?!oss)|chatgpt|o\d|claude|gemini|grok|deepseek-(chat|reasoner|flash))", re.I
)


class Tokens(NamedTuple):
    """`input` includes the cache's reads and writes, and `cache_write` includes those kept for an hour."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0

    def consistent(self) -> Tokens:
        """With no part larger than its whole, whatever the server said."""
        read = min(self.cache_read, self.input)
        written = min(self.cache_write, self.input - read)
        return Tokens(self.input, self.output, read, written, min(self.cache_write_1h, written))


Pricing = Callable[[Tokens], float | None]  # to US dollars


def checked(prices: Any) -> tuple[float, ...]:
    if not isinstance(prices, tuple | list) or not 2 <= len(prices) <= 4 or None in map(number, prices):
        raise ConfigError(
            "prices= takes US dollars per million tokens as (input, output), or as "
            f"(input, output, cache read, cache write), and got {prices!r}."
        )
    return tuple(prices)


def fixed(per_million: Sequence[float]) -> Pricing:
    """Without prices of their own, the cache's reads and writes cost what other input does."""
    per_in, per_out, per_read, per_write = (*per_million, per_million[0], per_million[0])[:4]

    def pricing(tokens: Tokens) -> float:
        plain = tokens.input - tokens.cache_read - tokens.cache_write
        cached = tokens.cache_read * per_read + tokens.cache_write * per_write
        return (plain * per_in + tokens.output * per_out + cached) / 1e6

    return pricing


def listed(model: str, settings: Settings) -> Pricing:
    """The provider's price if the table knows the server, else that of the model's maker."""
    if not _may_be_listed(model, settings):
        return _unknown
    return _from_table(model.removeprefix("models/"), settings.address)


async def load_table(model: str, settings: Settings) -> None:
    """Load the table ahead of `listed`, which would hold the event loop for that long."""
    if _may_be_listed(model, settings):
        await load_once("prices", lambda: listed(model, settings)(Tokens(1, 1)))


def _may_be_listed(model: str, settings: Settings) -> bool:
    return bool(model and (not settings.is_loopback or _HOSTED_ONLY.match(model)))


@lru_cache(maxsize=64)
def _from_table(name: str, address: str) -> Pricing:
    from genai_prices import Usage, calc_price

    for model, url in ((name, address), (name.rpartition("/")[2], None)):
        with suppress(LookupError, ValueError):
            found = calc_price(Usage(input_tokens=1), model, provider_api_url=url)
            break
    else:
        return _unknown
    # A model may have several price lists, by date or by hour. These two go by the list's id.
    tier_starts: dict[int, list[int]] = {}
    rates: dict[tuple[int, int], tuple[Decimal, ...]] = {}

    def pricing(tokens: Tokens) -> float | None:
        """`calc_price` is slow. Within a price tier the cost is linear, so each tier's rates are cached."""
        prices = found.model.get_prices(datetime.now(UTC))
        if id(prices) not in tier_starts:
            tier_starts[id(prices)] = _tier_starts(prices)
        starts = tier_starts[id(prices)]
        floor = starts[bisect_right(starts, tokens.input) - 1]
        if (key := (id(prices), floor)) not in rates:
            try:
                rates[key] = _rates(prices, floor)
            except ValueError:  # priced by something other than these counts
                return None
        base, *per_token = rates[key]
        return float(base + sum(map(mul, (tokens.input - floor, *tokens[1:]), per_token)))

    return pricing


def _tier_starts(prices: ModelPrice) -> list[int]:
    """The fewest input tokens of each price tier, in order."""
    from genai_prices.types import TieredPrices

    tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
    return sorted({0, *(tier.start + 1 for price in tiered for tier in price.tiers)})


def _rates(prices: ModelPrice, floor: int) -> tuple[Decimal, ...]:
    """What `floor` input tokens cost, and then one more of each kind in `Tokens`."""
    from genai_prices import Usage

    def total(more_in: int, out: int = 0, read: int = 0, written: int = 0, for_1h: int = 0) -> Decimal:
        usage = Usage(
            input_tokens=floor + more_in,
            output_tokens=out,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=for_1h,
        )
        return prices.calc_price(usage)["total_price"]

    base, one, written = total(0), total(1), total(1, written=1)
    # A cached token's rate is what it costs more, or less, than the token that it is counted in.
    cached = total(1, read=1) - one, written - one, total(1, written=1, for_1h=1) - written
    return base, one - base, total(0, out=1) - base, *cached


def _unknown(tokens: Tokens) -> None:
    return None
