"""A function's parameters as a JSON Schema, and the check of a model's arguments against them."""

from __future__ import annotations

import inspect
import json
import sys
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from rolecall.errors import ConfigError, ToolError, describe
from rolecall.llm.asking import problems
from rolecall.runtime.context import RunContext

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Signature:
    """What a tool takes. Parameters of type `RunContext` are filled in, and hidden from the model."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._parameters = inspect.signature(function).parameters
        inner = function.func if isinstance(function, partial) else function
        self.description, notes = _read_docstring(inspect.getdoc(inner) or "")
        hints = _hints(inner, name)
        bound = function.keywords if isinstance(function, partial) else {}
        self.contexts = [key for key in self._parameters if _is_context(hints.get(key))]
        self.names = [
            key
            for key, parameter in self._parameters.items()
            if parameter.kind not in _VARIADIC and key not in self.contexts and key not in bound
        ]
        # Numbered fields, since a parameter may be called `schema`, `copy` or `_id`.
        fields: dict[str, Any] = {}
        for index, key in enumerate(self.names):
            default, kind = self._parameters[key].default, hints.get(key, Any)
            described = {"description": notes[key]} if notes.get(key) else {}
            extras = (default,) if isinstance(default, FieldInfo) else ()
            annotation = typing.Annotated[kind, *extras, Field(alias=key, **described)]  # type: ignore[valid-type]
            fields[f"p{index}"] = (
                annotation if extras or default is inspect.Parameter.empty else (annotation, default)
            )
        is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values())
        config = ConfigDict(extra="allow" if is_open else "forbid")
        try:
            self._model = create_model(name, __config__=config, **fields)
            self.schema: dict[str, Any] = _without_titles(self._model.model_json_schema())
        except PydanticUserError as error:
            reason = str(error).splitlines()[0]
            raise ConfigError(
                f"The tool {name} has a parameter that a model cannot write: {reason}"
            ) from error

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments with their types and defaults. Raises `ToolError`."""
        try:
            checked = self._model.model_validate(args)
        except ValidationError as error:
            takes = json.dumps(self.schema["properties"], ensure_ascii=False)
            raise ToolError(f"Invalid arguments: {problems(error)}. The parameters: {takes}") from None
        except Exception as error:  # a validator of the user's that trips over the model's value
            raise ToolError(f"Invalid arguments: {describe(error)}") from error
        return dict(zip(self.names, checked.__dict__.values(), strict=True)) | (checked.model_extra or {})

    def bind(self, args: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        named = args | {key: RunContext() for key in self.contexts}
        positional = [named.pop(key) for key, p in self._parameters.items() if p.kind is p.POSITIONAL_ONLY]
        return positional, named


def _is_context(kind: Any) -> bool:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    if is_union:
        return any(map(_is_context, typing.get_args(kind)))
    return (typing.get_origin(kind) or kind) is RunContext


def _hints(function: Any, name: str) -> dict[str, Any]:
    """Annotations may be strings that name what was local where the tool was made."""
    target = function if inspect.isroutine(function) else type(function).__call__
    wanted = {key: kind for key, kind in getattr(target, "__annotations__", {}).items() if key != "return"}
    holder = types.SimpleNamespace(__annotations__=wanted)
    names: dict[str, Any] = {}
    frame: types.FrameType | None = sys._getframe()
    while True:
        try:
            return typing.get_type_hints(
                holder, getattr(inspect.unwrap(target), "__globals__", {}), names, True
            )
        except NameError as error:
            while frame and error.name not in frame.f_locals:
                frame = frame.f_back
            if frame is None or error.name is None:
                raise ConfigError(
                    f"The tool {name} has an annotation that cannot be found: {error}."
                ) from None
            names[error.name], frame = frame.f_locals[error.name], sys._getframe()


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    if "\n" not in text:
        return text, {}
    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, {}
    notes = {parameter.arg_name: parameter.description for parameter in parsed.params}
    return ((parsed.description or "").strip(), notes) if notes else (text, {})


def _without_titles(schema: Any, is_names: bool = False) -> Any:
    """Titles only repeat the names, at a price in tokens."""
    if isinstance(schema, list):
        return [_without_titles(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value
        if not is_names and key in ("default", "enum", "const", "examples")
        else _without_titles(value, not is_names and key in ("properties", "$defs"))
        for key, value in schema.items()
        if is_names or key != "title"
    }
