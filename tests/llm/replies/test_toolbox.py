"""Names and coercion. The other reply tests use the tools defined here."""

import json
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from rolecall.llm.replies import Calls, Final, Retry, Toolbox, read_native, read_text
from rolecall.model_types import ModelResponse, ToolCall


def strings(*required, **optional):
    properties = {name: {"type": "string"} for name in (*required, *optional)}
    return {"type": "object", "properties": properties, "required": list(required)}


class Node(BaseModel):
    size: int
    children: list["Node"] = []


class Typed(BaseModel):
    count: int = 0
    ratio: float = 0
    flag: bool = False
    text: str = ""
    note: str | None = None
    limit: int | None = None
    either: int | str = 0
    level: Literal[1, 2] = 1
    numbers: list[int] = []
    pair: tuple[int, str] = (0, "")
    scores: dict[str, float] = {}
    tree: Node | None = None
    anything: Any = None


SCHEMAS = {
    "search": strings("query"),
    "calculate": strings("expression"),
    "weather": strings("city", date="today"),
    "write_file": strings("path", "content"),
    "now": strings(),
    "typed": Typed.model_json_schema(),
    "grow": Node.model_json_schema(),
    "查询.人口": strings("城市"),
}
TOOLS = Toolbox(SCHEMAS, {"tool_1": "查询.人口"})


def outcome(reading):
    """The calls as (name, args) pairs, the answer, or the class Retry."""
    if isinstance(reading, Calls):
        return [(call.name, call.args) for call in reading.calls]
    return reading.text if isinstance(reading, Final) else Retry


@pytest.mark.parametrize(
    ("given", "fitted"),
    [
        ({"count": "3", "ratio": "0.5", "flag": "TRUE"}, {"count": 3, "ratio": 0.5, "flag": True}),
        ({"count": 3.0, "limit": "4.0", "level": "2"}, {"count": 3, "limit": 4, "level": 2}),
        ({"text": 3, "note": 2.5, "limit": "null"}, {"text": "3", "note": "2.5", "limit": None}),
        ({"numbers": '[1, "2"]', "pair": ["1", 2]}, {"numbers": [1, 2], "pair": [1, "2"]}),
        ({"scores": {"a": "1.5"}}, {"scores": {"a": 1.5}}),
        (
            {"tree": "{'size': '1', 'children': [{'size': '2'}]}"},
            {"tree": {"size": 1, "children": [{"size": 2}]}},
        ),
        ({"count": None, "note": None, "Text": "a"}, {"note": None, "text": "a"}),
    ],
)
def test_a_sloppy_value_with_one_reading_is_coerced(given, fitted):
    native = read_native(ModelResponse(tool_calls=[ToolCall("typed", given)]), TOOLS)
    text = read_text(f"Action: typed\nAction Input: {json.dumps(given)}", TOOLS)
    assert repr(native.calls[0].args) == repr(text.calls[0].args) == repr(fitted)


@pytest.mark.parametrize(
    "given",
    [
        {"either": "3", "anything": "3", "note": "null", "other": "3"},
        {"count": "3.5", "flag": "maybe", "ratio": "NaN", "text": True},
        {"count": True, "numbers": "[1, 2", "limit": "007", "ratio": "1e999"},
    ],
)
def test_any_other_value_is_left_for_validation(given):
    assert repr(
        read_native(ModelResponse(tool_calls=[ToolCall("typed", given)]), TOOLS).calls[0].args
    ) == repr(given)


@pytest.mark.parametrize(
    "name", ["查询.人口", "tool_1", "functions.tool_1", "`查询.人口`", "调用查询.人口工具"]
)
def test_a_call_comes_back_under_the_real_name(name):
    assert outcome(read_text(f"行动：{name}\n输入：北京", TOOLS)) == [("查询.人口", {"城市": "北京"})]


def test_a_spelling_that_fits_two_tools_is_not_guessed():
    tools = Toolbox({"get_user": {}, "getUser": {}})
    assert outcome(read_text("Action: getUser", tools)) == [("getUser", {})]
    assert "get_user, getUser" in read_text("Action: GetUser", tools).reason


def test_a_tool_named_finish_is_a_tool():
    tools = Toolbox({"finish": strings("job")})
    assert outcome(read_text("Action: Finish[build]", tools)) == [("finish", {"job": "build"})]


def test_a_schema_that_is_a_reference_still_has_required_arguments():
    assert outcome(read_text("Action: grow(3)", TOOLS)) == [("grow", {"size": 3})]
    assert "size" in read_text("Action: grow()", TOOLS).reason


def test_an_alias_for_no_tool_is_refused():
    with pytest.raises(ValueError, match="serach"):
        Toolbox(SCHEMAS, {"s": "serach"})
