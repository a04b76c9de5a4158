"""Reading a folder, a text file or a JSON Lines corpus as passages."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rolecall.actions.builtin.paths import walk
from rolecall.decoding import decode, is_binary
from rolecall.errors import ConfigError

PASSAGE_CHARS = 1500

_RECORDS = (".jsonl", ".ndjson")
_MARKDOWN = (".md", ".markdown", ".mdx")
_SUFFIXES = (".txt", ".text", ".rst", *_MARKDOWN, *_RECORDS)
_TEXT_FIELDS = (
    *("text", "content", "contents", "body", "page_content", "passage", "paragraph", "paragraphs"),
    *("sentences", "document", "context", "abstract", "answer", "description"),
    *("正文", "内容", "文本", "答案"),
)
_TITLE_FIELDS = ("title", "name", "heading", "headline", "subject", "question", "标题", "问题")
_SOURCE_FIELDS = ("source", "url", "path", "id", "_id", "doc_id", "docid", "来源")
_BREAKS = (r"\n\s*\n", r"[。！？]|[.!?]\s", r"\n", r"[\s，；、]")


class Passage(NamedTuple):
    source: str
    title: str
    text: str


def corpus_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise ConfigError(f"There are no documents at {path}: it is not a file or a folder.")
    return [
        file
        for file in walk(path, path)
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]


def read_corpus(path: Path, expected_encodings: list[str]) -> list[Passage]:
    passages: list[Passage] = []
    for file in corpus_files(path):
        try:
            text = decode(file.read_bytes(), expected_encodings, file=str(file))
        except OSError as error:
            raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
        if is_binary(text) or text.startswith("%PDF"):
            raise ConfigError(f"{file} is not text. Convert it to text, Markdown or JSON Lines.")
        name = file.name if file == path else file.relative_to(path).as_posix()
        name = decode(name.encode(errors="surrogateescape"), expected_encodings)
        text = re.sub(r"\r\n?", "\n", text)
        passages += (_records if file.suffix.lower() in (*_RECORDS, ".json") else _sections)(name, text)
    if not passages:
        raise ConfigError(f"{path} holds no text to search. The files read are {', '.join(_SUFFIXES)}.")
    return passages


def _sections(name: str, text: str) -> Iterator[Passage]:
    """A passage never crosses a Markdown heading, and has the headings above it as its title."""
    headings: dict[int, str] = {}
    lines = text.split("\n")
    starts = [(0, Path(name).stem)]
    fenced = False
    for number, line in enumerate(lines if name.lower().endswith(_MARKDOWN) else ()):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        if not fenced and (match := re.match(r"(#{1,6})\s+(\S.*)", line)):
            level = len(match[1])
            # A heading that is directly followed by a subheading joins the subheading's passage.
            bare = level > max(headings, default=6) and not "".join(lines[starts[-1][0] + 1 : number]).strip()
            headings = {n: h for n, h in headings.items() if n < level} | {level: match[2].strip()[:200]}
            starts.append((starts.pop()[0] if bare else number, " > ".join(headings.values())))
    for (start, title), (end, _) in zip(starts, [*starts[1:], (len(lines), "")], strict=True):
        for line_number, piece in _pieces("\n".join(lines[start:end])):
            yield Passage(f"{name}:{start + line_number}", title, piece)


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Parts of at most PASSAGE_CHARS, cut at the best break in their second half, with their lines."""
    at, line = 0, 1
    while at < len(text):
        piece = text[at : at + PASSAGE_CHARS]
        for pattern in _BREAKS if at + PASSAGE_CHARS < len(text) else ():
            if breaks := list(re.compile(pattern).finditer(piece, PASSAGE_CHARS // 2)):
                piece = piece[: breaks[-1].end()]
                break
        if piece.strip():
            yield line + piece.count("\n", 0, len(piece) - len(piece.lstrip())), piece.strip()
        at, line = at + len(piece), line + piece.count("\n")


def _records(name: str, text: str) -> Iterator[Passage]:
    problems = []
    for number, (line, record) in enumerate(_json_values(text), 1):
        where = f"line {line}" if line else f"record {number}"
        fields = _fields(record)
        if isinstance(record, json.JSONDecodeError):
            problems.append(f"{where} is not JSON ({record.msg}, column {record.colno})")
        elif not any(key in fields for key in _TEXT_FIELDS):
            problems.append(f"{where} has no text field")
        else:
            title = _first(fields, _TITLE_FIELDS)
            source = _first(fields, _SOURCE_FIELDS) or f"{name}:{line or number}"
            for _, piece in _pieces(_first(fields, _TEXT_FIELDS) or title):
                yield Passage(source, title, piece)
    if problems:
        more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
        raise ConfigError(
            f"In {name}, {'; '.join(problems[:5])}{more}. "
            'Each line should be like {"title": "...", "text": "..."}.'
        )


def _json_values(text: str) -> Iterator[tuple[int | None, Any]]:
    """Each record, or the error in its place, with its line. The items of an array have no line."""
    decoder = json.JSONDecoder(strict=False)
    try:
        whole = decoder.decode(text)
    except json.JSONDecodeError as error:
        if re.match(r"\s*(\[|\{\s*\n)", text) and error.msg != "Extra data":
            yield error.lineno, error
            return
    else:
        yield from ((None, record) for record in (whole if isinstance(whole, list) else [whole]))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if stripped := line.lstrip("\ufeff").strip():  # Concatenated files have a BOM each.
            try:
                yield number, decoder.decode(stripped)
            except json.JSONDecodeError as error:
                yield number, error


def _fields(record: Any) -> dict[str, str]:
    """The fields that hold text, those under "metadata" included, by lower-case name."""
    if not isinstance(record, dict):
        return {"text": record} if isinstance(record, str) else {}
    metadata = record.get("metadata")
    fields = {}
    for key, value in ((metadata if isinstance(metadata, dict) else {}) | record).items():
        parts = value if isinstance(value, list) else ["" if value is None else value]
        if all(isinstance(part, str | int | float) for part in parts):
            joined = " ".join(str(part).strip() for part in parts)
            fields[key.strip().lower()] = joined.encode(errors="replace").decode()
    return fields


def _first(fields: dict[str, str], names: tuple[str, ...]) -> str:
    return next((fields[name] for name in names if fields.get(name)), "")
