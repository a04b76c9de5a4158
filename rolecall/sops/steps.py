"""What an SOP is written in. Python and YAML have the same keys, and `rolecall schema` is made from these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, WithJsonSchema

from rolecall.bases import Setup
from rolecall.graph.executor import CONCURRENCY
from rolecall.limits import Limits

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from rolecall.actions.action import Action
    from rolecall.roles import Role

FORMAT_VERSION = 1
MOST_STEPS = 20_000
KINDS = ("tool", "action", "approve", "sop")


class Workflow(Setup):
    """The base of SOP, for the checks that come before that class."""


def _several(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [value]
    return [item.id if isinstance(item, Step) else item for item in values]


def _condition(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


_ID = {"type": ["string", "number", "boolean"]}
Id = Annotated[str, WithJsonSchema(_ID)]
Name = Annotated[Any, WithJsonSchema({"type": "string"})]
_NAMES = {"type": ["string", "array"], "items": {"type": "string"}}
Names = Annotated[list[Any], BeforeValidator(_several), WithJsonSchema(_NAMES)]
Expression = Annotated[str, BeforeValidator(_condition), WithJsonSchema({"type": ["string", "boolean"]})]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Repeat(_Strict):
    """Run again from `back_to` (by default, this step) until a condition holds, `max` times in all at most."""

    back_to: Id | None = None
    until: Expression | None = None
    max: int = Field(ge=1)


class Step(_Strict):
    """One step: `role` and `prompt`, `tool` and `args`, an `action`, an `approve` question, or a nested `sop`."""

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
    timeout: float | None = Field(default=None, gt=0, description="Seconds for each try.")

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
            needs: str | int | Step | Sequence[str | int | Step] = (),
            when: str | bool | None = None,
            for_each: str | Sequence[Any] | None = None,
            output: object = None,
            repeat: Repeat | Mapping[str, Any] | None = None,
            retries: int = 0,
            timeout: float | None = None,
        ) -> None: ...


class RoleSpec(_Strict):
    """A role that is made afresh for each run."""

    model_config = ConfigDict(populate_by_name=True)

    cls: Name = Field(default=None, alias="class", description="module:RoleClass")
    profile: str | None = None
    goal: str | None = None
    constraints: str | None = None
    system_prompt: str | None = None
    tools: Names = []
    mode: Literal["react", "plan_and_act", "by_order", "direct", "cot", "act_only"] | None = None
    language: Literal["en", "zh"] | None = None
    model: str | None = Field(default=None, description="Another model of the configured server.")
    permissions: dict[str, Literal["allow", "ask", "deny"]] | None = None
    limits: Limits | None = None
    is_human: bool | None = None

    _objects: dict[str, Any] = PrivateAttr(default_factory=dict)  # further keywords, which a file cannot hold


class Document(_Strict):
    """A rolecall SOP file."""

    version: Literal[1] = FORMAT_VERSION  # type: ignore[assignment]
    name: str | None = None
    description: str | None = None
    roles: dict[str, RoleSpec | None] = {}
    tools: Names = []
    steps: list[Step]
    result: Any = Field(default=None, description="The answer. By default, the last step's result.")
    max_concurrency: int = Field(default=CONCURRENCY, ge=1)
    limits: Limits | None = None
