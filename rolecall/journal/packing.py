"""Events as rows of bytes, with repeated text stored once a run. docs/reference/journal-format.md has the layout.

An event's whole JSON is cut into pieces, so references live outside it and no data can pass for one.
"""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any
from zlib import crc32

from rolecall.errors import JournalError
from rolecall.journal.events import Event

Row = tuple[int, bytes]
# A list's path in an event's data, an index in it, and a shared chain.
Link = tuple[list[str | int], int, str]

_LIST = b"\xff"  # Starts a piece that lists other pieces. UTF-8 never holds this byte.
_SHORT = 256  # bytes. JSON up to this long is not cut into pieces.
_FANOUT = 24  # the most references in one list
_MIXER = 0x9E3779B97F4A7C15F39CC0605CEDC835  # multiplying by it makes a hash
# Over the hashes: a piece has 48 to 448 bytes, and ends where a hash is 0 or 1.
_PIECE = re.compile(rb".{1,48}[^\x00\x01]{0,400}", re.DOTALL)
_BLOCK = 64  # earlier rows that are fetched at once
_CACHED = 16384  # bytes. A list's joined text is kept for the next event if it is no longer.
_REMEMBERED = 50_000  # pieces, of about 200 bytes each in memory
_HEAD = struct.Struct("<II")  # a row's checksum, and its number of new pieces
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


class Damaged(Exception):
    """Stored bytes are not what was written."""


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogatepass")


def _encode_slowly(value: Any) -> str:
    """Python will not print an int of over 4,300 digits, but Decimal will."""
    from decimal import Decimal

    if isinstance(value, dict):
        return "{" + ",".join(f"{_encode(str(k))}:{_encode_slowly(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_encode_slowly, value)) + "]"
    return str(Decimal(value)) if type(value) is int else _encode(value)


def dump(value: Any) -> bytes:
    try:
        try:
            return to_bytes(_encode(value))
        except ValueError:
            return to_bytes(_encode_slowly(value))
    except (TypeError, RecursionError) as error:
        raise JournalError(f"The journal stores only plain JSON: {error}.") from None


def load(raw: bytes) -> Any:
    text = raw.decode("utf-8", "surrogatepass")
    try:
        return _decode(text)[0]
    except ValueError:
        from decimal import Decimal

        return json.loads(text, parse_int=lambda digits: int(Decimal(digits)))


def seal(value: Any, name: bytes) -> bytes:
    """JSON behind a checksum that also covers the name that it is kept under."""
    raw = dump(value)
    return crc32(raw, crc32(name)).to_bytes(4, "little") + raw


def unseal(body: bytes, name: bytes) -> Any:
    if not (isinstance(body, bytes) and isinstance(name, bytes) and len(body) > 4):
        raise Damaged("a record is cut short")
    if int.from_bytes(body[:4], "little") != crc32(body[4:], crc32(name)):
        raise Damaged("a record fails its checksum")
    return load(body[4:])


def _cut(raw: bytes) -> list[bytes]:
    """Cut by content, so that the same text gives the same pieces wherever it stands."""
    # Each byte of the product depends on the 16 bytes up to it: a rolling hash at the speed of C.
    mixed = (int.from_bytes(raw, "little") * _MIXER).to_bytes(len(raw) + 16, "little")
    ends = accumulate(map(len, _PIECE.findall(mixed, 0, len(raw))), initial=0)
    return [raw[start:end] for start, end in pairwise(ends)]


def _listing(refs: Sequence[int]) -> bytes:
    return _LIST + struct.pack(f"<{len(refs)}Q", *refs)


def _group(refs: list[int]) -> Iterable[bytes]:
    """Lists are cut by content too, or a growing prompt would store its whole list at every step."""
    start = 0
    for end, ref in enumerate(refs, 1):
        size = end - start
        if size == _FANOUT or end == len(refs) or (size > 2 and (ref * _MIXER >> 61) % 4 == 0):
            yield _listing(refs[start:end])
            start = end


def _split(seq: int, body: bytes) -> tuple[list[bytes], bytes]:
    """The new pieces that a row defines, and its root: the event's JSON, or a list of references."""
    if not isinstance(body, bytes) or len(body) <= _HEAD.size:
        raise Damaged(f"event {seq} is cut short")
    checksum, count = _HEAD.unpack_from(body)
    if checksum != crc32(body[4:], seq):
        raise Damaged(f"event {seq} fails its checksum")
    if not count:
        return [], body[8:]
    ends = list(accumulate(struct.unpack_from(f"<{count}H", body, 8), initial=8 + 2 * count))
    return [body[start:end] for start, end in pairwise(ends)], body[ends[-1] :]


def check_complete(rows: Sequence[Row], start: int, stop: int) -> None:
    if len(rows) != max(stop - start, 0) or any(row[0] != seq for seq, row in enumerate(rows, start)):
        raise Damaged(f"some of events {start} to {stop - 1} are missing")


class Packer:
    """Turns one run's events into rows, knowing the pieces that its earlier rows hold."""

    def __init__(
        self, split: Callable[[Event], tuple[Event, list[Link]]] = lambda event: (event, [])
    ) -> None:
        self._split = split  # takes out what the run shares with others
        self.count = 0
        self._refs: dict[bytes, int] = {}

    def learn(self, rows: Iterable[Row]) -> None:
        for seq, body in rows:
            for ref, piece in enumerate(_split(seq, body)[0], seq << 32):
                self._refs[piece] = ref
            self.count = seq + 1

    def pack(self, events: Sequence[Event]) -> list[bytes]:
        if len(self._refs) > _REMEMBERED:  # forget the older ones: text that comes back is then stored again
            self._refs = dict(islice(self._refs.items(), len(self._refs) - _REMEMBERED // 2, None))
        return [self._row(*self._split(event)) for event in events]

    def rewind(self, count: int) -> None:
        """Forget the rows from `count` on, which were never stored."""
        self._refs = {piece: ref for piece, ref in self._refs.items() if ref >> 32 < count}
        self.count = count

    def _row(self, event: Event, links: list[Link]) -> bytes:
        if event.seq != self.count:
            raise JournalError(f"The run's next event is number {self.count}, but this one is {event.seq}.")
        root = dump((*event[1:], links) if links else event[1:])
        new: list[bytes] = []
        if len(root) > _SHORT:
            refs = self._intern(_cut(root), new)
            while len(refs) > _FANOUT // 2:
                refs = self._intern(_group(refs), new)
            root = _listing(refs)
        body = b"".join([struct.pack(f"<I{len(new)}H", len(new), *map(len, new)), *new, root])
        self.count += 1
        return crc32(body, event.seq).to_bytes(4, "little") + body

    def _intern(self, pieces: Iterable[bytes], new: list[bytes]) -> list[int]:
        known, refs = self._refs, []
        for piece in pieces:
            ref = known.get(piece)
            if ref is None:
                ref = known[piece] = self.count << 32 | len(new)
                new.append(piece)
            refs.append(ref)
        return refs


class Unpacker:
    """Turns rows into events. `fetch(start, stop)` gives earlier rows, when their pieces are needed."""

    def __init__(
        self, fetch: Callable[[int, int], Sequence[Row]], put_back: Callable[[Event, Sequence[Link]], None]
    ) -> None:
        self._fetch, self._put_back = fetch, put_back
        self._texts: dict[int, bytes] = {}
        self._lists: dict[int, bytes] = {}

    def unpack(self, rows: Sequence[Row]) -> list[Event]:
        events = []
        for seq, body in rows:
            root = self._keep(seq, body)
            stored = load(self._join(root) if root[0] == 0xFF else root)
            events.append(Event(seq, *stored[:5]))
            if len(stored) > 5:
                self._put_back(events[-1], stored[5])
        return events

    def _keep(self, seq: int, body: bytes) -> bytes:
        pieces, root = _split(seq, body)
        for ref, piece in enumerate(pieces, seq << 32):
            (self._lists if piece[0] == 0xFF else self._texts)[ref] = piece
        return root

    def _join(self, listing: bytes) -> bytes:
        refs = struct.unpack_from(f"<{len(listing) // 8}Q", listing, 1)
        texts = self._texts
        return b"".join([texts.get(ref) or self._expand(ref) for ref in refs])

    def _expand(self, ref: int) -> bytes:
        if ref not in self._lists:
            start = (ref >> 32) // _BLOCK * _BLOCK
            for row in self._fetch(start, start + _BLOCK):
                self._keep(*row)
            if ref in self._texts:
                return self._texts[ref]
            if ref not in self._lists:
                raise Damaged(f"event {ref >> 32} is missing")
        text = self._join(self._lists[ref])
        if len(text) <= _CACHED:
            self._texts[ref] = text
        return text
