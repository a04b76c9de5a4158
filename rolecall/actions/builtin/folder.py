"""`files`: read, write, edit, list and search inside one folder."""

from __future__ import annotations

import codecs
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from rolecall.actions.builtin import paths
from rolecall.actions.builtin.excerpts import page
from rolecall.actions.tool import Tool, tool
from rolecall.decoding import decode, detect, expected_encodings, is_binary
from rolecall.errors import ConfigError, ToolError

_NEWLINE = re.compile(r"\r\n?|\n")
_NON_ASCII = re.compile(r"[^\0-\x7f]+")
_MAYBE_ONE_CHARACTER = re.compile(r"[^\0-\x7f][^\0-?]")  # In GBK, Big5 or Shift-JIS.
# chardet can be sure of these, and wrong, on Chinese text with fewer bytes outside ASCII than this.
_LOOK_ALIKES, _ENOUGH_BYTES = ("euc_jis_2004", "cp949"), 100


def files(
    root: str | Path,
    *,
    read_only: bool = False,
    max_chars: int = 20_000,
    max_results: int = 200,
    encoding: str | None = None,
) -> list[Tool]:
    """Make the tools `read_file`, `write_file`, `edit_file`, `list_files` and `search_files`, confined to `root`.

    `read_only` leaves out the two that write. `max_chars` bounds one read, and `max_results` one listing or
    search. `encoding` is that of the files that are not Unicode. Without it, it is guessed for each file.
    Raises `ConfigError` if `root` is not a folder.
    """
    expected = expected_encodings(encoding)
    top = Path(root).expanduser().resolve()
    if not top.is_dir():
        raise ConfigError(f"{top} is not a folder. Create it, or give files() another.")
    writing = threading.Lock()  # Two roles may edit at once, and neither may undo the other's work.

    @tool(idempotent=True, sequential=True)
    def read_file(path: str, start_line: int = 1, offset: int = 0) -> str:
        """Read a text file.

        Args:
            path: Relative to the working folder.
            start_line: The first line to give.
            offset: Characters to skip from there, to go on with a long file.
        """
        text = _text(paths.read(top, path), path, expected)
        starts = [0, *(match.end() for match in islice(_NEWLINE.finditer(text), max(start_line - 1, 0)))]
        if start_line > len(starts):
            raise ToolError(f'"{path}" ends before line {start_line}.')
        return page(text[starts[-1] :], offset, max_chars)

    @tool(idempotent=True, sequential=True)
    def write_file(path: str, content: str) -> str:
        """Create a text file, with its folders, or replace all of one.

        Args:
            path: Relative to the working folder.
            content: The whole text of the file.
        """
        with writing:
            paths.write(top, path, _encode(content, "utf-8", path))
        return f"Wrote {len(content)} characters to {path}."

    @tool(sequential=True)
    def edit_file(path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace a piece of text in a file.

        Args:
            path: Relative to the working folder.
            old: The exact text to replace, with enough around it to occur only once.
            new: The text to put in its place.
            replace_all: Replace every occurrence.
        """
        with writing:
            data, count = _edited(paths.read(top, path), path, expected, old, new, replace_all)
            paths.write(top, path, data)
        return f"Replaced {count} occurrence{'s' * (count > 1)} in {path}."

    @tool(idempotent=True, sequential=True)
    def list_files(path: str = ".", pattern: str = "*") -> str:
        """List the files in a folder and its subfolders, the nearest first.

        Args:
            path: Relative to the working folder.
            pattern: Only names like this, such as *.py.
        """
        names = sorted(_names(top, path, pattern), key=lambda name: name.count("/"))
        return _lines(names, max_results) or "No files."

    @tool(idempotent=True, sequential=True)
    def search_files(query: str, path: str = ".", pattern: str = "*") -> str:
        """Find the lines that contain some text, in any case. Gives file:line: text.

        Args:
            query: Plain text, not a regular expression.
            path: The folder or file to search.
            pattern: Only names like this, such as *.py.
        """
        if not query:
            raise ToolError("The query is empty. Give the text to look for.")
        hits = (hit for name in _names(top, path, pattern) for hit in _hits(top, name, expected, query))
        return _lines(hits, max_results) or "No matches."

    writers: list[Tool] = [] if read_only else [write_file, edit_file]
    tools: list[Tool] = [read_file, *writers, list_files, search_files]
    return [each.model_copy(update={"files_root": top}) for each in tools]


def encoding_of(data: bytes) -> str | None:
    """The encoding in which `read_file` would read these bytes, or None if they are not text."""
    encoding = detect(data).encoding
    return None if is_binary(data.decode(encoding, "replace")) else encoding


def _text(data: bytes, path: str, expected: list[str]) -> str:
    text = decode(data, expected, file=path)
    if is_binary(text):
        raise ToolError(f'"{path}" is not a text file.')
    return text


def _encode(text: str, encoding: str, path: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ToolError(
            f'"{path}" is in {encoding}, which has no {text[error.start]!r}. Nothing was changed.'
        ) from None


def _lossless_text(data: bytes, path: str, expected: list[str]) -> tuple[str, str, bool]:
    """The file's text, an encoding that turns it back into the same bytes, and whether that is sure."""
    text = _text(data, path, expected)
    if text.encode() == data:  # An ASCII file is in the expected encoding as much as in UTF-8.
        return text, next(name for name in (*expected, "utf-8") if text.encode(name, "replace") == data), True
    encoding, sure = detect(data, expected)
    if not expected and encoding in _LOOK_ALIKES and sum(byte > 127 for byte in data) < _ENOUGH_BYTES:
        sure = False
    if encoding in ("utf-16", "utf-32"):  # These two would write this machine's byte order.
        encoding += "-be" if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else "-le"
    with suppress(UnicodeError):
        text = data.decode(encoding, "surrogateescape")
        if text.encode(encoding, "surrogateescape") == data:
            return text, encoding, sure
    raise ToolError(f'"{path}" cannot be edited without changing other bytes. Use write_file.')


def _fits_any_encoding(match: re.Match[str], new: str) -> bool:
    """Whether a replacement is right even in a misread file: it adds only ASCII and splits no character."""
    edges = (match.string[max(at - 1, 0) : at + 1] for at in match.span())
    only_copies = set(_NON_ASCII.findall(new)) <= set(_NON_ASCII.findall(match[0]))
    return only_copies and not any(map(_MAYBE_ONE_CHARACTER.match, edges))


def _edited(
    data: bytes, path: str, expected: list[str], old: str, new: str, replace_all: bool
) -> tuple[bytes, int]:
    """Only the matched bytes change: the encoding, byte order mark and line ends stay."""
    if not old:
        raise ToolError("old is empty. Give the text to replace, or use write_file.")
    text, encoding, sure = _lossless_text(data, path, expected)
    pattern = re.compile(r"(?:\r\n|\r(?!\n)|(?<!\r)\n)".join(map(re.escape, _NEWLINE.split(old))))
    count = len(pattern.findall(text))
    if not count:
        raise ToolError(f'That text is not in "{path}". Read the file and copy it exactly, spaces included.')
    if count > 1 and not replace_all:
        raise ToolError(f'That text occurs {count} times in "{path}". Give more of it, or set replace_all.')
    if not sure and not all(_fits_any_encoding(match, new) for match in pattern.finditer(text)):
        raise ToolError(
            f'"{path}" is not UTF-8, and {encoding} is only a guess, so this edit could corrupt it. '
            "Nothing was changed. Replace whole words and add only ASCII, or ask the user to save it as UTF-8 "
            "or to name its encoding in files(encoding=...)."
        )
    _encode(new, encoding, path)

    def replacement(match: re.Match[str]) -> str:
        nearest = _NEWLINE.search(text, match.start()) or _NEWLINE.search(text)
        return _NEWLINE.sub(nearest[0], new) if nearest else new

    return pattern.sub(replacement, text).encode(encoding, "surrogateescape"), count


def _names(root: Path, path: str, pattern: str) -> Iterator[str]:
    start = paths.inside(root, path)
    if not start.exists():
        raise ToolError(f'There is no "{path}".')
    for file in paths.walk(root, start) if start.is_dir() else [start]:
        name = file.relative_to(root).as_posix()
        if fnmatch(name, pattern) or fnmatch(f"/{name}", f"*/{pattern.replace('**/', '*')}"):
            yield name


def _hits(root: Path, name: str, expected: list[str], query: str) -> Iterator[str]:
    try:
        text = decode(paths.read(root, name), expected)
    except ToolError as error:
        yield f"[Not searched: {error}]"
        return
    wanted = re.compile(re.escape(query), re.IGNORECASE)
    for number, line in enumerate(() if is_binary(text) else _NEWLINE.split(text), 1):
        if match := wanted.search(line):
            yield f"{name}:{number}: {line[max(match.start() - 100, 0) :][:250].strip()}"


def _lines(lines: Iterable[str], limit: int) -> str:
    shown = list(islice(lines, limit + 1))
    if len(shown) > limit:
        shown[-1] = f"[Only the first {limit} are shown. Narrow the path or the pattern.]"
    return "\n".join(shown).encode(errors="replace").decode()  # A file name need not be valid UTF-8.
