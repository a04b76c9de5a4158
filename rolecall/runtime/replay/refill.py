"""How a stored value goes back into the objects of a built target."""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Callable
from difflib import SequenceMatcher
from random import Random
from typing import Any

from pydantic import BaseModel

from rolecall.journal.codec import is_setup
from rolecall.journal.patches import same
from rolecall.messages import Message
from rolecall.values import raw_json_text


def refilled(old: Any, new: Any, scrub: Callable[[str], str]) -> Any:
    """Refill the object that the target was built with, since others may hold it too.

    Text that was stored with a key blanked stays as it was built.
    """
    if type(old) is not type(new) or is_setup(old) or isinstance(old, Message):
        return new
    if isinstance(old, str):
        return old if scrub(old) == new else new
    if isinstance(old, list):
        old[:] = _aligned(old, new, scrub)
    elif isinstance(old, dict):
        merged = _merged(old, new, scrub)
        old.clear()
        for key, item in merged.items():
            old[key] = item
    elif isinstance(old, set):
        old.clear()
        old.update(new)
    elif isinstance(old, deque) and old.maxlen == new.maxlen:
        items = _aligned(list(old), list(new), scrub)
        old.clear()
        old.extend(items)
    elif isinstance(old, Random):
        old.setstate(new.getstate())
    elif isinstance(old, BaseModel) and not old.model_config.get("frozen"):
        stored = {name: item for name, item in vars(new).items() if not type(old).model_fields[name].exclude}
        vars(old).update(_merged(vars(old), stored, scrub))
        old.__pydantic_extra__, old.__pydantic_fields_set__ = new.__pydantic_extra__, new.model_fields_set
    elif dataclasses.is_dataclass(old) and hasattr(old, "__dict__") and not old.__dataclass_params__.frozen:  # type: ignore[union-attr]
        vars(old).update(_merged(vars(old), vars(new), scrub))
    else:
        return new
    return old


def _merged(old: dict[Any, Any], new: dict[Any, Any], scrub: Callable[[str], str]) -> dict[Any, Any]:
    """An object under two keys is refilled for only one of them, as they may since have parted."""
    unused = {id(item) for item in old.values()}
    merged = {}
    for key, item in new.items():
        built = old.get(key)
        merged[key] = refilled(built, item, scrub) if id(built) in unused or isinstance(built, str) else item
        unused.discard(id(built))
    return merged


def _aligned(old: list[Any], new: list[Any], scrub: Callable[[str], str]) -> list[Any]:
    """The new items, as the old objects wherever one is the same item: unchanged, moved or edited."""
    start = next((i for i, pair in enumerate(zip(old, new, strict=False)) if not same(*pair)), None)
    if start is None:
        return old[: len(new)] + new[len(old) :]
    kept, old, new = old[:start], old[start:], new[start:]
    old_texts, new_texts = (
        [(type(item), scrub(raw_json_text(item))) for item in side] for side in (old, new)
    )
    blocks = SequenceMatcher(None, old_texts, new_texts).get_opcodes()
    unpaired = {i for tag, first, last, *_ in blocks if tag != "equal" for i in range(first, last)}
    by_text: dict[object, deque[int]] = {}
    for i in sorted(unpaired):
        by_text.setdefault(old_texts[i], deque()).append(i)
    pairs: dict[int, int] = {}  # for a new item's index, that of the old
    for tag, first, _, new_first, new_last in blocks:
        for j in range(new_first, new_last):
            if tag == "equal":
                pairs[j] = first + j - new_first
            elif by_text.get(new_texts[j]):  # it has moved
                pairs[j] = by_text[new_texts[j]].popleft()
                unpaired.remove(pairs[j])
    for _, first, last, new_first, new_last in blocks:  # what is left between the same neighbours was edited
        edited = (j for j in range(new_first, new_last) if j not in pairs)
        pairs.update(zip(list(edited), (i for i in range(first, last) if i in unpaired), strict=False))
    used = {id(item) for item in kept}
    for j, i in pairs.items():
        # One object in two places may since have parted.
        if id(old[i]) not in used or isinstance(old[i], str):
            used.add(id(old[i]))
            new[j] = refilled(old[i], new[j], scrub)
    return kept + new
