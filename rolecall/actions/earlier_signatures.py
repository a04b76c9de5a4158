"""A tool as version 0.1 described and checked it, for the runs and test recordings that it stored.

That version showed less of a docstring and of annotations, and sent each schema as it was. It refused JSON
for a strict type, and accepted a value for a bound keyword.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic import BaseModel

from rolecall.actions.schemas import SchemaSignature
from rolecall.actions.signature import Signature
from rolecall.actions.wrappers import VARIADIC


def earlier_signature(
    signature: Signature | SchemaSignature, function: Callable[..., Any]
) -> Signature | SchemaSignature:
    if isinstance(signature, Signature):
        return _EarlierSignature(signature, function)
    earlier = copy.copy(signature)
    earlier._bound = set()
    earlier._show(signature._rules)
    return earlier


class _EarlierSignature(Signature):
    def __init__(self, signature: Signature, function: Callable[..., Any]) -> None:
        vars(self).update(vars(signature))
        inner = function.func if isinstance(function, partial) else function
        self.description, notes = _read_docstring(inspect.getdoc(inner) or "")
        self.names = [
            key for key, p in self._parameters.items() if key in self._offered and p.kind not in VARIADIC
        ]
        self._texts, self._bound = {key: notes.get(key) or "" for key in self.names}, set()
        self._model, self.schema = self._model_of(self.names)

    def _validated(self, args: dict[str, Any]) -> BaseModel:
        return self._model.model_validate(args)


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
