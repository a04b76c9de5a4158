"""A function's parameters as a JSON Schema, and the check of a model's arguments against them."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo

from rolecall.actions.docstrings import docstring_of, read_docstring
from rolecall.actions.hints import is_context, texts_in, type_of
from rolecall.actions.portable import portable
from rolecall.actions.variadics import LEFT_OUT, spelt_out
from rolecall.actions.wrappers import (
    VARIADIC,
    bound_keywords,
    is_defined_in_class,
    layers_of,
    names_in,
    parameters_of,
    receiver_of,
)
from rolecall.errors import ConfigError, ToolError, describe
from rolecall.llm.asking import problems
from rolecall.runtime.context import RunContext


class Signature:
    """What a tool takes. Parameters of type `RunContext` are filled in, and hidden from the model.

    `receiver` is "self" or "cls" if the function is a method that is not bound yet, and else "".
    """

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        layers = layers_of(function)
        try:
            self._parameters = dict(parameters_of(layers))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"The parameters of the tool {name} cannot be read: {error}.") from None
        self._name, self._bound = name, bound_keywords(layers)
        self.receiver = receiver_of(self._parameters, layers)
        typed = {
            key: parameter.replace(annotation=self._type(parameter, layers))
            for key, parameter in self._parameters.items()
            if parameter.kind not in VARIADIC and key not in self._bound
        }
        self.contexts = [key for key, parameter in typed.items() if is_context(parameter.annotation)]
        self._offered = {key: parameter for key, parameter in typed.items() if key not in self.contexts}
        self._offered |= {parameter.name: parameter for parameter in self._variadic(layers)}
        self.description, notes = read_docstring(
            docstring_of(layers), {*typed, *self._offered, *self._bound, *names_in(layers[-1])}
        )
        self._texts = {key: _text_for(parameter, notes.get(key)) for key, parameter in self._offered.items()}
        self._build()

    def _variadic(self, layers: list[Any]) -> list[inspect.Parameter]:
        """The function can be called without these, so one whose type is of no use is only left out."""
        found: list[inspect.Parameter] = []
        for parameter in self._parameters.values():
            if parameter.kind in VARIADIC:
                with suppress(Exception):
                    named = spelt_out(parameter, type_of(parameter, layers))
                    named = [each for each in named if each.name not in self._bound]
                    for each in named:
                        TypeAdapter(each.annotation).json_schema()
                    found += named
        return found

    def _type(self, parameter: inspect.Parameter, layers: list[Any]) -> Any:
        if parameter.name == self.receiver and is_defined_in_class(layers[-1]):
            return Any
        try:
            return type_of(parameter, layers)
        except Exception as error:
            advice = "Import or define it at run time, before the tool and not under `if TYPE_CHECKING`."
            if not isinstance(error, NameError):
                advice = 'An annotation is a type. For a description, write Annotated[str, "..."].'
            raise ConfigError(
                f'The tool {self._name} has an annotation that cannot be found, for "{parameter.name}": '
                f"{error}. {advice}"
            ) from None

    def _build(self) -> None:
        self.names = list(self._offered)
        try:
            self._model, schema = self._model_of(self.names)
        except PydanticUserError:
            for key in self.names:  # one at a time, to name the one at fault
                try:
                    self._model_of([key])
                except PydanticUserError as error:
                    raise ConfigError(
                        f'The tool {self._name} has a parameter that a model cannot write, "{key}": '
                        f"{error.message.split('. ')[0].rstrip('.')}. "
                        "Give it another type, bind it with functools.partial, or take it from a RunContext."
                    ) from error
            raise
        self.schema: dict[str, Any] = portable(schema)

    def _model_of(self, names: list[str]) -> tuple[type[BaseModel], dict[str, Any]]:
        # Numbered fields, since a parameter may be called `schema`, `copy` or `_id`.
        fields: dict[str, Any] = {
            f"p{index}": _field(self._offered[key], self._texts[key]) for index, key in enumerate(names)
        }
        is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values())
        model = create_model(
            self._name, __config__=ConfigDict(extra="allow" if is_open else "forbid"), **fields
        )
        return model, _without_titles(model.model_json_schema())

    @cached_property
    def of_method(self) -> Signature:
        """This signature once its `receiver` is bound."""
        bound = copy.copy(self)
        bound._parameters = {key: p for key, p in self._parameters.items() if key != self.receiver}
        bound._offered = {key: p for key, p in self._offered.items() if key != self.receiver}
        bound.receiver = ""
        bound._build()
        return bound

    def only(self, name: str) -> Signature:
        """This signature without its other parameters, to check one argument by itself."""
        narrowed = copy.copy(self)
        narrowed._offered = {key: p for key, p in self._offered.items() if key == name}
        narrowed._build()
        return narrowed

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments with their types and defaults. Raises `ToolError`."""
        refuse_bound(args, self._bound)
        try:
            checked = self._validated(args)
        except ValidationError as error:
            takes = json.dumps(self.schema["properties"], ensure_ascii=False)
            raise ToolError(f"Invalid arguments: {problems(error)}. The parameters: {takes}") from None
        except Exception as error:  # a validator of the user's that trips over the model's value
            raise ToolError(f"Invalid arguments: {describe(error)}") from error
        values = zip(self.names, checked.__dict__.values(), strict=True)
        return {key: value for key, value in values if value is not LEFT_OUT} | (checked.model_extra or {})

    def _validated(self, args: dict[str, Any]) -> BaseModel:
        """Code passes objects. A model writes JSON, where even a strict type takes a date or an enum as text."""
        try:
            return self._model.model_validate(args)
        except ValidationError as as_objects:
            try:
                text = json.dumps(args)
            except (TypeError, ValueError):
                raise as_objects from None
            try:
                return self._model.model_validate_json(text)
            except ValidationError as as_json:
                is_unreadable = as_json.errors()[0]["type"] == "json_invalid"
                raise (
                    as_objects if is_unreadable or _faults(as_json) == _faults(as_objects) else as_json
                ) from None

    def bind(self, args: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The function's positional arguments and keywords."""
        refuse_bound(args, self._bound)  # again, for a call that was checked by an earlier release's rules
        named = args | {key: RunContext() for key in self.contexts}
        names = list(self._parameters)
        for index, (key, parameter) in enumerate(self._parameters.items()):
            if parameter.kind is parameter.VAR_POSITIONAL and key in self._offered and key in named:
                rest: Any = named.pop(key)
                return [*map(named.pop, names[:index]), *rest], named
        positional = [named.pop(key) for key, p in self._parameters.items() if p.kind is p.POSITIONAL_ONLY]
        return positional, named


def refuse_bound(args: dict[str, Any], bound: Collection[str]) -> None:
    """Python lets a caller replace a partial's keyword, which may be the id of the signed-in customer."""
    for key in bound:
        if key in args:
            raise ToolError(f"Invalid arguments: {key} is already set, and cannot be changed. Leave it out.")


def _text_for(parameter: inspect.Parameter, note: str | None) -> str:
    """All that the docstring, the annotation and a `Field` as its default say about a parameter."""
    in_default = parameter.default.description if isinstance(parameter.default, FieldInfo) else None
    texts = filter(None, (note, *texts_in(parameter.annotation), in_default))
    return "\n".join(dict.fromkeys(texts))


def _field(parameter: inspect.Parameter, text: str | None) -> Any:
    """A parameter as `create_model` takes it."""
    kind, default = parameter.annotation, parameter.default
    extras = (default,) if isinstance(default, FieldInfo) else ()
    described: dict[str, Any] = {"description": text} if text else {}
    annotation = Annotated[kind, *extras, Field(alias=parameter.name, **described)]  # type: ignore[valid-type]
    return annotation if extras or default is parameter.empty else (annotation, default)


def _faults(error: ValidationError) -> list[object]:
    return [(fault["loc"], fault["type"]) for fault in error.errors()]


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
