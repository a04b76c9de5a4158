"""What a parameter's annotation means, also when it is written as a string."""

from __future__ import annotations

import inspect
import re
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic.fields import FieldInfo
from typing_extensions import Doc, TypeAliasType

from rolecall.runtime.context import RunContext

_UNIONS = (typing.Union, types.UnionType)
_ALIASES = (TypeAliasType, getattr(typing, "TypeAliasType", TypeAliasType))  # the second is from Python 3.12


def type_of(parameter: inspect.Parameter, layers: list[Any]) -> Any:
    """Raises what the annotation raises when it is evaluated, most often NameError."""
    written = parameter.annotation
    if written is parameter.empty:
        return Any
    if type(written) is type:
        return written
    try:
        return _resolved(written, layers)
    except NameError:
        # Linters move imports that only annotations use under `if TYPE_CHECKING`.
        if re.search(r"\bRunContext\b", str(written)):
            return RunContext
        raise


def _resolved(written: Any, layers: list[Any]) -> Any:
    inner = layers[-1]
    function = inner if inspect.isroutine(inner) else inspect.unwrap(type(inner).__call__)
    holder = types.SimpleNamespace(__annotations__={"it": written})
    names: dict[str, Any] = {}
    while True:
        try:
            return typing.get_type_hints(holder, getattr(function, "__globals__", {}), names, True)["it"]
        except NameError as error:
            name = error.name
            place = next((place for place in _namespaces(layers) if name in place), None)
            if place is None or name is None or name in names:
                raise
            names[name] = place[name]


def _namespaces(layers: list[Any]) -> Iterator[Mapping[str, Any]]:
    """Where a name that is not global may be: the code that is making the tool, or a method's class."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is not globals():
            yield frame.f_locals
        frame = frame.f_back
    for layer in layers:
        owner = getattr(layer, "__self__", layer)
        yield from map(vars, (owner if isinstance(owner, type) else type(owner)).__mro__)


def _parts(kind: Any) -> Iterator[Any]:
    """A type, with the members of its unions and what `Annotated` or a `type` alias holds."""
    yield kind
    if isinstance(kind, _ALIASES):
        yield from _parts(kind.__value__)
    if typing.get_origin(kind) in (*_UNIONS, typing.Annotated):
        for part in typing.get_args(kind):
            yield from _parts(part)


def is_context(kind: Any) -> bool:
    return any((typing.get_origin(part) or part) is RunContext for part in _parts(kind))


def texts_in(kind: Any) -> Iterator[str]:
    """What `Annotated` says about a parameter, as plain text, `Doc` or `Field(description=)`."""
    for part in _parts(kind):
        match part:
            case str(text) | Doc(documentation=text) | FieldInfo(description=str(text)):
                yield text
