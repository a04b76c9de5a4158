"""Ordinary Python functions as tools. Every model here is scripted."""

from __future__ import annotations

import functools
import math
import sys
import typing
from datetime import date
from enum import Enum
from functools import partial, update_wrapper, wraps
from types import MethodType
from typing import TYPE_CHECKING, Annotated, Any, Optional, Required, Unpack  # noqa: F401 (Any is named in a text)

import pytest
from pydantic import BaseModel, ConfigDict, Field, Strict
from typing_extensions import Doc, TypeAliasType, TypedDict

from rolecall import Approve, ConfigError, Role, Tool, ToolError, run, tool
from rolecall.testing import ScriptedLLM, call
from tests.kit import observations

if TYPE_CHECKING:
    from sqlite3 import Connection

    import rolecall
    from rolecall import RunContext

pytestmark = pytest.mark.anyio


async def seen_by_model(offered, *calls, **options):
    return observations(await run(Role(tools=[offered]), "Go", llm=ScriptedLLM([*calls, "Done"]), **options))


def names(made):
    return list(made.parameters["properties"])


def logged(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def invoices(customer: str, year: int = 2030, **filters: str) -> str:
    """List invoices.

    Args:
        customer: The customer's id.
    """
    return f"{customer} {year!r} {filters}"


OPEN = {
    "name": "invoices",
    "parameters": {"properties": {"year": {"type": "int"}}, "additionalProperties": True},
}
LISTED = {
    "name": "invoices",
    "parameters": {"customer": {"type": "str", "required": True}, "year": {"type": "int"}},
}


@pytest.mark.parametrize(
    "bound",
    [
        partial(invoices, customer="c-1"),
        update_wrapper(partial(invoices, customer="c-1"), invoices),
        partial(update_wrapper(partial(invoices, customer="c-1"), invoices)),
        partial(logged(invoices), customer="c-1"),
        tool(logged(partial(invoices, customer="c-1")), name="invoices"),
        partial(tool(invoices), customer="c-1"),
        Tool.from_schema(OPEN, partial(invoices, customer="c-1")),
        partial(Tool.from_schema(LISTED, invoices), customer="c-1"),
    ],
)
async def test_a_model_neither_sees_nor_replaces_a_bound_keyword(bound):
    assert names(tool(bound)) == ["year"]
    assert tool(bound).description in ("List invoices.", "")
    refused, served = await seen_by_model(bound, call("invoices", customer="c-2"), call("invoices", year="7"))
    assert (
        refused == "Error: Invalid arguments: customer is already set, and cannot be changed. Leave it out."
    )
    assert served == "c-1 7 {}"


async def test_a_bound_argument_may_have_any_type():
    def count(database: Connection, table: str, *, log: Connection):
        return f"{database} {table} {log}"

    bound = update_wrapper(partial(count, "db", log="log"), count)
    assert await seen_by_model(bound, call("count", table="t")) == ["db t log"]


@pytest.mark.parametrize("wrap", [logged, partial, lambda made: partial(made, customer="c-1")])
async def test_a_wrapped_tool_still_needs_its_approval(wrap):
    wrapped, asked = tool(wrap(tool(invoices, approval=True, name="bills"))), []
    args = {"customer": "c-1"} if "customer" in names(wrapped) else {}
    seen = await seen_by_model(
        wrapped, call("bills", **args), on_question=lambda q: asked.append(q) or Approve()
    )
    assert (seen, len(asked), wrapped.description) == (["c-1 2030 {}"], 1, "List invoices.")


async def test_a_bound_keyword_reaches_the_tools_fallback_too():
    @tool(fallback=invoices)
    def live(customer: str):
        raise OSError("down")

    assert await seen_by_model(partial(live, customer="c-1"), call("live")) == ["c-1 2030 {}"]


@pytest.mark.parametrize(
    ("docstring", "rest"),
    [
        ("Args:\n    account (str): Its\n        number.", ""),
        (
            "Args:\n    account: Its number.\n\nReturns:\n    Pence.\n\nNote:\n    Not pending.\n\nAsk first.",
            "Returns:\n    Pence.\n\nNote:\n    Not pending.\n\nAsk first.",
        ),
        (
            "Args:\n    account: Its number.\n    **more: Filters.\n\nExample:\n    account: 12",
            "Args:\n    **more: Filters.\n\nExample:\n    account: 12",
        ),
        (
            "Parameters\n----------\naccount : str\n    Its number.\n\nNotes\n-----\nNot pending.",
            "Notes\n-----\nNot pending.",
        ),
        (":param account: Its\n    number.\n:type account: str\n:returns: Pence.", ":returns: Pence."),
        ("@param account: Its number.\n@return: Pence.", "@return: Pence."),
    ],
)
def test_all_of_a_docstring_reaches_the_model_once(docstring, rest):
    def balance(account: str, **more): ...

    balance.__doc__ = f"A balance.\n\n{docstring}"
    made = tool(balance)
    assert made.description == f"A balance.\n\n{rest}".strip()
    assert made.parameters["properties"]["account"]["description"].split() == ["Its", "number."]


def test_a_callable_object_is_described_by_its_call_method():
    class Doubler:
        def __call__(self, n: int):
            """Double it."""

    assert (tool(Doubler()).description, names(tool(Doubler()))) == ("Double it.", ["n"])


Airline = TypeAliasType("Airline", Annotated[str, "Two letters"])


def test_text_in_annotated_describes_a_parameter():
    @tool
    def flights(
        origin: Annotated[str, "A code"],
        to: Annotated[str, "A city"] | None,
        day: Annotated[int, Field(ge=1), Doc("Of the month")],
        seats: Annotated[int, "At most nine"],
        airline: Airline,
        meal: str = Field("none", description="A diet"),
    ):
        """Flights.

        Args:
            seats: How many.
        """

    described = [part["description"] for part in flights.parameters["properties"].values()]
    assert described == [
        "A code",
        "A city",
        "Of the month",
        "How many.\nAt most nine",
        "Two letters",
        "A diet",
    ]
    assert flights.parameters["properties"]["day"]["minimum"] == 1


@pytest.mark.parametrize(
    "written",
    [
        "RunContext",
        "RunContext[Connection] | None",
        "rolecall.RunContext",
        "Annotated[RunContext, 'The run']",
        Optional["RunContext"],
    ],
)
async def test_a_context_that_only_the_type_checker_imports_is_filled_in(written):
    def points(card: str, context: RunContext | rolecall.RunContext) -> Connection:
        return context.deps[card]

    points.__annotations__["context"] = written
    assert names(tool(points)) == ["card"]
    assert await seen_by_model(points, call("points", card="a"), deps={"a": 5}) == ["5"]


class Units:
    per_mile = 2

    class Trip(BaseModel):
        miles: int

    @classmethod
    @tool
    def under(cls, miles: int):
        return miles * cls.per_mile

    @tool
    @classmethod
    def above(cls, miles: int):
        return miles * cls.per_mile

    @tool
    @staticmethod
    async def static(miles: int):
        return miles * 3

    @tool
    @logged
    def stacked(self: Units, miles: int):
        return miles * self.per_mile

    @logged
    @tool
    def outside(self, miles: int):
        return miles * self.per_mile

    @tool
    def marked(self, trip: Trip):
        return trip.miles

    def plain(self, trip: Trip):
        return trip.miles


class Metric(Units):
    per_mile = 3


@pytest.mark.parametrize(
    "method",
    [
        Metric.under,
        Metric().under,
        MethodType(vars(Units)["under"].__func__, Metric),  # what @classmethod gives from Python 3.13
        Metric.above,
        Metric().above,
        Metric().static,
        Metric().stacked,
        Metric().outside,
    ],
)
async def test_a_method_is_bound_in_any_order_of_decorators(method):
    made = tool(method)
    assert names(made) == ["miles"]
    assert await seen_by_model(method, call(made.name, miles="10")) == ["30"]


async def test_a_methods_annotation_may_name_a_class_inside_its_own():
    assert await Units().marked.run({"miles": 4}) == await tool(Units().plain).run({"miles": 4}) == 4


async def test_decorators_that_cache_or_supply_an_argument_keep_the_types():
    class Counted:
        def __init__(self, function):
            update_wrapper(self, function)

        def __call__(self, *args, **kwargs):
            return self.__wrapped__(*args, **kwargs)

    def connected(function):
        @wraps(function)
        def wrapper(day):
            return function("db", day)

        return wrapper

    @Counted
    @functools.cache
    @connected
    def sales(database: Connection, day: date):
        return f"{database} {day.year}"

    assert await seen_by_model(sales, call("sales", day="2031-05-06")) == ["db 2031"]


class Room(Enum):
    twin = "twin"


class Stay(BaseModel):
    model_config = ConfigDict(strict=True)
    arrive: date
    room: Room
    nights: tuple[int, int] = (1, 1)


async def test_a_strict_type_takes_what_its_schema_allows_and_no_more():
    @tool
    def reserve(stay: Stay, paid: Annotated[date, Strict()] = date.min):
        return f"{stay.arrive.year} {stay.room.name} {stay.nights} {paid.year}"

    stay = {"arrive": "2031-05-06", "room": "twin", "nights": [1, 2]}
    assert await reserve.run(stay, "2030-01-01") == "2031 twin (1, 2) 2030"
    assert await reserve.run(Stay(arrive=date(2032, 1, 1), room=Room.twin)) == "2032 twin (1, 1) 1"
    with pytest.raises(ToolError, match=r"^Invalid arguments: stay\.nights\.0: [^;]*The parameters"):
        await reserve.run(stay | {"nights": ["1", 2]})


class Bird(TypedDict):
    name: str


class OldBird(typing.TypedDict):
    name: str


async def test_a_typed_dict_works_or_the_error_says_what_to_import():
    def ring(bird: Bird):
        return bird["name"]

    assert await tool(ring).run({"name": "wren"}) == "wren"
    ring.__annotations__["bird"] = OldBird
    if sys.version_info >= (3, 12):
        assert await tool(ring).run({"name": "wren"}) == "wren"
    else:
        with pytest.raises(ConfigError, match=r'"bird".*typing_extensions\.TypedDict'):
            tool(ring)


async def test_a_typed_dict_as_output_works_or_the_error_says_what_to_import():
    if sys.version_info >= (3, 12):
        result = await run(Role(output=OldBird), "Which?", llm=ScriptedLLM([{"name": "wren"}]))
        assert result.output == {"name": "wren"}
    else:
        with pytest.raises(ConfigError, match=r"typing_extensions\.TypedDict"):
            Role(output=OldBird)


class Filters(TypedDict, total=False):
    status: Required[Annotated[str, "Open or paid"]]
    since: date
    customer: str


async def test_unpacked_keywords_are_offered_by_name():
    def search(**filters: Unpack[Filters]):
        return repr(filters)

    bound = partial(search, customer="c-1")
    assert (names(tool(bound)), tool(bound).parameters["required"]) == (["status", "since"], ["status"])
    assert tool(bound).parameters["properties"]["status"]["description"] == "Open or paid"
    calls = call("search", status="open"), call("search", status="paid", since="2031-05-06"), call("search")
    few, more, none = await seen_by_model(bound, *calls)
    assert few == "{'customer': 'c-1', 'status': 'open'}"
    assert "'since': datetime.date(2031, 5, 6)" in more and "status: Field required" in none


async def test_typed_star_args_are_offered_as_a_list():
    def total(unit: str, *numbers: float, digits: int = 1):
        return f"{round(sum(numbers), digits)} {unit}"

    calls = call("total", unit="m", numbers=[1, "2.26"]), call("total", unit="m")
    assert await seen_by_model(total, *calls) == ["3.3 m", "0 m"]


@pytest.mark.parametrize("written", ["Any", "object", "Connection", "Units", "RunContext"])
async def test_star_args_that_a_model_cannot_write_are_left_out(written):
    def ping(*args):
        return len(args)

    ping.__annotations__["args"] = written
    assert (names(tool(ping)), await tool(ping).run()) == ([], 0)


def needs_user(function):
    @wraps(function)
    def wrapper(user, *args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def unimported(table: str, database: Connection): ...


def unwritable(table: str, lock: Units): ...


def worded(city): ...


worded.__annotations__["city"] = "the name of a city"


def careless(function):
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (unimported, "\"database\": name 'Connection' is not defined.*TYPE_CHECKING"),
        (unwritable, 'cannot write, "lock".*functools.partial'),
        (worded, '"city".*Annotated'),
        (careless(invoices), "parameters of invoices.*functools.wraps"),
        (wraps(invoices)(lambda *args: invoices(*args)), "takes no keywords"),
        (needs_user(invoices), 'its decorator needs "user"'),
        (Units.stacked, r"tools=\[instance.stacked\]"),
        (partial(worded, town="Oslo"), "worded cannot be read"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(given, reason):
    with pytest.raises(ConfigError, match=reason):
        Role(tools=[given])


def test_a_tuple_has_items_and_infinity_is_left_out():
    @tool
    def plot(point: tuple[float, float], rows: list[tuple[str, int]] | None, most: float = math.inf): ...

    point, rows, most = plot.parameters["properties"].values()
    assert (point["items"], most) == ({"type": "number"}, {"type": "number"})
    assert rows["anyOf"][0]["items"]["items"] == {"anyOf": [{"type": "string"}, {"type": "integer"}]}


async def test_a_pattern_that_servers_refuse_is_put_into_words_and_still_checked():
    @tool
    def greet(
        name: Annotated[str, Field(pattern=r"^\p{L}+$")], pattern: Annotated[str, Field(pattern="^a")] = "a"
    ):
        return name

    name, pattern = greet.parameters["properties"].values()
    assert name == {"type": "string", "description": r"It must match the regular expression ^\p{L}+$"}
    assert (pattern["pattern"], await greet.run("李")) == ("^a", "李")
    with pytest.raises(ToolError, match="should match pattern"):
        await greet.run("4")


BY_ID = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
BY_URL = {"properties": {"url": {"type": "string"}}, "required": ["url"]}
BOTH = BY_ID["properties"] | BY_URL["properties"]


@pytest.mark.parametrize(
    ("schema", "required"),
    [
        ({"properties": BOTH, "anyOf": [{"required": ["id"]}, {"required": ["url"]}]}, None),
        ({"oneOf": [BY_ID, {"$ref": "#/$defs/url"}], "$defs": {"url": BY_URL}}, None),
        ({"allOf": [BY_ID, {"properties": BY_URL["properties"]}]}, ["id"]),
        ({"$ref": "#/$defs/top", "$defs": {"top": {"properties": BOTH, "required": ["id"]}}}, ["id"]),
    ],
)
async def test_a_choice_at_the_top_is_offered_as_one_object_and_still_checked(schema, required):
    ticket = Tool.from_schema(
        {"name": "ticket", "inputSchema": {"type": "object", **schema}}, lambda **args: args
    )
    llm = ScriptedLLM([call("ticket", id="7", url=None), call("ticket"), "Done"])
    found, refused = observations(await run(Role(tools=[ticket]), "Go", llm=llm))
    offered = llm.requests[0].tools[0]["function"]["parameters"]
    assert not offered.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    assert (offered["properties"], offered.get("required")) == (BOTH, required)
    assert found == '{"id":7}'
    assert "id is required" in refused
