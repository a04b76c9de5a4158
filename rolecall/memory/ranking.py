"""Ranking by words and by vectors. A set of memories is an int, with a bit for each id.

Whole sets are combined at once, so a word that is in every memory costs no more than a rare one.
"""

from __future__ import annotations

import math
import sqlite3
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import zip_longest
from operator import mul

from rolecall.actions.fulltext import TOKENIZER, index_text

_LONGEST_TERM = 100  # bytes
_COMPARED_SIGNS = 400
_FUSION_DAMPING = 10


def terms_of(texts: Iterable[str]) -> dict[bytes, int]:
    """Each stemmed term, with the set of the positions of the texts that have it."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'CREATE VIRTUAL TABLE t USING fts5(text, content="", tokenize="{TOKENIZER}")')
        db.execute("CREATE VIRTUAL TABLE v USING fts5vocab(t, instance)")
        db.executemany("INSERT INTO t(rowid, text) VALUES (?, ?)", enumerate(map(index_text, texts)))
        found: dict[bytes, int] = defaultdict(int)
        for term, position in db.execute("SELECT CAST(term AS blob), doc FROM v"):
            found[term[:_LONGEST_TERM]] |= 1 << position
    return found


def newest(members: int, limit: int) -> list[int]:
    """The highest ids in a set."""
    ids: list[int] = []
    while members and len(ids) < limit:
        ids.append(members.bit_length() - 1)
        members ^= 1 << ids[-1]
    return ids


def best_by_terms(sets: Sequence[int], all_ids: int, limit: int) -> dict[int, int]:
    """The ids with the greatest sum of their terms' rarity (BM25's IDF), and those sums."""
    total, matching, weighted = all_ids.bit_count(), 0, []
    for members in (members & all_ids for members in sets):
        count = members.bit_count()
        weighted.append((members, math.ceil(16 * math.log(1 + (total - count + 0.5) / (count + 0.5)))))
        matching |= members
    return _best(_sums(weighted), matching, limit)


def best_by_signs(vector: Sequence[float], positive: Sequence[int], all_ids: int, limit: int) -> list[int]:
    """The ids whose vectors most often have this one's sign, in its largest dimensions.

    `positive` has a set for each dimension. Vectors at a small angle agree in most signs.
    """
    largest = sorted(range(len(vector)), key=lambda at: -abs(vector[at]))[:_COMPARED_SIGNS]
    agreeing = [
        (positive[at] ^ all_ids if vector[at] < 0 else positive[at], 1) for at in largest if vector[at]
    ]
    return list(_best(_sums(agreeing), all_ids, limit))


def _sums(weighted: Sequence[tuple[int, int]]) -> list[int]:
    """For each memory, add up the weights of the sets that it is in.

    This is binary addition, done for all memories at once. Item n is the set of those whose sum has bit n set.
    """
    digits: list[int] = []
    carries: list[int] = []
    for place in range(sum(weight for _, weight in weighted).bit_length()):
        column = carries + [members for members, weight in weighted if weight >> place & 1]
        digit, carries = 0, []
        for one, other in zip_longest(column[::2], column[1::2], fillvalue=0):
            odd = one ^ other
            carries.append(one & other | digit & odd)
            digit ^= odd
        digits.append(digit)
    return digits


def _best(digits: Sequence[int], matching: int, limit: int) -> dict[int, int]:
    """The ids in `matching` with the greatest `_sums`, and those sums. A tie goes to the newer memory."""
    best: dict[int, int] = {}
    stack = [(matching, len(digits), 0)]
    while stack and len(best) < limit:
        members, place, score = stack.pop()
        if not place:
            best |= dict.fromkeys(newest(members, limit - len(best)), score)
        elif members:
            high = members & digits[place - 1]
            stack += (members ^ high, place - 1, score), (high, place - 1, score | 1 << place - 1)
    return best


def shorter_first(scores: dict[int, int], lengths: dict[int, int]) -> list[int]:
    """Rank with BM25's allowance for length: a long text has many words by chance."""
    known = [key for key in scores if key in lengths]
    mean = sum(lengths[key] for key in known) / (len(known) or 1)
    return sorted(known, key=lambda key: -scores[key] / (1.6 + 0.6 * lengths[key] / mean))


def signs_of(vector: Sequence[float]) -> bytes:
    """A bit for each dimension, set where it is positive."""
    bits = "".join(["1" if number > 0 else "0" for number in vector])
    return int(bits, 2).to_bytes(len(vector) // 8 + 1)


def by_dimension(signs: Sequence[bytes], dimensions: int) -> list[int]:
    """Transpose `signs_of` values: for each dimension, the set of the vectors that are positive in it."""
    joined, width = b"".join(reversed(signs)), len(signs[0])
    # One translation table for each bit, which maps a byte to "0" or "1".
    tables = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(7, -1, -1)]
    columns = (joined[at::width] for at in range(width))
    return [int(column.translate(table), 2) for column in columns for table in tables][-dimensions:]


def pack(vector: Sequence[float]) -> bytes:
    """The vector scaled to one signed byte for each dimension."""
    scale = 127 / (max(map(abs, vector)) or 1)
    return struct.pack(f"{len(vector)}b", *[round(number * scale) for number in vector])


def closeness(vector: Sequence[float], packed: bytes) -> float:
    """The cosine, times the length of `vector`."""
    other = memoryview(packed).cast("b").tolist()
    dot: float = sum(map(mul, vector, other))
    return dot / (math.hypot(*other) or 1)


def fuse(*rankings: Sequence[int]) -> list[int]:
    """Reciprocal rank fusion. A tie goes to the earlier ranking."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, key in enumerate(ranking):
            scores[key] -= 1 / (_FUSION_DAMPING + rank)
    return sorted(scores, key=scores.__getitem__)
