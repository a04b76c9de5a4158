"""Keeps a client's copy of the messages that are being written exact, across reconnects and restarts.

Pieces of text are not stored, so an event's id says how much of each message the client has, with a checksum.
If the text still starts that way, the client gets only the rest. If not, it is told to start that message again.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from zlib import crc32

from rolecall import ConfigError

_ID = re.compile(r"(-1|[0-9]{1,10})((?::[0-9a-f]{12}\.[0-9]{1,10}\.[0-9]{1,10})*)(:end)?")


class Piece(NamedTuple):
    """More of a message. With `restart`, all of it so far is void."""

    text: str
    restart: bool = False


def _checksum(text: str, before: int = 0) -> int:
    return crc32(text.encode(errors="surrogatepass"), before)


@dataclass
class Draft:
    """`length` and `checksum` are those of what the client has."""

    length: int = 0
    checksum: int = 0
    role: str = ""
    call: str = ""  # the key of the model call that is writing it
    unmatched: str | None = ""  # the text so far, until it is long enough to be compared with the client's

    def begin(self, call: str) -> None:
        self.call, self.unmatched = call, ""

    def add(self, text: str) -> Iterator[Piece]:
        if self.unmatched is not None:
            whole = self.unmatched = self.unmatched + text
            if len(whole) < self.length:
                return
            if _checksum(whole[: self.length]) != self.checksum:
                yield from self.void()
            text, self.unmatched = whole[self.length :], None
        if text:
            self.length, self.checksum = self.length + len(text), _checksum(text, self.checksum)
            yield Piece(text)

    def finish(self, whole: str) -> Iterator[Piece]:
        if len(whole) < self.length:
            yield from self.void()
        self.begin("")
        yield from self.add(whole)

    def void(self) -> Iterator[Piece]:
        if self.length:
            self.length = self.checksum = 0
            yield Piece("", restart=True)


@dataclass
class Cursor:
    """What a client has: all that the stored events up to `seq` gave, and these `drafts`, by message id."""

    seq: int = -1
    drafts: dict[str, Draft] = field(default_factory=dict)
    has_ended: bool = False

    @classmethod
    def parse(cls, text: str) -> Cursor:
        if not (found := _ID.fullmatch(text.strip())):
            raise ConfigError("Last-Event-ID must be the id of an event from this stream.")
        parts = (part.split(".") for part in found[2].split(":")[1:])
        drafts = {name: Draft(int(length), int(checksum)) for name, length, checksum in parts}
        return cls(int(found[1]), drafts, bool(found[3]))

    def __str__(self) -> str:
        drafts = (
            f":{name}.{each.length}.{each.checksum}" for name, each in self.drafts.items() if each.length
        )
        return f"{self.seq}{''.join(drafts)}"
