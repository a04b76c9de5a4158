"""What tokens cost, from the table that comes with genai-prices. Nothing is fetched."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from rolecall.settings import Settings

# Input tokens, output tokens and how many of the input tokens were cached, to US dollars.
Pricing = Callable[[int, int, int], float | None]

# Models that cannot be self-hosted. A local server that offers one is a gateway to a paid provider.
_HOSTED_ONLY = re.compile(
    r"(.*/)?(gpt-(?!oss)|chatgpt|o\d|claude|gemini|grok|deepseek-(chat|reasoner))", re.I
)


def fixed(per_million_in: float, per_million_out: float) -> Pricing:
    return lambda tokens_in, tokens_out, _: (tokens_in * per_million_in + tokens_out * per_million_out) / 1e6


def listed(settings: Settings) -> Pricing:
    """The provider's price if the table knows the server, else that of the model's maker."""
    if not settings.model or (settings.is_loopback and not _HOSTED_ONLY.match(settings.model)):
        return _unknown
    return _from_table(settings.model.removeprefix("models/"), settings.address)


@lru_cache(maxsize=64)
def _from_table(name: str, address: str) -> Pricing:
    from genai_prices import Usage, calc_price
    from genai_prices.types import TieredPrices

    for model, url in ((name, address), (name.rpartition("/")[2], None)):
        with suppress(LookupError, ValueError):
            found = calc_price(Usage(input_tokens=1), model, provider_api_url=url)
            break
    else:
        return _unknown
    rates: dict[tuple[int, int], tuple[Decimal, ...]] = {}

    def pricing(tokens_in: int, tokens_out: int, cached: int) -> float | None:
        """`calc_price` is slow. Within a price tier the cost is linear, so each tier's rates are cached."""
        prices = found.model.get_prices(datetime.now(UTC))
        tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
        floor = max((t.start + 1 for price in tiered for t in price.tiers if t.start < tokens_in), default=0)

        def total(more_in: int, out: int, cached: int) -> Decimal:
            usage = Usage(input_tokens=floor + more_in, output_tokens=out, cache_read_tokens=cached)
            return prices.calc_price(usage)["total_price"]

        if (key := (id(prices), floor)) not in rates:
            try:
                base, one = total(0, 0, 0), total(1, 0, 0)
                rates[key] = base, one - base, total(0, 1, 0) - base, total(1, 0, 1) - one
            except ValueError:  # priced by something other than these counts
                return None
        base, per_in, per_out, per_cached = rates[key]
        return float(
            base + (tokens_in - floor) * per_in + tokens_out * per_out + min(cached, tokens_in) * per_cached
        )

    return pricing


def _unknown(tokens_in: int, tokens_out: int, cached: int) -> None:
    return None
