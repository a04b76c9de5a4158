"""Text and queries for SQLite's FTS5, in languages with and without spaces.

Create the table with `tokenize="{TOKENIZER}"`, store `index_text(text)`, and search with
`MATCH match_query(question)`.
"""

from __future__ import annotations

import re
import unicodedata

TOKENIZER = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
MAX_TERMS = 96

# Thai, Lao, Burmese, Khmer, kana, Han and Hangul, in which spaces do not mark out the words.
_UNSPACED = re.compile(
    "([\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3\u3005-\u3007\u3041-\u3096"
    "\u30a1-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af]+)"
)
# Variation selectors count as marks, and would glue an emoji's tail to the next word.
_NOISE = re.compile("[\x00\ud800-\udfff\ufe00-\ufe0f]")
_COMMON_WORDS = """
    a about an and are as at be been but by can could did do does for from had has have he her his how i
    if in into is it its me my of on or our s she should so t than that the their them then there these
    they this those to was we were what when where which who whom whose why with would you your
"""
_STOP = frozenset([*_COMMON_WORDS.split(), *"的了是在和与及或我你他她它们这那哪有吗呢吧啊什么个之也都就"])


def index_text(text: str) -> str:
    """`text` as it is indexed: unspaced scripts become single characters and overlapping pairs."""
    return _UNSPACED.sub(lambda run: f" {' '.join([*run[0], *_pairs(run[0])])} ", _normal(text)).casefold()


def query_terms(text: str) -> list[str]:
    """The distinct terms to search for. Very common words count only where there is nothing else."""
    spaced = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in _normal(text))
    terms: list[str] = []
    characters: list[str] = []
    for word in _UNSPACED.sub(r" \1 ", spaced).split():
        if len(word) > 2 and _UNSPACED.match(word):
            terms += _pairs(word)
            characters += word  # Some words are one character long.
        else:
            terms.append(word)
    terms += characters
    specific = [t for t in terms if t.casefold() not in _STOP or (len(t) > 1 and t.isupper())]  # WHO, IT
    return list(dict.fromkeys(term.casefold() for term in specific or terms))[:MAX_TERMS]


def match_query(text: str) -> str:
    """An FTS5 query for any of the terms of `text`. With no terms it is valid and matches nothing."""
    return " OR ".join(f'"{term}"' for term in query_terms(text)) or '""'


def _normal(text: str) -> str:
    return unicodedata.normalize("NFKC", _NOISE.sub(" ", text))


def _pairs(run: str) -> list[str]:
    return [run[i : i + 2] for i in range(len(run) - 1)]
