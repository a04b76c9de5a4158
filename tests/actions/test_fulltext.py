import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall.actions.fulltext import TOKENIZER, index_text, match_query, query_terms

TEXTS = [
    "北京是中国的首都。",
    "南京有很多梧桐树。",
    "家里养了一只猫，用iPhone15拍照。",
    "She was running to the café ❤️today",
    "The WHO met in Straße ５",
    "東京タワーに行きました",
    "서울은 한국의 수도입니다",
    "भारत की राजधानी दिल्ली है",
]


def found(query):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f'CREATE VIRTUAL TABLE t USING fts5(body, tokenize="{TOKENIZER}")')
        db.executemany("INSERT INTO t(rowid, body) VALUES (?, ?)", enumerate(map(index_text, TEXTS)))
        rows = db.execute("SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank", [match_query(query)])
        return [row[0] for row in rows]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("北京", [0]),
        ("猫", [2]),
        ("我的猫叫什么", [2]),
        ("iphone15", [2]),
        ("runs", [3]),
        ("CAFE", [3]),
        ("today", [3]),
        ("what is the WHO", [4]),
        ("strasse 5", [4]),
        ("タワー", [5]),
        ("서울", [6]),
        ("दिल्ली", [7]),
        ("?!", []),
        ('body: NEAR("x" y) NOT * ^', []),
    ],
)
def test_a_query_finds_the_texts_that_hold_its_words(query, expected):
    assert found(query) == expected


def test_common_words_count_only_when_there_is_nothing_else():
    assert query_terms("Where is the tower?") == ["tower"]
    assert query_terms("to be") == ["to", "be"]


@given(st.text(st.characters() | st.sampled_from('"*():^-\x00\ud800')))
def test_no_text_is_a_syntax_error(query):
    assert set(found(query)) <= set(range(len(TEXTS)))
