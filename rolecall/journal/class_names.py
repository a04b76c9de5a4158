"""The names under which classes are stored. A journal outlives the layout of this package."""

from __future__ import annotations

# A class of ours that moves keeps the name that it was first stored under: {stored name: where it is now}.
_MOVED: dict[str, str] = {}
_STORED_AS = {now: stored for stored, now in _MOVED.items()}


def stored_name(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    return _STORED_AS.get(name, name)


def current_name(stored: str) -> str:
    """`module:Class` for a stored name."""
    return _MOVED.get(stored, stored)
