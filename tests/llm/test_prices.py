import random

import pytest
from genai_prices import Usage, calc_price

from rolecall.llm.client.prices import Tokens, listed
from rolecall.settings import load_settings


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("gpt-4o-mini", "https://api.openai.com/v1"),
        ("deepseek-v4-pro", "https://api.deepseek.com"),  # by the time of day
        ("gemini-2.5-pro", "https://generativelanguage.googleapis.com/v1beta/openai"),  # in tiers
        ("claude-haiku-5-5", "https://api.anthropic.com"),  # in tiers, with two prices for cache writes
        ("gpt-6.2-sol", "https://api.openai.com/v1"),
        ("sonar", "https://api.perplexity.ai"),  # with a price for each request
    ],
)
def test_a_cost_is_the_one_that_the_price_table_works_out(model, url):
    pricing, dice = listed(model, load_settings(model, url, "key")), random.Random(1)
    for tokens_in in (0, 1, 199_999, 200_000, 200_001, *(dice.randrange(400_000) for _ in range(20))):
        tokens_out, cached = dice.randrange(9000), dice.randint(0, tokens_in)
        written = dice.randint(0, tokens_in - cached)
        tokens = Tokens(tokens_in, tokens_out, cached, written, dice.randint(0, written))
        usage = Usage(**{f"{name}_tokens": count for name, count in tokens._asdict().items()})
        expected = calc_price(usage, model, provider_api_url=url).total_price
        assert pricing(tokens) == float(expected)
