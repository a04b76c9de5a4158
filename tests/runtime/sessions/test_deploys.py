"""A conversation under changed code, through a session and through `dump_state`. The models are scripted."""

import json
from collections import namedtuple
from dataclasses import dataclass, field, make_dataclass
from datetime import date
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, create_model

from rolecall import ConfigError, JournalError, OpenAIChat, Role, Team, run
from rolecall.testing import ScriptedLLM, call
from tests.kit import add, contents, doing, prompt

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["session", "dump"])
def turn(request):
    """Takes the conversation's next turn with a target, and gives the prompt that was sent last."""
    dumps = []

    async def turn(target, text="Hi.", script=("Ok.",) * 3):
        llm = ScriptedLLM(script)
        if request.param == "session":
            await run(target, text, llm=llm, journal="runs.db", session="s")
        else:
            if dumps:
                target.load_state(json.loads(dumps[-1]))
            await run(target, text, llm=llm)
            dumps.append(json.dumps(target.dump_state()))
        return prompt(llm.requests[-1]) if llm.requests else ""

    return turn


def desk(sets=None, **declared):
    """A class named Desk with these fields, whose turn assigns `sets`."""

    class Base(Role):
        async def _observe(self):
            for name, value in (sets or {}).items():
                setattr(self, name, value)
            return await super()._observe()

    return create_model("Desk", __base__=Base, **declared)


async def test_prompts_tools_and_roles_may_change(turn):
    old = [Role(name="A", system_prompt="Old.", tools=[add]), Role(name="Gone", watch=["A"])]
    await turn(Team(old), "Sum.", [call("add", a=1, b=2), "Three.", "Seen."])
    seen = await turn(Team([Role(name="New", watch=[]), Role(name="A", system_prompt="New.")]), "Again.")
    assert seen.split("\n") == ["New.", "Sum.", "", "3", "Three.", "Again."]


async def test_a_role_may_be_renamed_or_become_a_team(turn):
    await turn(Role(name="Old"), "First.")
    await turn(Role(name="New"), "Second.")
    assert (await turn(Team([Role(name="New")]), "Third.")).endswith("First.\nOk.\nSecond.\nOk.\nThird.")


async def test_a_conversation_whose_holder_is_gone_goes_back_to_the_first_role(turn):
    await turn(Role(name="A", handoffs=[Role(name="B")]), "First.", [call("transfer_to_B"), "Ok."])
    assert "You are A." in await turn(Role(name="A"))


async def test_fields_may_come_and_go(turn):
    await turn(desk({"kept": 5, "gone": 5, "extra": {date(2020, 1, 2)}}, kept=(int, 0), gone=(int, 0))())
    await turn(role := desk(kept=(int | None, None), new=(str, "n"))())
    assert (role.kept, role.new, role.extra) == (5, "n", {date(2020, 1, 2)}) and not hasattr(role, "gone")


async def test_a_field_that_the_conversation_never_changed_follows_the_code(turn):
    fields = dict.fromkeys(("given", "changed", "once", "default"), (str, "old"))
    fields["ticket"] = (UUID, Field(default_factory=uuid4))
    await turn(first := desk({"changed": "in talk"}, **fields)(given="1", changed="1", once="1"))
    for value in "23":
        await turn(role := desk(**fields | {"default": (str, value)})(given=value, changed=value))
        assert (role.given, role.changed, role.once, role.default) == (value, "in talk", "1", value)
        assert role.ticket == first.ticket


async def test_what_a_turn_changed_in_the_set_up_lasts(turn):
    await turn(desk({"permissions": {"add": "deny"}, "constraints": "Be brief."})(tools=[add]))
    for _ in range(2):
        seen = await turn(desk()(tools=[add]), script=[call("add", a=1, b=2), "No."])
        assert "Be brief." in seen and "Permission denied" in seen.splitlines()[-1]


@pytest.mark.parametrize("value, old, new", [(5, int, str), ("5", str, int), (["a"], list[str], list[int])])
async def test_a_changed_type_is_an_error_that_names_the_field_and_loses_nothing(turn, value, old, new):
    await turn(desk({"total": value}, total=(old, None))(), "First.")
    with pytest.raises(JournalError, match=r'Desk .* "total"'):
        await turn(desk(total=(new, None))(), "Lost.")
    seen = await turn(role := desk(total=(old, None))(), "Second.")
    assert role.total == value and seen.endswith("First.\nOk.\nSecond.")


async def test_a_value_that_was_off_its_type_all_along_still_loads(turn):
    await turn(desk({"total": 2.5}, total=(int, 0))())
    await turn(role := desk(total=(int, 0))())
    assert role.total == 2.5


@pytest.mark.parametrize("as_dataclass", [False, True])
async def test_the_fields_of_a_stored_model_follow_the_same_rules(turn, as_dataclass):
    def order(annotations, **defaults):
        body = {"__annotations__": annotations, "__module__": __name__, **defaults}
        cls = type("Order", () if as_dataclass else (BaseModel,), body)
        globals()["Order"] = dataclass(cls) if as_dataclass else cls
        return globals()["Order"]

    old = order({"number": int, "gone": int})
    await turn(desk({"orders": [old(number=7, gone=1)]}, orders=(list[old], []))())
    new = order({"number": int, "note": str}, note="none")
    await turn(role := desk(orders=(list[new], []))())
    assert role.orders == [new(number=7)]
    for annotations, name in [
        ({"number": str}, "orders.number"),
        ({"number": int, "day": date}, "orders.day"),
    ]:
        with pytest.raises(JournalError, match=f'"{name}"'):
            await turn(desk(orders=(list[order(annotations)], []))())


def define(cls):
    """Put a class in this module, as a deploy would."""
    cls.__module__ = __name__
    globals()[cls.__name__] = cls
    return cls


@pytest.mark.parametrize("slots", [False, True])
async def test_a_stored_dataclass_gains_fields_with_defaults_and_loses_removed_ones(turn, slots):
    old = define(make_dataclass("Order", ["number", "gone"], slots=slots))
    await turn(desk({"orders": [old(7, 1)]}, orders=(list, []))())
    added = [("note", str, "none"), ("lines", list, field(default_factory=list))]
    new = define(make_dataclass("Order", ["number", *added], slots=slots))
    await turn(role := desk(orders=(list, []))())
    assert role.orders == [new(7, "none", [])]


async def test_a_dataclass_is_stored_before_all_its_fields_are_set(turn):
    order = define(make_dataclass("Order", ["number", ("total", int, field(init=False))]))
    await turn(desk({"orders": [order(7)]}, orders=(list, []))())
    await turn(role := desk(orders=(list, []))())
    assert vars(role.orders[0]) == {"number": 7}


@pytest.mark.parametrize(
    ("names", "defaults", "expected"),
    [
        ("price count", None, {"price": 30, "count": 2}),
        ("price", None, {"price": 30}),
        ("count price note", ["none"], {"count": 2, "price": 30, "note": "none"}),
        ("amount price", None, {"amount": 2, "price": 30}),
    ],
    ids=["reordered", "removed", "added", "renamed"],
)
async def test_a_stored_named_tuple_s_values_keep_their_meaning(turn, names, defaults, expected):
    await turn(desk({"lines": [define(namedtuple("Line", "count price"))(2, 30)]}, lines=(list, []))())
    define(namedtuple("Line", names, defaults=defaults))
    await turn(role := desk(lines=(list, []))())
    assert role.lines[0]._asdict() == expected


async def test_a_stored_named_tuple_that_lacks_a_field_is_refused(turn):
    await turn(desk({"lines": [define(namedtuple("Line", "count price"))(2, 30)]}, lines=(list, []))())
    define(namedtuple("Line", "count price day"))
    with pytest.raises(JournalError, match=r'"lines".*Line with the fields count, price'):
        await turn(desk(lines=(list, []))())


async def test_a_field_that_held_a_removed_role_loses_only_that(turn):
    def team(*names):
        async def rotate(role):
            role.queue = role.queue[::-1]

        others = [Role(name=name, watch=[]) for name in names]
        return Team([doing(rotate, queue=others), *others])

    await turn(team("A", "B", "C"))
    await turn(last := team("A", "C"))
    assert last.roles["Doer"].queue == [last.roles["A"], last.roles["C"]]


async def test_a_role_that_was_hired_comes_back(turn):
    async def hire(role):
        if "Temp" not in role.rc.env.roles:
            role.rc.env.add_role(Role(name="Temp", goal="Help out", watch=["Doer"]))
        return role.rc.news[0].content

    for text in ("One.", "Two.", "Three."):
        seen = await turn(Team([doing(hire)]), text)
    assert "Help out" in seen and seen.endswith("Doer: One.\nOk.\nDoer: Two.\nOk.\nDoer: Three.")


async def test_hired_roles_come_back_though_their_arguments_could_not_be_stored(turn):
    class Temp(Role):
        def __init__(self, namer):
            super().__init__(name=namer(), watch=["Doer"])

    async def hire(role):
        if len(role.rc.env.roles) == 1:
            role.rc.env.add_roles([Temp(lambda: "One"), Temp(lambda: "Two")])
        return "Go."

    for _ in range(3):
        await turn(team := Team([doing(hire)]))
    assert {name: len(role.get_memories()) for name, role in team.roles.items()} == {
        "Doer": 6,
        "One": 6,
        "Two": 6,
    }


async def test_load_state_replaces_the_past_and_takes_json_text():
    blank, role = Role().dump_state(), desk({"name_given": "Ann", "goal": "Serve Ann"})()
    await run(role, "I am Ann.", llm=ScriptedLLM(["Hello."]))
    text = json.dumps(role.dump_state())
    role.load_state(blank)
    assert not (role.get_memories() or role.goal or hasattr(role, "name_given"))
    role.load_state(text)
    assert contents(role.get_memories()) == ["I am Ann.", "Hello."] and not role.clone().get_memories()


async def test_no_key_is_dumped():
    key = "sk-0123456789abcdefghij"
    role = doing(lambda role: add.run(1, 2), llm=OpenAIChat("m", api_key=key), api_key=key)
    await run(role, f"My key is {key}")
    assert "My key is" in json.dumps(role.dump_state()) and key not in json.dumps(role.dump_state())


@pytest.mark.parametrize("data", [None, "{", [], {}, {"version": 1, "kind": "role", "parts": {"Role": 3}}])
def test_other_data_is_refused(data):
    with pytest.raises(ConfigError, match="what dump_state gave"):
        Role().load_state(data)


def test_a_newer_state_is_refused():
    with pytest.raises(JournalError, match="Upgrade rolecall"):
        Role().load_state({"version": 2})
