"""A value that is saved arrives the same after loading, or saving says that it will not. No model is called."""

import math
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

import pytest
from pydantic import BaseModel, Secret, SecretBytes, SecretStr, field_serializer

from rolecall import SOP, Action, ConfigError, Limits, Step, run_sync, tool

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
DAY = date(2027, 1, 31)


class Order(BaseModel):
    name: str
    due: date = DAY


class Size(Enum):
    big = "big"


class SummerTime(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=2 if 3 < moment.month < 11 else 1)


class Login(BaseModel):
    password: SecretStr

    @field_serializer("password")
    def reveal(self, password):
        return password.get_secret_value()


@dataclass
class Account:
    logins: list[Login]


class Send(Action):
    async def run(self, value: date):
        return repr(value)


def taking(annotation):
    def take(value: annotation, other: int = 0):
        return repr(value)

    return tool(take)


def passing(value, annotation=Any, **keys):
    return SOP(steps=[Step(id="a", tool=taking(annotation), args={"value": value}, **keys)])


def loaded(sop):
    sop.save("saved.yaml")
    return SOP.load("saved.yaml", tools=[step.tool for step in sop.steps if step.tool])


RESTORED = [
    (math.inf, float),
    (math.nan, float),
    (10**40, int),
    ({1: "甲"}, dict[int, str]),
    (DAY, date),
    (Decimal("1.10"), Decimal),
    (Order(name="茶"), Order),
    (Size.big, Size),
    ((1, 2), tuple[int, int]),
    ({1}, set[int]),
    (b"x", bytes),
    ([{"at": Path("文")}], list[dict[str, Path]]),
]


@pytest.mark.parametrize(("value", "annotation"), RESTORED)
def test_an_argument_gives_a_warning_unless_its_annotation_restores_it(value, annotation):
    assert run_sync(loaded(passing(value, annotation))).answer == repr(value)
    with pytest.warns(UserWarning, match='argument "value" of step "a" will not be the same'):
        assert run_sync(loaded(passing(value))).answer != repr(value)


def test_plain_data_is_saved_without_a_warning():
    value = ["007", "1.10", "null", "inf", "", "$${x}", 1e20, 1e-7, -0.0, True, None, {"<<": {"1": 2}}]
    assert loaded(passing(value)).steps[0].args == {"value": value}


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (DAY, date | str),
        ({1: "a", "1": "b"}, dict[int | str, str]),
        (Order(name="${input}"), Order),  # in a file, that text becomes a reference
        (datetime(2027, 1, 31, tzinfo=SummerTime()), datetime),
    ],
)
def test_an_annotation_that_gives_another_value_does_not_prevent_the_warning(value, annotation):
    with pytest.warns(UserWarning, match='argument "value" of step "a"'):
        passing(value, annotation).to_yaml()


def test_references_do_not_hide_that_an_annotation_restores_a_value():
    args = {"value": ("${input}", datetime(2027, 1, 31, tzinfo=UTC)), "other": "${input}"}
    sop = SOP(steps=[Step(id="a", tool=taking(tuple[int, datetime]), args=args)])
    assert run_sync(loaded(sop), "7").answer.startswith("(7, datetime.datetime(2027, 1, 31")


def test_an_actions_annotation_restores_nothing_and_a_nested_step_is_named_in_full():
    inner = SOP(steps=[Step(id="a", action=Send, args={"value": DAY})])
    with pytest.warns(UserWarning, match='argument "value" of step "outer/a"'):
        SOP(steps=[Step(id="outer", sop=inner)]).to_yaml()


@pytest.mark.parametrize(
    "secret",
    [
        SecretStr("hunter2"),
        SecretBytes(b"hunter2"),
        Secret[str]("hunter2"),
        {"accounts": [Account([Login(password="hunter2")])]},
    ],
)
def test_a_secret_is_never_written_and_gives_a_warning(secret):
    steps = [Step(id="a", tool=taking(Any), args={"value": secret, "other": "${item}"}, for_each=[secret])]
    with pytest.warns(UserWarning, match="holds a secret") as caught:
        text = SOP("flow", steps, result=secret).to_yaml()
    said = [str(warning.message) for warning in caught]
    assert [each.partition(" holds")[0] for each in said] == [
        'The argument "value" of step "a"',
        'The for_each of step "a"',
        'The result of "flow"',
    ]
    assert "hunter2" not in text + "".join(said)


def test_an_annotation_cannot_restore_a_secret_and_the_original_keeps_it():
    login = Login(password="hunter2")
    with pytest.warns(UserWarning, match="holds a secret"):
        passing(login, Login).to_yaml()
    assert login.password.get_secret_value() == "hunter2"


def test_a_models_private_cycle_and_lock_do_not_prevent_saving():
    class Connection(Login):
        _held: list

    connection = Connection(password="hunter2")
    connection._held = [threading.Lock()]
    connection._held.append(connection._held)
    with pytest.warns(UserWarning, match="holds a secret"):
        assert "password: '**********'" in passing(connection).to_yaml()


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({"tool": taking(Order), "args": {"value": "${item}"}}, False),
        ({"tool": taking(Any), "args": {"value": "${item.name}"}}, False),
        ({"prompt": "Make ${item.name}."}, False),
        ({"tool": taking(Any), "args": {"value": "${item}"}}, True),
        ({"tool": taking(Any), "args": {"value": ["${item.due}"]}}, True),
        ({"prompt": "Go.", "when": "item.due == '2027-01-31'"}, True),
        ({"sop": SOP(steps=[Step(id="b", prompt="${input}")])}, True),
    ],
)
def test_items_give_a_warning_if_the_step_would_see_the_change(keys, changes):
    sop = SOP(steps=[Step(id="a", for_each=[Order(name="茶")], **keys)])
    if changes:
        with pytest.warns(UserWarning, match='for_each of step "a" will not be the same'):
            sop.to_yaml()
    else:
        assert "due: '2027-01-31'" in sop.to_yaml()


def test_a_result_that_changes_gives_a_warning():
    with pytest.warns(UserWarning, match='result of "flow" will not be the same'):
        SOP("flow", [Step(id="a", prompt="x")], result={1: "${a}"}).to_yaml()


@pytest.mark.parametrize(
    "sleep", [1e-5, -5, 0, 1.5, timedelta(days=2), DAY, datetime(2027, 1, 31, tzinfo=UTC)]
)
def test_times_and_limits_load_as_they_were(sleep):
    steps = [Step(id="a", sleep=sleep), Step(id="b", prompt="x", timeout=math.inf)]
    sop = SOP(steps=steps, limits=Limits(max_cost=math.inf))
    again = loaded(sop)
    assert (again.steps, again.limits) == (sop.steps, sop.limits)


@pytest.mark.parametrize("value", [object(), b"\xff"])
def test_a_value_that_cannot_be_written_is_named_and_no_file_is_made(value):
    with pytest.raises(ConfigError, match='argument "value" of step "a" cannot be saved'):
        passing(value).save("saved.yaml")
    assert not Path("saved.yaml").exists()


def test_a_file_that_will_not_load_gives_a_warning():
    value = []
    for _ in range(60):
        value = [value]
    with pytest.warns(UserWarning, match="will not load. It is nested too deeply"):
        passing(value).to_yaml()
