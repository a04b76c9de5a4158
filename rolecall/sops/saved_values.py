"""An SOP's free values, such as a step's `args`: how a file holds them, and which of them come back changed."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, time
from functools import partial
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from rolecall.actions.signature import Signature
from rolecall.actions.tool import Tool
from rolecall.errors import ConfigError, describe
from rolecall.graph.references import REFERENCE, fitted, look_up, map_texts, references, render, render_text
from rolecall.sops.checks import Resolved
from rolecall.sops.definition import SOPDefinition
from rolecall.sops.steps import TEMPLATES

_SECRETS = (Secret, SecretStr, SecretBytes)
_HIDDEN = "*" * 10
_STAND_IN = "1"  # for a result that only a run has. It passes as a text, a number and a bool.


def plain_data(value: Any, what: str) -> Any:
    """The value as JSON data, with asterisks for each secret."""
    try:
        return to_jsonable_python(_without_secrets(value) if _holds_secret(value) else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ConfigError(f"{what} cannot be saved in YAML: {describe(error).rstrip('.')}.") from None


def _holds_secret(value: Any) -> bool:
    return any(isinstance(leaf, _SECRETS) for leaf in _leaves(value, {}))


def _without_secrets(value: Any) -> Any:
    """A copy whose secrets hold asterisks, since a model's own serializer may reveal them."""
    copies = {id(leaf): _hidden(leaf) if isinstance(leaf, _SECRETS) else leaf for leaf in _leaves(value, {})}
    return copy.deepcopy(value, copies)


def _hidden(secret: Any) -> Any:
    return type(secret)(_HIDDEN.encode() if isinstance(secret.get_secret_value(), bytes) else _HIDDEN)


def _leaves(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """All that a value holds and that has no parts itself. `seen` ends cycles, and keeps its ids from reuse."""
    if (parts := _parts(value)) is None:
        yield value
    elif id(value) not in seen:
        seen[id(value)] = value
        for part in parts:
            yield from _leaves(part, seen)


def _parts(value: Any) -> list[Any] | None:
    """What a container, a model or a dataclass holds. None for any other value."""
    if isinstance(value, BaseModel):
        return [dict(value), value.__pydantic_private__]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    return list(value) if isinstance(value, list | tuple | set | frozenset) else None


def changes_on_loading(sop: SOPDefinition, loaded: dict[str, Any], within: str = "") -> Iterator[str]:
    """A warning for each value that would arrive changed. `loaded` is the SOP's file, as it is read back."""
    for step, saved in zip(sop.steps, loaded["steps"], strict=True):
        resolved, label = sop.__checked__.steps[step.id], f'step "{within}{step.id}"'
        items = step.for_each if isinstance(step.for_each, list) else []
        for name, value in (step.args or {}).items():
            if _argument_changes(resolved, name, saved["args"][name], items):
                yield _warning(f'The argument "{name}" of {label}', value)
        if items and _items_change(resolved, items, saved["for_each"]):
            yield _warning(f"The for_each of {label}", items)
        if step.sop is not None:
            yield from changes_on_loading(step.sop, saved["sop"], f"{within}{step.id}/")
    if not _same(sop.result, loaded.get("result")):
        yield _warning(f'The result of "{within.rstrip("/") or sop.name}"', sop.result)


def _warning(what: str, value: Any) -> str:
    """It does not show the value, which may be a key."""
    if _holds_secret(value):
        return f"{what} holds a secret, which is saved as asterisks. Have the tool read it from deps."
    return (
        f"{what} will not be the same after loading. A file holds only text, finite numbers, true, false, null, "
        "lists, and mappings with text keys. Use those, or give it to a tool whose annotation restores it."
    )


def _argument_changes(resolved: Resolved, name: str, loaded: Any, items: list[Any]) -> bool:
    original = (resolved.step.args or {})[name]
    if _same(original, loaded):
        return False
    receive = _receiver(resolved, name)
    return any(
        _differ(partial(receive, item=item), original, loaded)
        for item in (items if items and _reads_item(original) else [_STAND_IN])
    )


def _items_change(resolved: Resolved, items: list[Any], loaded: list[Any]) -> bool:
    changed = [pair for pair in zip(items, loaded, strict=True) if not _same(*pair)]
    return any(
        _differ(use, *pair) for use in (_uses_of_item(resolved) if changed else ()) for pair in changed
    )


def _uses_of_item(resolved: Resolved) -> Iterator[Callable[[Any], Any]]:
    """For each place where a step uses its item, a function from the item to what arrives there."""
    step = resolved.step
    for name, template in (step.args or {}).items():
        if _reads_item(template):
            yield partial(_receiver(resolved, name), template)
    for key in TEMPLATES:
        if key not in ("args", "for_each") and _reads_item(template := getattr(step, key)):
            keeps_type = key == "sleep" or step.sop is not None
            yield partial(_filled if keeps_type else _filled_text, template)
    if step.prompt is None and (step.sop is not None or resolved.action):  # it is given the whole item
        yield partial(_filled_text if resolved.action else _filled, "${item}")
    if resolved.keep:
        paths = resolved.keep.references
        yield lambda item: [look_up(path, {"item": item}) for path in paths]


def _receiver(resolved: Resolved, name: str) -> Callable[..., Any]:
    """A function from an argument's template and an item to what the tool or Action is given."""
    tool = resolved.tool
    if not (isinstance(tool, Tool) and isinstance(tool.signature, Signature)):
        return _filled
    signature = tool.signature.only(name)
    return lambda template, item: signature.check(fitted(tool.parameters, {name: _filled(template, item)}))


def _reads_item(template: Any) -> bool:
    return any(path[0] == "item" for path in references(template))


def _filled(template: Any, item: Any) -> Any:
    return render(map_texts(template, _with_stand_ins), {"item": item})


def _filled_text(template: str, item: Any) -> str:
    return render_text(_with_stand_ins(template), {"item": item})


def _with_stand_ins(text: str) -> str:
    return REFERENCE.sub(
        lambda found: _STAND_IN if found[1] and not _reads_item(found[0]) else found[0], text
    )


def _differ(receive: Callable[[Any], Any], original: Any, loaded: Any) -> bool:
    try:
        return not _same(receive(original), receive(loaded))
    except Exception:  # the tool refuses one of them, or they cannot be compared, as arrays cannot
        return True


def _same(one: Any, other: Any) -> bool:
    """Stricter than `==`, which takes 1 for True, an enum for its value, and a time zone for its offset."""
    if type(one) is not type(other):
        return False
    if isinstance(one, datetime | time) and _fixed_offset(one) != _fixed_offset(other):
        return False
    if isinstance(one, float):
        return repr(one) == repr(other)  # nan is not equal to itself
    parts, others = _parts(one), _parts(other)
    if parts is None or others is None or isinstance(one, set | frozenset):
        return bool(one == other)
    return len(parts) == len(others) and all(map(_same, parts, others))


def _fixed_offset(moment: datetime | time) -> object:
    """None for a zone whose offset depends on the date."""
    return moment.tzinfo and moment.tzinfo.utcoffset(None)
