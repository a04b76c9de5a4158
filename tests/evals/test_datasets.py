import gzip
from pathlib import Path

import pytest

from rolecall import ConfigError
from rolecall.evals.datasets import load
from rolecall.evals.scorers import scorer_for

CSV = 'question,answer\n"北京, 还是上海？",北京\n"Say ""hi""\ntwice",hi hi\n'
JSONL = '{"question": "北京, 还是上海？", "answer": "北京"}\n{"question": "Say \\"hi\\"\\ntwice", "answer": "hi hi"}\n'
SEMICOLONS = CSV.replace("n,a", "n;a").replace('",', '";').replace('"";', '"",')
SAME = {
    "bom.csv": CSV.encode("utf-8-sig"),
    "gbk.csv": CSV.replace("question,answer", "问题,答案").encode("gbk"),
    "excel.txt": SEMICOLONS.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "semicolons.csv": f"sep=;\n{SEMICOLONS};\n".encode(),
    "title.csv": f"Questions\nMade in May, by Li\n\n{CSV},\n\n".encode(),
    "names.csv": CSV.replace("question,answer", " Prompt (text), Expected_Answer ,,").encode(),
    "lines.jsonl": f"\ufeff\n{JSONL}\n".replace("\n", "\r\n").encode(),
    "array.json": f"[{JSONL.strip().replace(chr(10), ',')}]".encode(),
    "wrapped.json": f'{{"data": [{JSONL.strip().replace(chr(10), ",")}]}}'.encode(),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "pasted.csv": f"```csv\n{CSV}```\n".encode(),
    "unnamed": JSONL.encode(),
}


def read(text, name="d.csv", **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(name, **options)


def test_a_guessed_encoding_is_reported_and_a_stated_one_is_used():
    assert "was read as gb18030" in read(SAME["gbk.csv"]).notes[0]
    assert read(SAME["bom.csv"]).notes == []
    stated = read("question,answer\nCapital?,北京\n".encode("gbk"), encoding="gbk")
    assert (stated.items[0].expected, stated.notes) == (("北京",), [])


@pytest.mark.parametrize("name", SAME)
def test_a_file_reads_the_same_however_it_was_saved(name):
    items = read(SAME[name], name).items
    assert [(i.task, *i.expected) for i in items] == [
        ("北京, 还是上海？", "北京"),
        ('Say "hi"\ntwice', "hi hi"),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "has no items"),
        ("question,answer\n", "has no items"),
        ("Frage,Antwort\nx,1\n", 'It has: "Frage", "Antwort".*--question-column'),
        ("question,note\nx,1\n", "--answer-column"),
        ("question,input,answer\nx,y,1\n", '"question" and "input" could each be.*--question-column'),
        ("question,answer,label\nx,y,1\n", '"answer" and "label" could each be.*--answer-column'),
        ("question,answer,answer\nx,y,1\n", 'line 1: 2 columns are named "answer"'),
        ('question,answer\n"a\nb",1\nHow much?,1,000\n', 'line 4: "000" is under no column.*double quotes'),
        ('question,answer\nx,1\n"open,2\ny,3\n', "line 3: the quotes in"),
        ("question,answer\nx,1\ny,\n", 'line 3: "y" has nothing under "answer"'),
        ("question,answer\n,7\n", 'line 2: "7" has nothing under "question"'),
        ("question,answer\nx,1\ny,(3.25)\n", "line 3: .* may be negative"),
        ("question,answer\nx,#DIV/0!\n", "line 2: .* is a spreadsheet's error"),
        ("question;answer\nx;1.234\n", 'line 2: in "1.234".*--decimal'),
        ('question,answer\nx,1.5\ny,"2,5"\nz,"1,234"\n', 'line 4: in "1,234".*--decimal'),
        ('{"question": "x", "answer": 1}\n\n{"question": "y", "ans', "line 3: .* is not a JSON record"),
        ('{"question": "x", "answer": 1, "answer": 2}', 'line 1: .*"answer" stands twice'),
        ('{"question": "x", "answer": 1}\n7\n', "line 2: 7 is not like"),
        (b"PK\3\4 a workbook", "CSV UTF-8"),
    ],
)
def test_what_is_unclear_is_an_error_with_its_place_and_the_fix(text, said):
    with pytest.raises(ConfigError, match=said):
        scorer_for(None, read(text), None)


def test_a_damaged_byte_gives_a_note_on_the_guess_or_with_an_encoding_its_line():
    data = "question,answer\n这是一个很长的问题,1\n".encode() + b"\xff,2\n"
    assert "is not Unicode, and was read as" in read(data).notes[0]
    with pytest.raises(ConfigError, match=r"line 3: .*do not fit"):
        read(data, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ('question,answer\nx,"1,234"\n', None, 1234),
        ("question,answer\nx,1.234\n", None, 1.234),
        ("question;answer\nx;1.234\ny;2,5\n", None, 1234),
        ("question;answer\nx;1,234\ny;2,5\n", None, 1.234),
        ("question;answer\nx;1,234\n", ".", 1234),
        ('{"question": "x", "answer": 1.234}', ",", 1.234),
    ],
)
def test_the_decimal_mark_comes_from_the_column_or_the_flag(text, decimal, value):
    numbers, _ = read(text).expected_numbers(decimal, strict=True)
    assert float(next(iter(numbers.values())).value) == value


def test_columns_can_be_named_and_joined():
    text = "Title\nid,context,Frage,Antwort\nq7,Some text.,Why?,0\n"
    (item,) = read(text, question=["context", "frage"], answer="Antwort").items
    assert (item.id, item.task, item.expected) == ("q7", "Some text.\n\nWhy?", ("0",))
    with pytest.raises(ConfigError, match='Did you mean "Antwort"'):
        read(text, question=["Frage"], answer="Antwrt")


def test_a_column_that_looks_like_part_of_the_task_is_not_dropped_in_silence():
    assert "--question-column choices" in read("question,choices,A,answer\nx,y,z,A\n").notes[0]


@pytest.mark.parametrize(
    ("name", "count", "scorer", "first"),
    [
        ("gsm8k", 50, "number", "1"),
        ("hotpotqa", 50, "exact", "5a"),
        ("humaneval", 20, "tests", "HumanEval/0"),
    ],
)
@pytest.mark.usefixtures("sandbox_optional")
def test_the_known_formats_choose_their_scorer(shared, name, count, scorer, first):
    data = load(shared / "data" / f"{name}.jsonl")
    assert (data.format, len(data.items), scorer_for(None, data, None).name) == (name, count, scorer)
    assert data.items[0].id.startswith(first)
