import pytest

from rolecall.actions.builtin.charsets import decode, is_binary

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
    *[(text, "cp1252") for text in ("Größe für Müller", "don’t", "20°C, “déjà vu” – €5", "informação")],
    ("Москва — столица России.", "cp1251"),
    *[
        ("Beijing 北京\r\n", name)
        for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    ],
]


@pytest.mark.parametrize(("text", "encoding"), SAMPLES)
def test_undeclared_text_is_read_in_its_own_encoding(text, encoding):
    assert not is_binary(text.encode(encoding))
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("label", ["iso-8859-1", "utf-8", "GB2312", "zlib", "punycode", "nonsense", "a\0"])
@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_a_wrong_label_does_not_garble_the_text(label, encoding):
    text = "朱镕基曾经在上海工作过很多年。"
    assert decode(text.encode(encoding), label) == text


def test_a_label_decides_what_guessing_cannot():
    assert decode("Łódź".encode("iso8859-2"), "ISO-8859-2") == "Łódź"
    assert decode("联通".encode("gbk"), "gbk") == "联通"


def test_one_bad_byte_does_not_change_how_the_rest_is_read():
    assert decode("北京".encode() * 20 + b"\xff") == "北京" * 20 + "\ufffd"


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(100), b"\x01\0\x02\0", bytes(range(256))]
)
def test_binary_data_is_not_taken_for_text(data):
    assert is_binary(data)
