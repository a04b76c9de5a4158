"""Checks a value with the jsonschema package, and words each problem so that a model can act on it.

Tool schemas are often sloppy. A rule that cannot be applied, such as a pattern that only JavaScript
understands or a reference to another document, allows anything.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import UnknownType
from referencing import Registry
from referencing.exceptions import Unresolvable

from rolecall.errors import suggest
from rolecall.text import brief

_RULES = {
    "type": "be of type {}",
    "enum": "be one of {}",
    "const": "be one of [{}]",
    "pattern": "match {}",
    "uniqueItems": "have no item twice",
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} items",
    "maxItems": "have at most {} items",
}
_OBJECT_KEYWORDS = ("required", "properties", "patternProperties", "additionalProperties")
_CHECKED = (*_RULES, *_OBJECT_KEYWORDS, "items", "prefixItems", "allOf", "anyOf", "$ref")

# A `$ref` that loops must be stopped before Python's recursion limit, at which jsonschema's Rust code panics.
_MAX_DEPTH = 150
_depth = ContextVar("schema_depth", default=0)


def _lenient(keyword: str) -> Callable[..., Any]:
    """jsonschema's check for a keyword, except that a rule which it cannot apply passes."""

    def check(validator: Any, rule: Any, value: Any, schema: Any) -> list[ValidationError]:
        if rule == [] and keyword != "const":  # An empty list of choices would refuse every call.
            return []
        if _depth.get() >= _MAX_DEPTH:
            raise RecursionError
        outer = _depth.set(_depth.get() + 1)
        try:
            return list(Draft202012Validator.VALIDATORS[keyword](validator, rule, value, schema))
        except (re.error, Unresolvable, UnknownType, TypeError, ValueError, AttributeError):
            return []
        finally:
            _depth.reset(outer)

    return check


_Validator = validators.create(
    meta_schema={},
    # `oneOf` is read as `anyOf`, since its branches so often overlap by mistake.
    validators={keyword: _lenient(keyword) for keyword in _CHECKED} | {"oneOf": _lenient("anyOf")},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine(
        "array", lambda _, v: isinstance(v, list | tuple)
    ),
)


class Validator:
    def __init__(self, schema: dict[str, Any]) -> None:
        # With its default registry, jsonschema would download a remote `$ref`.
        self._validator = _Validator(_without_dialects(schema), registry=Registry())

    def problems(self, value: Any) -> list[str]:
        try:
            errors = self._validator.iter_errors(value)
            return list(dict.fromkeys(problem for error in errors for problem in _describe(error)))
        except RecursionError:
            return ["the value, or the schema, is nested too deeply"]

    def allows_null(self, part: Any) -> bool:
        with suppress(RecursionError):
            return self._validator.evolve(schema=_without_dialects(part)).is_valid(None)
        return False


def _without_dialects(schema: Any) -> Any:
    """A nested `$schema` would make jsonschema switch to its strict validator for that dialect."""

    def cleaned(part: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in part.items() if key != "$schema" or not isinstance(value, str)}

    return json.loads(json.dumps(schema), object_hook=cleaned)


def _describe(error: Any) -> list[str]:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    path = "".join(steps).removeprefix(".")
    name, prefix = (path, f"{path}.") if path else ("the arguments", "")
    keyword, rule, value = error.validator, error.validator_value, error.instance
    match keyword:
        case "required":
            return [f"{prefix}{key} is required" for key in rule if key not in value]
        case "additionalProperties" if "patternProperties" not in error.schema:
            known = error.schema.get("properties", {})
            hints = {str(key): suggest(str(key), known).strip() for key in value if key not in known}
            return [
                f"there is no parameter {prefix}{brief(key)}" + (hint and f" ({hint})")
                for key, hint in hints.items()
            ]
        case "anyOf" | "oneOf":
            return [", or ".join(dict.fromkeys(_describe(option)[0] for option in error.context))]
        case "enum" | "const":
            rule = _shown(rule, 600)
        case "type" if isinstance(rule, list):
            rule = " or ".join(rule)
    if keyword in _RULES:
        return [f"{name} must {_RULES[keyword].format(rule)}, not {_shown(value)}"]
    return [f"{name}: {brief(error.message, 300)}"]


def _shown(value: Any, length: int = 60) -> str:
    return brief(json.dumps(value, ensure_ascii=False, default=repr), length)
