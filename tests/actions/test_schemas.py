import json
import pickle
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rolecall import ReAct, Role, run
from rolecall.actions.tool import Tool
from rolecall.actions.validation import Validator
from rolecall.errors import ConfigError, ToolError
from rolecall.testing import ScriptedLLM, call

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
NAMED = {"name": "weather", "description": "Today's."}
ORDER = {
    "type": "dict",
    "properties": {
        "size": {"enum": ["S", "M"]},
        "note": {"type": "str"},
        "lines": {"type": "list", "items": {"$ref": "#/$defs/line"}, "minItems": 1},
    },
    "required": ["lines"],
    "$defs": {"line": {"properties": {"count": {"type": "int", "minimum": 1}}, "required": ["count"]}},
}


def made(schema, **options):
    return Tool.from_schema(schema, lambda **args: args, **options)


@pytest.mark.parametrize(
    "schema",
    [
        NAMED | {"parameters": CITY},
        NAMED | {"inputSchema": CITY, "annotations": {}},
        NAMED | {"input_schema": CITY},
        NAMED | {"type": "function", "parameters": CITY},
        {"type": "function", "function": NAMED | {"parameters": CITY}},
        NAMED | {"parameters": {"city": {"type": "String", "required": True}}},
        NAMED | CITY,
    ],
)
def test_each_usual_wrapping_gives_the_same_tool(schema):
    before = json.dumps(schema)
    tool = made(schema)
    assert (tool.name, tool.description, tool.parameters) == ("weather", "Today's.", CITY)
    assert json.dumps(schema) == before


def test_a_bare_schema_takes_a_name_and_a_function_may_have_no_parameters():
    assert made(CITY, name="weather").parameters == CITY
    assert made(NAMED).parameters == {"type": "object", "properties": {}}
    assert made({"type": "object"}, name="open").signature.check({"any": 1}) == {"any": 1}


@pytest.mark.parametrize(
    ("loose", "valid"),
    [
        ({"type": "float", "optional": True}, {"type": "number"}),
        ({"type": "any"}, {}),
        (
            {"type": "tuple", "items": ["int"]},
            {"type": "array", "prefixItems": [{"type": "integer"}], "items": {}},
        ),
        ({"type": "List[int]"}, {"type": "array", "items": {}}),
        ({"type": "HashMap", "nullable": True}, {"type": ["object", "null"]}),
        ({"type": "str | None"}, {"type": ["string", "null"]}),
        ({"type": "array", "enum": ["a"]}, {"type": "array", "items": {"enum": ["a"]}}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"default": {"type": "dict"}}, {"default": {"type": "dict"}}),
    ],
)
def test_loose_schemas_become_valid_whatever_a_parameter_is_called(loose, valid):
    names = ("type", "optional", "required", "properties")
    tool = made({"type": "dict", "properties": dict.fromkeys(names, loose)}, name="f")
    assert tool.parameters["properties"] == dict.fromkeys(names, valid)
    jsonschema.Draft202012Validator.check_schema(tool.parameters)


@pytest.mark.parametrize(
    ("schema", "problem"),
    [
        (CITY, 'no "name"'),
        ("weather", "is a dict"),
        (NAMED | {"params": CITY}, 'no "parameters"'),
        (NAMED | {"parameters": ["city"]}, "must be a schema"),
        (NAMED | {"parameters": {"type": "string"}}, "must be an object"),
        (NAMED | {"parameters": {"properties": {"a": 3}}}, r"parameters\.a must be a schema"),
        (NAMED | {"parameters": {"properties": {"a": {"type": int}}}}, "plain JSON"),
    ],
)
def test_what_is_no_schema_is_refused(schema, problem):
    with pytest.raises(ConfigError, match=problem):
        made(schema)


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ({}, "lines is required"),
        ({"lines": []}, "lines must have at least 1 items"),
        ({"lines": [{"count": 1}, {}]}, "lines[1].count is required"),
        ({"lines": [{"count": True}]}, "lines[0].count must be of type integer, not true"),
        ({"lines": [{"count": 0}]}, "lines[0].count must be at least 1, not 0"),
        ({"lines": [{"count": 1}], "size": "L"}, 'size must be one of ["S", "M"], not "L"'),
        ({"lines": [{"count": 1}], "notes": ""}, 'no parameter notes (Did you mean "note"?)'),
    ],
)
def test_invalid_arguments_say_what_to_change(args, problem):
    with pytest.raises(ToolError, match=re.escape(problem)):
        made(ORDER, name="order").signature.check(args)


@pytest.mark.anyio
async def test_a_sloppy_value_gets_its_type_and_a_needless_null_is_dropped():
    assert await made(ORDER, name="order").run(lines=[{"count": "2"}], note=None) == {"lines": [{"count": 2}]}


def test_a_schema_that_refers_to_itself_without_end_is_an_error_and_no_crash():
    tool = made({"properties": {"a": {"type": "integer", "$ref": "#/properties/a"}}}, name="f")
    with pytest.raises(ToolError, match="too deeply"):
        tool.signature.check({"a": 1})


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ({"pattern": r"^\p{L}+$"}, "é"),
        ({"patternProperties": {r"\p{L}": {}}, "additionalProperties": False}, {"é": 1}),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, 1),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "oneOf": [{}, {}]}, 1),
        ({"format": "email", "x-order": 1, "multipleOf": 0.01, "not": {}}, 0.07),
        ({"minimum": "1", "enum": [], "anyOf": []}, 0),
        ({"$ref": "#/$defs/missing"}, 1),
        ({"$id": 3, "$ref": 3}, 1),
        ({"type": "array", "items": {"type": "integer"}}, (1, 2)),
    ],
)
def test_a_rule_that_cannot_be_applied_allows_the_call_and_the_other_rules_still_hold(part, value):
    signature = made({"properties": {"a": part, "b": {"type": "integer"}}}, name="f").signature
    assert json.dumps(signature.check({"a": value})) == json.dumps({"a": value})
    with pytest.raises(ToolError, match=r"arguments: b must be of type integer, not \"x\"\. "):
        pickle.loads(pickle.dumps(signature)).check({"a": value, "b": "x"})  # noqa: S301


def test_a_reference_to_another_document_is_never_opened(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("urllib.request.urlopen", opened.append)
    (tmp_path / "other.json").write_text('{"type": "string"}')
    tool = made({"properties": {"a": {"$ref": (tmp_path / "other.json").as_uri()}}}, name="f")
    assert (tool.signature.check({"a": 1}), opened) == ({"a": 1}, [])


def test_a_value_that_fits_no_branch_is_told_what_each_wants():
    tool = made({"properties": {"a": {"oneOf": [{"const": "all"}, {"minimum": 1}]}}}, name="f")
    with pytest.raises(
        ToolError, match=re.escape('a must be one of ["all"], not 0, or a must be at least 1')
    ):
        tool.signature.check({"a": 0})


KEYS = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.0, 2.5, "", "a", "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=3,
)
RULES = [{"type": kind} for kind in ("object", "array", "string", "integer", "number", "boolean", "null")]
RULES += [{"enum": [1, "a"]}, {"const": True}, {"minimum": 1}, {"exclusiveMaximum": 2}, {"maxLength": 1}]
RULES += [{"pattern": "b$"}, {"required": ["a"]}, {"minItems": 1}, {"additionalProperties": False}]
SCHEMAS = st.recursive(
    st.sampled_from(RULES),
    lambda inner: st.one_of(
        st.builds(lambda a, b: {"properties": {"a": a}, "additionalProperties": b}, inner, inner),
        st.builds(lambda a, b: {"prefixItems": [a], "items": b}, inner, inner),
        st.builds(lambda key, a, b: {key: [a, b]}, st.sampled_from(["anyOf", "allOf"]), inner, inner),
    ),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=150)
@given(SCHEMAS, st.lists(VALUES, min_size=4, max_size=4))
def test_validation_agrees_with_the_jsonschema_package(schema, values):
    for value in values:
        is_valid = jsonschema.Draft202012Validator(schema).is_valid(value)
        assert is_valid == (not Validator(schema).problems(value))


def chosen(allowed):
    """BFCL lists the values that it accepts for each argument, and "" where one may be left out."""
    if isinstance(allowed, dict):
        return {key: chosen(values[0]) for key, values in allowed.items() if values and values[0] != ""}
    return list(map(chosen, allowed)) if isinstance(allowed, list) else allowed


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("protocol", ["native", "text"])
async def test_every_bfcl_function_is_offered_and_called_with_its_ground_truth(shared, protocol):
    rows = [json.loads(line) for line in (shared / "data/bfcl.jsonl").read_text().splitlines()]
    assert rows
    for row in rows:
        truth = [(name, chosen(args)) for one in row["ground_truth"] for name, args in one.items()]
        tools = [made(function) for function in row["function"]]

        def native(request, truth=truth, tools=tools):
            specs = [spec["function"] for spec in request.tools]
            for spec in specs:
                assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", spec["name"])
                jsonschema.Draft202012Validator.check_schema(spec["parameters"])
            on_wire = {tool.name: spec["name"] for tool, spec in zip(tools, specs, strict=True)}
            return [call(on_wire[name], **args) for name, args in truth]

        texts = [f"Action: {name}\nAction Input: {json.dumps(args)}" for name, args in truth]
        llm = ScriptedLLM([native, "Done"] if protocol == "native" else [*texts, "Final Answer: Done"])
        result = await run(Role(tools=tools, mode=ReAct(protocol=protocol)), "Go", llm=llm)
        seen = [step for step in result.trace if step.kind == "observation"]
        assert not [step.text for step in seen if step.error], row["id"]
        assert [(step.name, json.loads(step.text)) for step in seen] == truth, row["id"]
