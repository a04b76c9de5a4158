"""Stores once the past that several runs begin with, such as the memory of a role that serves run after run.

A list is stored as a chain of items, and so are a dict's entries and a text's pieces. An item's key is the hash
of its JSON and the key before it, so the last key stands for the whole list, and a longer list adds only its new items.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from rolecall.journal.events import Event
from rolecall.journal.packing import Damaged, Link, dump, load

_FEWEST, _SMALLEST = 8, 2048  # items and bytes. A shorter list stays in its event,
_BULKY = 16384  # unless it has this many bytes, as with a picture in it.
_PIECE = 256  # characters
_WORTH_COMPRESSING = 300  # bytes
_ZLIB = b"x"  # how compressed data starts, and no JSON does
_DEEPEST = 10  # steps in a path


class Item(NamedTuple):
    key: bytes
    before: bytes | None
    body: bytes


def compressed(item: Item) -> Item:
    """An item as it is stored. Its key stays that of its JSON."""
    return item._replace(body=zlib.compress(item.body, 1)) if len(item.body) > _WORTH_COMPRESSING else item


def _json_of(item: Item) -> bytes:
    """Empty if it is damaged, which its key then shows."""
    if not isinstance(item.body, bytes):
        return b""
    try:
        return zlib.decompress(item.body) if item.body.startswith(_ZLIB) else item.body
    except zlib.error:
        return b""


def _key_of(before: bytes | None, body: bytes) -> bytes:
    return sha256((before or bytes(32)) + body).digest()


def _chain(values: Sequence[Any]) -> list[Item]:
    items: list[Item] = []
    for value in values:
        before, body = items[-1].key if items else None, dump(value)
        items.append(Item(_key_of(before, body), before, body))
    return items


def _is_worth_sharing(chain: list[Item]) -> bool:
    return sum(len(item.body) for item in chain) >= (_SMALLEST if len(chain) >= _FEWEST else _BULKY)


def _items_of(value: Any) -> Sequence[Any]:
    if type(value) is str:
        return [value[start : start + _PIECE] for start in range(0, len(value), _PIECE)]
    return list(value.items()) if type(value) is dict else value if type(value) is list else ()


class Sharer:
    """Takes the shared lists out of one run's events. `store` stores a chain for the run."""

    def __init__(self, store: Callable[[list[Item]], None]) -> None:
        self._store = store
        # The conversations in the first checkpoint, by first key.
        self._chats: dict[bytes, list[list[Item]]] = {}
        self._first_checkpoint: int | None = None  # its seq

    def split(self, event: Event) -> tuple[Event, list[Link]]:
        """The event without them, and where they belong in it. After a failed write, an event comes again."""
        if event.kind == "checkpoint" and self._first_checkpoint in (None, event.seq):
            self._first_checkpoint, self._chats = event.seq, {}
            return self._split_state(event)
        if event.kind == "model_call" and self._chats and "base" not in event.data:
            return self._split_prompt(event)
        return event, []

    def _split_state(self, event: Event) -> tuple[Event, list[Link]]:
        links: list[Link] = []
        for label, name, patch in _patches(event):
            known = len(links)
            value = self._without_shared(patch[1], ["state", label, name, 1], links)
            if len(links) > known:
                state = event.state | {label: event.state[label] | {name: [patch[0], value]}}
                event = event._replace(data=event.data | {"state": state})
        return event, links

    def _without_shared(self, value: Any, path: list[str | int], links: list[Link]) -> Any:
        """What is shared is left empty, and gets a link."""
        items = _items_of(value)
        chain = _chain(items) if len(items) >= _FEWEST or type(value) is list else []
        if _is_worth_sharing(chain):
            self._store(chain)
            links.append((path, 0, chain[-1].key.hex()))
            if path[2:] == ["@chat", 1]:
                self._chats.setdefault(chain[0].key, []).append(chain)
            return type(value)()
        if type(value) is not dict or chain or len(path) > _DEEPEST:
            return value
        return {key: self._without_shared(item, [*path, key], links) for key, item in value.items()}

    def _split_prompt(self, event: Event) -> tuple[Event, list[Link]]:
        """A role's first prompt in a run repeats its conversation, after the system prompt."""
        messages = event.data.get("messages", [])
        start = 1 if messages and messages[0].get("role") == "system" else 0
        chats = self._chats.get(_key_of(None, dump(messages[start])), []) if len(messages) > start else []
        listing = dump(messages[start:]) if chats else b""
        longest = max((_common_start(chat, listing) for chat in chats), key=len, default=[])
        if (count := len(longest)) < _FEWEST and not _is_worth_sharing(longest):
            return event, []
        rest = messages[:start] + messages[start + count :]
        return event._replace(data=event.data | {"messages": rest}), [
            (["messages"], start, longest[-1].key.hex())
        ]


def _common_start(chain: list[Item], listing: bytes) -> list[Item]:
    """The items with which a JSON list of objects begins."""
    at = len(b"[")
    for count, item in enumerate(chain):
        if not listing.startswith(item.body, at):
            return chain[:count]
        at += len(item.body) + len(b",")
    return chain


def _patches(event: Event) -> Iterator[tuple[str, str, list[Any]]]:
    state = event.data.get("state")
    for label, patches in state.items() if isinstance(state, dict) else ():
        for name, patch in patches.items() if isinstance(patches, dict) else ():
            if isinstance(patch, list) and len(patch) == 2:
                yield label, name, patch


class Restorer:
    """Puts the shared lists back in the events of one reading.

    `fetch` gives the items of the chain that ends with a key, in any order.
    """

    def __init__(self, fetch: Callable[[bytes], list[Item]]) -> None:
        self._fetch = fetch
        # As JSON, by last key. A conversation is needed twice: in a checkpoint and in a prompt.
        self._lists: dict[str, bytes] = {}

    def put_back(self, event: Event, links: Sequence[Link]) -> None:
        for path, start, last in links:
            if last not in self._lists:
                self._lists[last] = self._read(bytes.fromhex(last), event.seq)
            holder: Any = event.data
            for step in path[:-1]:
                holder = holder[step]
            place, items = holder[path[-1]], load(self._lists[last])
            if isinstance(place, list):
                place[start:start] = items
            else:
                holder[path[-1]] = "".join(items) if isinstance(place, str) else dict(items)

    def _read(self, last: bytes, seq: int) -> bytes:
        by_key = {item.key: item for item in self._fetch(last)}
        key: bytes | None = last
        bodies = []
        while key is not None:
            item = by_key.pop(key, None)
            if item is None or _key_of(item.before, body := _json_of(item)) != key:
                raise Damaged(f"part of event {seq}, which it shares with other runs, is missing or changed")
            bodies.append(body)
            key = item.before
        return b"[" + b",".join(reversed(bodies)) + b"]"
