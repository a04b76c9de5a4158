import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall.decoding import decode, is_binary

SAMPLES = [
    *[
        (text, "gbk")
        for text in ("北京", "退货政策：七天无理由退货。", "# 配置\nport = 80  # 端口号", "臺灣的天氣很熱")
    ],
    ("𠀀字很少见，但是也要能读。", "gb18030"),
    *[(text, "big5") for text in ("台北天氣", "退貨政策：七天內可以退貨。", "香港特別行政區")],
    *[("東京は日本の首都です。", encoding) for encoding in ("shift_jis", "euc_jp")],
    ("a stray \0 byte", "utf-8"),
    ("売上データ", "shift_jis"),
    ("서울은 한국의 수도입니다.", "euc_kr"),
    *[(text, "cp1252") for text in ("Größe für Müller", "don’t", "The price is £5 – or €6.", "informação")],
    ("Москва — столица России.", "cp1251"),
    *[
        ("Beijing 北京\r\n", name)
        for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    ],
]


@pytest.mark.parametrize(("text", "encoding"), SAMPLES)
def test_undeclared_text_is_read_in_its_own_encoding(text, encoding):
    assert not is_binary(decode(text.encode(encoding)))
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        *("", "你", "é", "BMI,answer", "ID3 tags", "GIF89a 北京", "~{ab~}", "+/v8 x", "\x1b[31mred\x1b[0m"),
        *("# coding: cp037\n", '<meta charset="gbk">北京', "a" * 300_000 + "北京"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_utf_8_that_looks_like_something_else_is_read_as_utf_8(text):
    assert decode(text.encode()) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_any_valid_utf_8_is_read_as_utf_8(text):
    assert decode(text.encode()) == text


def test_the_expected_encoding_is_used_for_what_is_not_unicode():
    assert decode("Łódź".encode("iso8859-2"), ["ISO-8859-2"]) == "Łódź"
    assert decode("联通".encode("gbk"), ["gbk"]) == "联通"
    assert decode("é".encode(), ["cp1252"]) == "é"
    assert decode("北京".encode("utf-16"), ["gbk"]) == "北京"


def test_a_cut_off_last_character_does_not_change_how_the_rest_is_read():
    assert decode("无法连接到数据库".encode("gbk")[:-1]) == "无法连接到数据\ufffd"


def test_one_bad_byte_does_not_change_how_the_rest_is_read_in_the_expected_encoding():
    assert decode("北京".encode() + b"\xff" + "上海".encode(), ["utf-8"]) == "北京\ufffd上海"


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(100), b"\x01\0\x02\0", bytes(range(256))]
)
def test_binary_data_is_not_taken_for_text(data):
    assert is_binary(decode(data))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("北京", "gbk"),
        ("配置文件", "gbk"),
        ("設定檔", "big5"),
        ("台北", "big5"),
        ("café", "cp1252"),
        ("£3", "cp1252"),
    ],
)
def test_one_word_among_much_ascii_gives_a_warning_unless_its_encoding_is_expected(word, encoding):
    code = "import os\n\ndef main():\n    return 1\n" * 500
    for text in (f"# {word}\n{code}", f"{code}2,3,{word}\n", f"GIF89a {word}"):
        with pytest.warns(UserWarning, match="'a.py' is read as .*, which is a guess.*encoding="):
            decode(text.encode(encoding), file="a.py")
        with warnings.catch_warnings(action="error"):
            assert decode(text.encode(encoding), [encoding], file="a.py") == text
            assert decode(text.removeprefix("GIF89a").encode(), file="a.py") == text.removeprefix("GIF89a")
