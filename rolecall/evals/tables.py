"""Reading CSV, JSON Lines and JSON files as people save them."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from rolecall.decoding import UNICODE, detect, is_binary
from rolecall.errors import ConfigError
from rolecall.text import brief

_DELIMITERS = ",;\t|，；"
_HEADER_WITHIN = 40  # rows
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\ufeff\0\x1a]|(?:#|//).*)*")


class Record(NamedTuple):
    place: str
    fields: Any


class Table(NamedTuple):
    """`delimiter` is "" for JSON. `guessed_encoding` is "" if the encoding was given or is Unicode."""

    records: list[Record]
    delimiter: str = ""
    guessed_encoding: str = ""


def column_key(name: object) -> str:
    """A column's name without case, spacing, punctuation or a remark in brackets."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", text) or text.strip()


def read_table(path: Path, wanted: Sequence[Collection[str]], encoding: str | None = None) -> Table:
    """`wanted` has the possible names of each column. A CSV file's header is the row that names the most."""
    data = _bytes(path)
    used = encoding or detect(data).encoding
    guessed = "" if encoding or used in UNICODE else used
    text = re.sub(r"\r+\n?", "\n", _text(path, data, used)).rstrip("\x1a\0")
    if re.match(r"\s*```", text):  # copied from a chat
        text = re.sub(r"\A(\s*)```.*|```\s*\Z", r"\1", text)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return Table(list(_json_records(path.name, text)), guessed_encoding=guessed)
    limit = csv.field_size_limit(max(len(text), csv.field_size_limit()))
    try:
        return _csv_table(path.name, text, wanted)._replace(guessed_encoding=guessed)
    finally:
        csv.field_size_limit(limit)


def _bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _text(path: Path, data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding, "replace").removeprefix("\ufeff")
    except LookupError:
        raise ConfigError(f'There is no encoding "{encoding}". Some names: utf-8, gb18030, cp1252.') from None
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1")) or is_binary(text):  # xlsx, xls, Parquet
        raise ConfigError(f'{path.name} is not text. Save it as "CSV UTF-8" or as JSON Lines.')
    if "\ufffd" in text and "\ufffd".encode() not in data:
        lines = enumerate(text.split("\n"), 1)
        number, line = next((number, line) for number, line in lines if "\ufffd" in line)
        raise ConfigError(
            f'{path.name}, line {number}: "{brief(line)}" has bytes that do not fit the file\'s encoding. '
            "Save the file as UTF-8, or name its encoding with --encoding."
        )
    return text


def _json_records(name: str, text: str) -> Iterator[Record]:
    at, line = 0, 1

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise ValueError(f'"{key}" stands twice in one object')
        return fields

    decoder = json.JSONDecoder(strict=False, object_pairs_hook=unique)
    while (gap := _BETWEEN_RECORDS.match(text, at)) and (start := gap.end()) < len(text):
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ConfigError(
                f'{name}, line {line}: "{brief(text[start : start + 200].splitlines()[0], 40)}" is not a '
                f'JSON record ({error}). Each should be like {{"question": "...", "answer": "..."}}.'
            ) from None
        if line == 1 + gap[0].count("\n") and not text[at:].strip():
            value = _unwrapped(value)
        if isinstance(value, list):
            yield from (Record(f"record {number}", record) for number, record in enumerate(value, 1))
        else:
            yield Record(f"line {line}", value)
        line += text.count("\n", start, at)


def _unwrapped(value: Any) -> Any:
    """The records of a file that is one object, such as {"data": [...]}."""
    keys = ("data", "items", "rows", "records", "examples", "questions", "tasks")
    lists = [value[key] for key in keys if isinstance(value, dict) and isinstance(value.get(key), list)]
    return lists[0] if len(lists) == 1 and all(isinstance(row, dict) for row in lists[0]) else value


def _csv_table(name: str, text: str, wanted: Sequence[Collection[str]]) -> Table:
    if not text.strip():
        return Table([])
    lines = io.StringIO(text).readlines()
    _, delimiter, start, header = max(_headers(lines, wanted), key=lambda found: found[0])
    keys = [column_key(cell) for cell in header]
    for key, count in Counter(keys).items():
        if count > 1 and any(key in group for group in wanted):
            raise ConfigError(f'{name}, line {start}: {count} columns are named "{key}". Rename all but one.')
    width = max((index + 1 for index, key in enumerate(keys) if key), default=0)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    records, line = [], start + 1
    try:
        for row in reader:
            if extra := next((cell for cell in row[width:] if cell.strip()), None):
                raise ConfigError(
                    f'{name}, line {line}: "{brief(extra, 40)}" is under no column name. '
                    f"Put double quotes around a value that holds {delimiter!r}, or name the column."
                )
            if "".join(row).strip() and [column_key(cell) for cell in row] != keys:
                fields = {column.strip(): cell for column, cell in zip(header, row + [""] * width)}  # noqa: B905
                records.append(Record(f"line {line}", {k: v for k, v in fields.items() if k}))
            line = start + reader.line_num + 1
    except csv.Error:
        raise ConfigError(
            f"{name}, line {line}: the quotes in {brief(lines[line - 1], 60)!r} do not pair up. "
            'Put double quotes around the whole value, and write one inside it as "".'
        ) from None
    return Table(records, delimiter)


def _headers(
    lines: list[str], wanted: Sequence[Collection[str]]
) -> Iterator[tuple[tuple[int, bool, int, int], str, int, list[str]]]:
    """Each row that might be the header: how well it fits, its delimiter, its last line and its cells."""
    yield (-1, False, 0, 0), ",", 1, [lines[0]]
    for delimiter in _DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            for row in islice(reader, _HEADER_WITHIN):
                if keys := {column_key(cell) for cell in row if cell.strip()}:
                    groups = sum(not keys.isdisjoint(group) for group in wanted)
                    fit = groups, not groups and len(keys) > 1, -reader.line_num, len(keys)
                    yield fit, delimiter, reader.line_num, row
