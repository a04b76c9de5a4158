"""Looks through the partials, bound methods and decorators around a function."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

Parameters = Mapping[str, inspect.Parameter]
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class PassesCallsOn:
    """Marks an object that is called in place of its `function`, as a Tool is."""


def layers_of(function: Any) -> list[Any]:
    """The function and all that it wraps, outermost first."""
    layers = [function]
    while (inner := _inside(layers[-1])) is not None and not any(inner is layer for layer in layers):
        layers.append(inner)
    return layers


def _inside(layer: Any) -> Any:
    if isinstance(layer, partial):
        return layer.func
    if isinstance(layer, MethodType):
        return layer.__func__
    return getattr(layer, "function" if isinstance(layer, PassesCallsOn) else "__wrapped__", None)


def bound_keywords(layers: list[Any]) -> set[str]:
    return {key for layer in layers if isinstance(layer, partial) for key in layer.keywords}


def bound_values(layers: list[Any]) -> list[Any]:
    """What the function gets from its partials, and the attributes of its instance. Each is a dict or a tuple."""
    values: list[Any] = []
    for layer in layers:
        if isinstance(layer, partial):
            values += layer.args, layer.keywords
        elif not isinstance(layer, FunctionType | PassesCallsOn):
            values.append(getattr(getattr(layer, "__self__", layer), "__dict__", {}))
    return values


def parameters_of(layers: list[Any]) -> Parameters:
    """What the outermost layer takes. `inspect.signature` alone is misled by some stacks of wrappers."""
    stand_in = layers[-1]
    for layer in reversed(layers[:-1]):
        if isinstance(layer, partial):
            stand_in = partial(stand_in, *layer.args, **layer.keywords)
        elif isinstance(layer, MethodType):
            stand_in = MethodType(stand_in, layer.__self__)
        elif getattr(layer, "__signature__", None):
            stand_in = layer
        elif isinstance(layer, FunctionType):
            stand_in = _decorated(layer, stand_in)
    parameters = inspect.signature(stand_in).parameters
    if isinstance(outer := layers[0], FunctionType) and "self" not in parameters and "cls" not in parameters:
        _require_offered(inspect.signature(outer, follow_wrapped=False).parameters, parameters)
    return parameters


def _require_offered(own: Parameters, offered: Parameters) -> None:
    """Arguments are passed by name, so a wrapper gets none under a name that its function lacks."""
    if any(parameter.kind is parameter.POSITIONAL_ONLY for parameter in offered.values()):
        return
    for key, parameter in own.items():
        if parameter.default is parameter.empty and parameter.kind not in VARIADIC and key not in offered:
            raise TypeError(f'its decorator needs "{key}", which the function does not take')


def _decorated(wrapper: FunctionType, wrapped: Callable[..., Any]) -> Callable[..., Any]:
    """A wrapper that supplies some arguments itself, such as a connection, takes only those that it names."""
    if wrapper.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return wrapped
    own, inner = inspect.signature(wrapper, follow_wrapped=False), inspect.signature(wrapped).parameters
    if all(key in own.parameters or p.kind is p.POSITIONAL_ONLY for key, p in inner.items()):
        return wrapped
    if wrapper.__code__.co_flags & inspect.CO_VARARGS:
        raise TypeError("its decorator takes no keywords. Give the decorator's wrapper **kwargs too")

    def stand_in() -> None: ...

    vars(stand_in)["__signature__"] = own
    return stand_in


def hidden_by(function: Any) -> str | None:
    """The name of a function with required parameters, if this is a decorator's wrapper that does not show them."""
    if not isinstance(function, FunctionType) or not function.__closure__ or function.__doc__:
        return None
    if [p.kind for p in inspect.signature(function).parameters.values()] != list(VARIADIC):
        return None
    for cell in function.__closure__:
        with suppress(ValueError):  # the cell is empty
            inner = cell.cell_contents
            if isinstance(inner, FunctionType) and inner.__code__.co_argcount > len(inner.__defaults__ or ()):
                return inner.__name__
    return None


def names_in(function: Any) -> tuple[str, ...]:
    """A plain function's named parameters, also those that a wrapper fills in."""
    if not isinstance(function, FunctionType):
        return ()
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def receiver_of(parameters: Parameters, layers: list[Any]) -> str:
    """The parameter for the instance or the class, if this is a method that is not bound yet, or else ""."""
    first = next(iter(parameters.values()), None)
    if first is None or first.name in bound_keywords(layers) or any(map(inspect.ismethod, layers)):
        return ""
    if first.name == "cls" and is_defined_in_class(layers[-1]):
        # With an annotation such as `str`, it is an ordinary parameter.
        takes_class = first.annotation is first.empty or re.search(r"\b[Tt]ype\b", str(first.annotation))
        return "cls" if takes_class else ""
    return "self" if first.name == "self" else ""


def is_defined_in_class(function: Any) -> bool:
    return getattr(function, "__qualname__", "").rpartition(".")[0].rpartition(".")[2] not in ("", "<locals>")
