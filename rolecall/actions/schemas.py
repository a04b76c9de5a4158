"""A tool's signature from a JSON Schema, however loosely that is written."""

from __future__ import annotations

import copy
import json
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rolecall.actions.portable import DICT_KEYWORDS, LIST_KEYWORDS, SCHEMA_KEYWORDS, portable
from rolecall.actions.signature import refuse_bound
from rolecall.errors import ConfigError, ToolError
from rolecall.llm.replies.coercion import Shape
from rolecall.text import clip

if TYPE_CHECKING:
    from rolecall.actions.validation import Validator

MAX_QUOTED = 2000  # characters of a schema, in an error
_PARAMETERS = ("parameters", "inputSchema", "input_schema")
# What people write for a type in Python, Java and JavaScript. Any other name allows any value.
_SPELLINGS = {
    "object": "dict dictionary map hashmap hashtable mapping",
    "array": "list tuple set sequence arraylist queue stack",
    "string": "str char text",
    "integer": "int long short byte bigint",
    "number": "float double decimal",
    "boolean": "bool",
    "null": "none nonetype",
}
_TYPE_NAMES = {word: kind for kind, words in _SPELLINGS.items() for word in (kind, *words.split())}
# Keywords through which a schema may allow names that "properties" does not list.
_OPEN_KEYWORDS = {"additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref", "if"}


class SchemaSignature:
    """The counterpart of `Signature` for a schema. A schema's defaults are shown to the model, and not filled in."""

    receiver = ""

    def __init__(self, schema: Mapping[str, Any], name: str | None = None) -> None:
        if not isinstance(schema, Mapping):
            raise ConfigError(f"A tool's schema is a dict, not {type(schema).__name__}.")
        try:
            outer: dict[str, Any] = json.loads(json.dumps(dict(schema)))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"A tool's schema must be plain JSON: {error}.") from None
        if isinstance(outer.get("function"), dict):
            outer = outer["function"]
        self.name: str = name or outer.pop("name", "")
        if not isinstance(self.name, str) or not self.name.strip():
            raise ConfigError('This tool\'s schema has no "name". Add one, or pass name=.')
        self.description = str(outer.pop("description", None) or "")
        try:
            self._rules = _parameters(outer)
        except ConfigError as error:
            raise ConfigError(f"The schema of the tool {self.name} is not valid: {error}") from None
        self.contexts: list[str] = []
        self._bound: set[str] = set()
        self._show(portable(self._rules))

    def _show(self, schema: dict[str, Any]) -> None:
        """`schema` is what the model is shown, and `_rules` what its arguments are checked by."""
        self.schema, self.names = schema, list(schema["properties"])
        self._shape = Shape(schema, schema)

    def without(self, bound: Collection[str]) -> SchemaSignature:
        """This signature for a function to which these keywords are bound."""
        if not bound:
            return self
        rest = copy.copy(self)
        rest._bound, rest._rules = {*self._bound, *bound}, _without(self._rules, bound)
        rest._show(portable(rest._rules))
        return rest

    @cached_property
    def _validator(self) -> Validator:
        from rolecall.actions.validation import Validator  # jsonschema is slow to import.

        # The function would not take an unlisted name as a keyword.
        is_closed = not _OPEN_KEYWORDS & self._rules.keys()
        return Validator(self._rules | {"additionalProperties": False} if is_closed else self._rules)

    def __getstate__(self) -> dict[str, Any]:
        """jsonschema's validators cannot be pickled. A copy makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_validator"}

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments with their types. Raises `ToolError`."""
        refuse_bound(args, self._bound)
        properties, required = self.schema["properties"], self.schema.get("required", ())
        # Models write null for what they mean to leave out.
        unset = {key for key in properties if args.get(key, 0) is None and key not in required}
        unset = {key for key in unset if not self._validator.allows_null(properties[key])}
        checked: dict[str, Any] = self._shape.coerce({key: args[key] for key in args if key not in unset})
        if problems := self._validator.problems(checked):
            takes = clip(json.dumps(properties, ensure_ascii=False), MAX_QUOTED)
            raise ToolError(f"Invalid arguments: {'; '.join(problems[:8])}. The parameters: {takes}")
        return checked

    def bind(self, args: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        refuse_bound(args, self._bound)  # again, for a call that was checked by an earlier release's rules
        return [], args


def _without(schema: Any, names: Collection[str]) -> Any:
    """An object's schema, and those of its branches, without some properties."""
    if not isinstance(schema, dict):
        return schema
    rest = dict(schema)
    for key, value in schema.items():
        if key == "properties":
            rest[key] = {name: part for name, part in value.items() if name not in names}
        elif key == "required":
            rest[key] = [name for name in value if name not in names]
        elif key in ("anyOf", "oneOf", "allOf"):
            rest[key] = [_without(branch, names) for branch in value]
    return rest


def _parameters(outer: dict[str, Any]) -> dict[str, Any]:
    if key := next((key for key in _PARAMETERS if key in outer), None):
        given = outer[key]
    elif outer.get("type", "function") != "function" or {"properties", "$ref"} & outer.keys():
        given = {key: value for key, value in outer.items() if key != "name"}
    elif unknown := outer.keys() - {"name", "type", "strict"}:
        raise ConfigError(f'it has "{min(unknown)}", but no "parameters".')
    else:
        given = None
    given = given or {"properties": {}}
    if not isinstance(given, dict):
        raise ConfigError('"parameters" must be a schema such as {"type": "object", "properties": {...}}.')
    if all(isinstance(part, dict) for part in given.values()) and not given.keys() & {
        *DICT_KEYWORDS,
        *_OPEN_KEYWORDS,
    }:
        given = {"properties": given}
    schema: dict[str, Any] = _normalize(given, "parameters")
    if schema.get("type", "object") != "object":
        raise ConfigError(f"the parameters must be an object, not {schema['type']}.")
    schema.pop("$schema", None)
    if "properties" not in schema:
        schema |= {"properties": {}, "additionalProperties": schema.get("additionalProperties", True)}
    for name in schema.get("required", ()):
        schema["properties"].setdefault(name, {})
    return {"type": "object"} | schema


def _normalize(given: Any, path: str) -> Any:
    """Valid JSON Schema that means the same."""
    if isinstance(given, bool):
        return given
    if isinstance(given, str):
        given = {"type": given}
    if not isinstance(given, dict):
        raise ConfigError(f"{path} must be a schema, not {json.dumps(given)[:60]}.")
    schema = {key: value for key, value in given.items() if value is not None or key in ("default", "const")}
    schema.pop("optional", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    _normalize_type(schema)
    for keys, kind in ((DICT_KEYWORDS, dict), ((*LIST_KEYWORDS, "enum"), list)):
        for key in keys:
            if not isinstance(schema.get(key, kind()), kind):
                raise ConfigError(f"{path}.{key} must be a {kind.__name__}.")
    _normalize_required(schema)
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    for key, value in schema.items():
        if key in SCHEMA_KEYWORDS:
            schema[key] = _normalize(value, f"{path}.{key}")
        elif key in LIST_KEYWORDS:
            schema[key] = [_normalize(part, f"{path}.{key}") for part in value]
        elif key in DICT_KEYWORDS:
            schema[key] = {name: _normalize(part, f"{path}.{name}") for name, part in value.items()}
    return schema


def _normalize_type(schema: dict[str, Any]) -> None:
    written = schema.get("type")
    words = [str(word).lower() for word in (written if isinstance(written, list) else [written or ""])]
    words += ["null"] if schema.pop("nullable", None) is True else []
    words = [part.strip() for word in words for part in re.sub(r"[\[<].+[\]>]", "", word).split("|")]
    kinds = list(dict.fromkeys("array" if w.endswith("[]") else _TYPE_NAMES.get(w) for w in words))
    if not kinds or None in kinds:
        schema.pop("type", None)
        return
    schema["type"] = kinds if len(kinds) > 1 else kinds[0]
    if "array" in kinds:
        schema.setdefault("items", {})  # OpenAI refuses an array without it.
        values = schema.get("enum")
        is_for_items = isinstance(values, list) and not any(isinstance(value, list) for value in values)
        if kinds == ["array"] and is_for_items and isinstance(schema["items"], dict):
            schema["items"] = {"enum": schema.pop("enum")} | schema["items"]


def _normalize_required(schema: dict[str, Any]) -> None:
    """`"required": true` on a property is the old way to write it."""
    listed = schema.pop("required", None)
    names = [listed] if isinstance(listed, str) else listed if isinstance(listed, list) else []
    for name, part in schema.get("properties", {}).items():
        if isinstance(part, dict) and part.get("required") is True:
            names.append(name)
    if names or listed == []:
        schema["required"] = list(dict.fromkeys(map(str, names)))
