"""How long to wait before trying again."""

from __future__ import annotations

import random

_random = random.SystemRandom()  # not the module's generator, which the user's program may have seeded


def backoff_delay(retries: int, first: float, longest: float, at_least: float = 0) -> float:
    """Seconds that double with each earlier retry. Jitter keeps callers from all coming back together."""
    delay = min(first * 2.0 ** min(retries, 30), longest) * _random.uniform(0.5, 1)
    return max(delay, at_least * _random.uniform(1, 1.1))
