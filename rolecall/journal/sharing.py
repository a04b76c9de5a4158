"""Stores once the past that several runs begin with, such as the memory of a role that serves run after run.

A list is stored as a chain of items. An item's key is the hash of its JSON and the key before it, so the
last key stands for the whole list, and a longer list adds only its new items.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from rolecall.journal.events import Event
from rolecall.journal.packing import Damaged, Link, dump, load

_FEWEST, _SMALLEST = 8, 2048  # items and bytes. A shorter list stays in its event.


class Item(NamedTuple):
    key: bytes
    before: bytes | None
    body: bytes


def _key_of(before: bytes | None, body: bytes) -> bytes:
    return sha256((before or bytes(32)) + body).digest()


def _chain(values: Sequence[Any]) -> list[Item]:
    items: list[Item] = []
    for value in values:
        before, body = items[-1].key if items else None, dump(value)
        items.append(Item(_key_of(before, body), before, body))
    return items


class Sharer:
    """Takes the shared lists out of one run's events. `store` stores a chain for the run."""

    def __init__(self, store: Callable[[list[Item]], None]) -> None:
        self._store = store
        self._chats: dict[
            bytes, list[list[Item]]
        ] = {}  # the conversations in the first checkpoint, by first key
        self._has_begun = False

    def split(self, event: Event) -> tuple[Event, list[Link]]:
        """The event without them, and where they belong in it."""
        if event.kind == "checkpoint" and not self._has_begun:
            found = self._split_state(event)
            self._has_begun = True
            return found
        if event.kind == "model_call" and self._chats and "base" not in event.data:
            return self._split_prompt(event)
        return event, []

    def _split_state(self, event: Event) -> tuple[Event, list[Link]]:
        links: list[Link] = []
        for label, name, patch in _patches(event):
            chain = _chain(patch[1]) if type(patch[1]) is list and len(patch[1]) >= _FEWEST else []
            if sum(len(item.body) for item in chain) >= _SMALLEST:
                self._store(chain)
                links.append((["state", label, name, 1], 0, chain[-1].key.hex()))
                state = event.state | {label: event.state[label] | {name: [patch[0], []]}}
                event = event._replace(data=event.data | {"state": state})
                if name == "@chat":
                    self._chats.setdefault(chain[0].key, []).append(chain)
        return event, links

    def _split_prompt(self, event: Event) -> tuple[Event, list[Link]]:
        """A role's first prompt in a run repeats its conversation, after the system prompt."""
        messages = event.data.get("messages", [])
        start = 1 if messages and messages[0].get("role") == "system" else 0
        chats = self._chats.get(_key_of(None, dump(messages[start])), []) if len(messages) > start else []
        keys = [item.key for item in _chain(messages[start:])] if chats else []
        shared = (sum(item.key == key for item, key in zip(chat, keys, strict=False)) for chat in chats)
        count = max(shared, default=0)
        if count < _FEWEST:
            return event, []
        rest = messages[:start] + messages[start + count :]
        return event._replace(data=event.data | {"messages": rest}), [
            (["messages"], start, keys[count - 1].hex())
        ]


def _patches(event: Event) -> Iterator[tuple[str, str, list[Any]]]:
    state = event.data.get("state")
    for label, patches in state.items() if isinstance(state, dict) else ():
        for name, patch in patches.items() if isinstance(patches, dict) else ():
            if isinstance(patch, list) and len(patch) == 2:
                yield label, name, patch


def put_back(event: Event, links: Sequence[Link], fetch: Callable[[bytes], list[Item]]) -> None:
    """`fetch` gives the items of the chain that ends with a key, in any order."""
    for path, start, last in links:
        by_key = {item.key: item for item in fetch(bytes.fromhex(last))}
        key: bytes | None = bytes.fromhex(last)
        bodies = []
        while key is not None:
            item = by_key.pop(key, None)
            if item is None or not isinstance(item.body, bytes) or _key_of(item.before, item.body) != key:
                raise Damaged(
                    f"part of event {event.seq}, which it shares with other runs, is missing or changed"
                )
            bodies.append(item.body)
            key = item.before
        place: Any = event.data
        for step in path:
            place = place[step]
        place[start:start] = map(load, reversed(bodies))
