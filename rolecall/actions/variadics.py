"""What a typed `*args` or `**kwargs` takes, as named parameters that a model can write."""

from __future__ import annotations

import typing
from inspect import Parameter
from typing import Any, get_args, get_origin

import typing_extensions
from pydantic import Field

from rolecall.actions.hints import is_context

LEFT_OUT = object()  # the value of an optional one that the model did not give
_OPTIONAL = Field(default_factory=lambda: LEFT_OUT)


def spelt_out(parameter: Parameter, kind: Any) -> list[Parameter]:
    """`*numbers: float` is one list, and `**filters: Unpack[Filters]` is the keys of that TypedDict."""
    if parameter.kind is Parameter.VAR_POSITIONAL:
        says_nothing = kind in (Any, object) or isinstance(kind, typing_extensions.ParamSpecArgs)
        if says_nothing or _unpacked(kind) or is_context(kind):
            return []
        return [_named(parameter.name, list[kind], is_required=False)]
    keys = _unpacked(kind)
    if not typing_extensions.is_typeddict(keys):
        return []
    # With postponed annotations, `__required_keys__` misses Required and NotRequired.
    found = []
    for name, hint in typing_extensions.get_type_hints(keys, include_extras=True).items():
        is_required = name in keys.__required_keys__
        mark: object = get_origin(hint)
        if mark in (typing_extensions.Required, typing_extensions.NotRequired):
            hint, is_required = get_args(hint)[0], mark is typing_extensions.Required
        found.append(_named(name, hint, is_required=is_required))
    return found


def _unpacked(kind: Any) -> Any:
    is_unpack = get_origin(kind) in (typing.Unpack, typing_extensions.Unpack)
    return get_args(kind)[0] if is_unpack else None


def _named(name: str, kind: Any, *, is_required: bool) -> Parameter:
    default = Parameter.empty if is_required else _OPTIONAL
    return Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
