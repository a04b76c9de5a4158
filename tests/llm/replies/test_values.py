"""Finding JSON in a reply."""

import pytest

from rolecall.llm.replies import json_values, read_json


@pytest.mark.parametrize(
    "text",
    [
        '{"a": [true, null, "x\ny"]}',
        "{'a': (True, None, 'x\\ny',),}",
        '<think>{"a": 1}</think>Here:\n```json\n{a: [true, null, "x\\ny"]} \n```\nNot {"b": 2}.',
        'As [1] and [the docs](x) say, on [0, 1) it\'s {"a": [true, null, "x\\ny"]}, see {this}.',
        'The form is {"a": ...}, so: ｛“a”：[true，null，“x\\ny”]｝',
        '{"a": [true, /* yes */ null, "x\\ny", // last\n]}',
    ],
)
def test_the_value_is_found_however_it_is_wrapped(text):
    assert read_json(text) == {"a": [True, None, "x\ny"]}


@pytest.mark.parametrize(
    ("text", "value"), [("42", 42), ('"a [1]"', "a [1]"), ("So:\n```json\nnull\n```", None)]
)
def test_a_scalar_is_a_value_when_it_stands_alone(text, value):
    assert read_json(text) == value


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("It is 42.", "no JSON"),
        ('<think>{"a": 1}', "no JSON"),
        ('{"a": {"b": 1}, "c": "x', "cut off"),
        ('[{"a": 1}, {"b": tr', "cut off"),
        ('```json\n{"a": [1, 2],\n```', "cut off"),
        ('{"a": oops, "b": {"c": 1}}', "not valid"),
        ('[oops, {"c": 1}]', "not valid"),
        ('{"a": NaN}', "not valid"),
        ('{"a": 1}, "b": 2}', "not valid"),
        ("[" * 500 + "]" * 500, "not valid"),
        ("[1, " + "9" * 5000 + "]", "not valid"),
        ('{"a": 1} or {"a": 2}', "several"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_with_a_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        read_json(text)


def test_values_come_in_order_until_one_is_cut_off():
    values = json_values('[Test] items[0] ["a [1]"] then {"b": [2]} {"c": oops, "d": [3]} and [[4], [5')
    assert [next(values), next(values)] == [["a [1]"], {"b": [2]}]
    with pytest.raises(ValueError, match="cut off"):
        next(values)
