"""An embedding call, through the gate."""

from __future__ import annotations

import base64
import struct
from collections.abc import Awaitable, Callable

from rolecall.journal.events import Data
from rolecall.runtime.budget import Quote
from rolecall.runtime.budgets.claim import Claim
from rolecall.runtime.digests import digest_of
from rolecall.runtime.gate import Effect, pass_gate_once
from rolecall.runtime.scope import current_scope
from rolecall.text import estimate_tokens

Vectors = list[list[float]]


async def call_embeddings(
    model: str,
    texts: list[str],
    embed: Callable[[], Awaitable[tuple[Vectors, int]]],
    price: Callable[[int], float | None],
) -> Vectors:
    """Embed within the run's budget. `embed` gives the vectors, and the tokens that the server counted."""
    scope = current_scope(lambda: texts[0])
    claim, estimate = Claim(scope), sum(map(estimate_tokens, texts))
    vectors: Vectors = []
    result: Data = {}

    async def admit() -> None:
        if claim.is_needed:
            quote = Quote(estimate, ((price(10_000) or 0.0) / 10_000, 0.0), max_reply=1, min_reply=1)
            await claim.reserve(lambda: quote)

    async def perform() -> Data:
        nonlocal vectors
        vectors, counted = await embed()
        data: Data = {"model": model, "input_tokens": counted or estimate, "cost": price(counted or estimate)}
        return data | {"vectors": list(map(_packed, vectors))} if scope.run.is_stored else data

    request, digest = {"model": model, "texts": len(texts)}, digest_of(scope, [model, texts])
    try:
        result = await pass_gate_once(scope, Effect("embedding_call", request, perform, digest, admit))
    finally:
        claim.settle(result.get("input_tokens", 0), result.get("cost") or 0.0)
    return vectors or list(map(_unpacked, result["vectors"]))


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}d", *vector)).decode()


def _unpacked(text: str) -> list[float]:
    return [number for (number,) in struct.iter_unpack("<d", base64.b64decode(text))]
