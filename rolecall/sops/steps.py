"""What an SOP is written in. Python and YAML have the same keys, and `rolecall schema` is made from these."""

from __future__ import annotations

import re
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, WithJsonSchema

from rolecall.bases import Setup
from rolecall.clock import end_of_sleep, seconds_in
from rolecall.graph.executor import CONCURRENCY
from rolecall.graph.references import references
from rolecall.limits import Limits

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from rolecall.actions.action import Action
    from rolecall.roles import Role

FORMAT_VERSION = 2
KEYS_OF_VERSION_2 = ("wait", "sleep", "fail", "undo", "on_error", "added", "removed")  # and a loop's on_max
ROLE_KEYS_OF_VERSION_2 = ("desc", "memory_tokens", "max_react_loop")
MOST_STEPS = 20_000
KINDS = ("tool", "action", "approve", "sop", "wait", "sleep", "fail")
TEMPLATES = (
    "prompt",
    "args",
    "approve",
    "for_each",
    "wait",
    "sleep",
    "fail",
)  # the keys that take references


class Workflow(Setup):
    """The base of SOP, for the checks that come before that class."""


def _several(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return [item.id if isinstance(item, Step) else item for item in values]


def _condition(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _seconds(value: Any) -> Any:
    """Any other value is left to the field's own checks."""
    has_unit = isinstance(value, timedelta) or (
        isinstance(value, str) and re.fullmatch(r"\s*[\d.]+\s*[^\W\d]+\s*", value)
    )
    return seconds_in(value, "It") if has_unit or isinstance(value, date) else value


def _sleep(value: Any) -> Any:
    """A reference or a date stays as text, and a length becomes seconds."""
    if isinstance(value, str) and references(value):
        return value
    end_of_sleep(value)
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str) and "-" in value else seconds_in(value, "It")


_ID = {"type": ["string", "number", "boolean"]}
Id = Annotated[str, WithJsonSchema(_ID)]
Name = Annotated[Any, WithJsonSchema({"type": "string"})]
_NAMES = {"type": ["string", "array"], "items": {"type": "string"}}
Names = Annotated[list[Any], BeforeValidator(_several), WithJsonSchema(_NAMES)]
Expression = Annotated[str, BeforeValidator(_condition), WithJsonSchema({"type": ["string", "boolean"]})]
_TIME = {"type": ["number", "string"]}
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds), WithJsonSchema(_TIME)]
Sleep = Annotated[float | str, BeforeValidator(_sleep), WithJsonSchema(_TIME)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Repeat(_Strict):
    """Run again from `back_to` (by default, this step) until a condition holds, `max` times in all at most."""

    back_to: Id | None = None
    until: Expression | None = None
    """The condition that ends the loop."""
    max: int = Field(ge=1)
    on_max: Literal["continue", "fail"] = Field(
        default="continue", description="What a loop that runs out does."
    )
    """Whether the SOP goes on or the step fails, if `until` is still false after `max` passes."""


class Step(_Strict):
    """One step: `role` and `prompt`, `tool` and `args`, an `action`, an `approve` question, a nested `sop`,
    a signal to `wait` for, a time to `sleep`, or a reason to `fail`.
    """

    id: Id
    role: Name = Field(
        default=None, description="Who does it. With a tool or action, whose permissions and model apply."
    )
    prompt: str | None = Field(
        default=None, description="For a role or action; or the input of a nested SOP."
    )
    tool: Name = Field(
        default=None, description="A built-in name, module:function, or the name of one in `tools`."
    )
    args: dict[str, Any] | None = None
    action: Name = Field(default=None, description="module:ActionClass")
    approve: str | None = Field(default=None, description="A question that a person must approve.")
    sop: Annotated[Any, WithJsonSchema({"anyOf": [{"type": "string"}, {"type": "object"}]})] = None
    wait: str | None = Field(default=None, description="The name of a signal. Its value is the result.")
    sleep: Sleep | None = Field(
        default=None, description="Seconds, a length such as 2d, a date, or a reference."
    )
    fail: str | None = Field(default=None, description="Fail the SOP, for this reason.")
    needs: Annotated[
        list[Id], BeforeValidator(_several), WithJsonSchema({"anyOf": [_ID, {"type": "array", "items": _ID}]})
    ] = []
    when: Expression | None = Field(default=None, description="Skip the step unless this holds.")
    for_each: str | list[Any] | None = Field(
        default=None, description="A list. Each element is ${item}, at ${index}."
    )
    output: Any = Field(
        default=None, description="A type name, a list of choices, fields with theirs, or module:Class."
    )
    repeat: Repeat | None = None
    retries: int = Field(default=0, ge=0)
    timeout: Seconds | None = Field(
        default=None, description="For each try: seconds, or a length such as 2d."
    )
    on_error: Literal["fail", "continue"] = Field(
        default="fail", description="With continue, a failure is a result with `failed` and `error`."
    )
    undo: Name = Field(
        default=None, description="A tool that is given this step's result if the SOP later fails."
    )
    added: str | None = Field(
        default=None, description="A label. Runs that are past this point go on without it."
    )
    removed: str | None = Field(
        default=None, description="A label. Only runs that have got this far still have it."
    )

    if TYPE_CHECKING:  # it takes more than the fields end up holding

        def __init__(
            self,
            *,
            id: str | int,
            role: Role | str | None = None,
            prompt: str | None = None,
            tool: Callable[..., Any] | str | None = None,
            args: Mapping[str, Any] | None = None,
            action: Action | type[Action] | str | None = None,
            approve: str | None = None,
            sop: Workflow | None = None,
            wait: str | None = None,
            sleep: float | timedelta | date | str | None = None,
            fail: str | None = None,
            needs: str | int | Step | Sequence[str | int | Step] = (),
            when: str | bool | None = None,
            for_each: str | Sequence[Any] | None = None,
            output: object = None,
            repeat: Repeat | Mapping[str, Any] | None = None,
            retries: int = 0,
            timeout: float | timedelta | str | None = None,
            on_error: Literal["fail", "continue"] = "fail",
            undo: Callable[..., Any] | str | None = None,
            added: str | None = None,
            removed: str | None = None,
        ) -> None: ...


class RoleSpec(_Strict):
    """A role that is made afresh for each run."""

    model_config = ConfigDict(populate_by_name=True)

    cls: Name = Field(default=None, alias="class", description="module:RoleClass")
    profile: str | None = None
    goal: str | None = None
    constraints: str | None = None
    desc: str | None = None
    system_prompt: str | None = None
    tools: Names = []
    mode: Literal["react", "plan_and_act", "by_order", "direct", "cot", "act_only"] | None = None
    language: Literal["en", "zh"] | None = None
    model: str | None = Field(default=None, description="Another model of the configured server.")
    permissions: dict[str, Literal["allow", "ask", "deny"]] | None = None
    limits: Limits | None = None
    is_human: bool | None = None
    memory_tokens: int | None = Field(default=None, gt=0)
    max_react_loop: int | None = Field(default=None, ge=1)

    _objects: dict[str, Any] = PrivateAttr(default_factory=dict)  # further keywords, which a file cannot hold


class Document(_Strict):
    """A rolecall SOP file."""

    version: Literal[1, 2] = FORMAT_VERSION  # type: ignore[assignment]
    name: str | None = None
    description: str | None = None
    roles: dict[str, RoleSpec | None] = {}
    tools: Names = []
    steps: list[Step]
    result: Any = Field(default=None, description="The answer. By default, the last step's result.")
    max_concurrency: int = Field(default=CONCURRENCY, ge=1)
    limits: Limits | None = None
