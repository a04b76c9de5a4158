"""Reads YAML as people save it, keeping each value's line, within fixed limits.

A scalar is text unless it stands where data is expected. There, YAML 1.2 applies: `yes`, `on` and
`2026-01-01` stay text.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rolecall.decoding import UNICODE_ONLY, decode
from rolecall.sops.faults import Fault, Place, SOPError

MAX_BYTES = 4_000_000
MAX_DEPTH = 50
MAX_VALUES = 500_000  # with aliases expanded
MAX_TEXT = 20_000_000  # characters, with aliases expanded

_DATA_KEYS = frozenset(
    {
        "args",
        "for_each",
        "output",
        "max",
        "retries",
        "timeout",
        "sleep",
        "limits",
        "version",
        "max_concurrency",
        "is_human",
        "result",
    }
)
_NULL = frozenset({"", "~", "null", "Null", "NULL"})
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)?\.[0-9]+|(0|[1-9][0-9]*)(?=[eE]))([eE][-+]?[0-9]{1,3})?")
_HINTS = (
    (r"^\s*\t", "Indent with spaces, not tabs."),
    (r"^\s*```", "Remove the Markdown code fence."),
    (r"(^|[:-])\s*[\u3000\u00a0]", "Use a plain space in place of the full-width or no-break one."),
    (r"^[^:'\"]*：", 'After a key, write ": " and not the full-width "：".'),
    (r"[\[{].*\$\{", "Inside [...] or {...}, text with ${...} needs quotes."),
    (r":\s+[^'\"\s].*:(\s|$)", 'Text that contains ": " needs quotes.'),
)


@dataclass(slots=True)
class _Node:
    line: int
    value: Any  # text, a list of nodes, or a list of keys and values in turn
    kind: str
    plain: bool = False  # written without quotes
    values: int = 1  # This and the next two measure the node with its aliases expanded.
    text: int = 0
    depth: int = 1


@dataclass
class YamlFile:
    path: Path
    text: str = ""
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)

    def line_of(self, place: Place) -> int:
        return next(
            (self.lines[place[:end]] for end in range(len(place), -1, -1) if place[:end] in self.lines), 1
        )

    def error(self, text: str, line: int = 1) -> SOPError:
        return SOPError([Fault(text, file=str(self.path), line=line)])

    def to_python(self, node: _Node, place: Place, is_data: bool) -> Any:
        self.lines.setdefault(place, node.line)
        if node.kind == "list":
            return [self.to_python(item, (*place, index), is_data) for index, item in enumerate(node.value)]
        if node.kind == "text":
            return _scalar(node.value, is_data) if node.plain else node.value
        result: dict[str, Any] = {}
        for key, item in self._entries(node).values():
            inner = (*place, key.value)
            self.lines[inner] = key.line
            names_a_role = place[-1:] == ("roles",)
            result[key.value] = self.to_python(
                item, inner, is_data or (key.value in _DATA_KEYS and not names_a_role)
            )
        return result

    def _entries(self, node: _Node) -> dict[str, tuple[_Node, _Node]]:
        merged: dict[str, tuple[_Node, _Node]] = {}
        own: dict[str, tuple[_Node, _Node]] = {}
        for key, item in zip(node.value[::2], node.value[1::2], strict=True):
            sources = item.value if item.kind == "list" else [item]
            if key.kind != "text":
                raise self.error("A key must be text. Text that starts with { or [ needs quotes.", key.line)
            if key.value == "<<" and key.plain and all(source.kind == "mapping" for source in sources):
                for source in sources:
                    merged = self._entries(source) | merged
            elif key.value in own:
                text = f'The key "{key.value}" is given twice; the first is on line {own[key.value][0].line}.'
                self.faults.append(Fault(text, file=str(self.path), line=key.line))
            else:
                own[key.value] = key, item
        return merged | own


def _scalar(text: str, is_data: bool) -> Any:
    if text in _NULL:
        return None
    if is_data and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if is_data and _INTEGER.fullmatch(text):
        return int(text)
    # 1.10 may be a version. As text it still fits a number, while a number would lose the zero.
    return float(text) if is_data and _FLOAT.fullmatch(text) and not re.search(r"\.\d+0$", text) else text


def read_yaml(path: Path, text: str | None = None) -> YamlFile:
    """Raises `SOPError` if the file is not YAML at all. With `text`, the file itself is not read."""
    file = YamlFile(path)
    text = file.text = _text(file) if text is None else text
    try:
        root = _tree(text, file)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark] or [0]
        lines = [*text.splitlines(), ""]
        near = (lines[min(mark, len(lines) - 1)] for mark in (*marks, max(marks[0] - 1, 0)))
        hint = next(
            (f" {hint}" for line in near for pattern, hint in _HINTS if re.search(pattern, line[:500])), ""
        )
        where = f" ({error.context}, from line {marks[-1] + 1})" if error.context else ""
        raise file.error(f"This is not valid YAML: {error.problem}{where}.{hint}", marks[0] + 1) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise file.error(
            f"YAML does not allow the character U+{error.character:04X}. Remove it.", line
        ) from None
    file.data = root and file.to_python(root, (), False)
    return file


def _text(file: YamlFile) -> str:
    try:
        with file.path.open("rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise file.error(f"Cannot read it: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise file.error(f"It is too large: an SOP file has at most {MAX_BYTES:,} bytes.")
    try:
        return decode(raw, UNICODE_ONLY, "strict")
    except UnicodeDecodeError as error:
        text = "It is not UTF-8 (perhaps it is GBK or another older encoding). Save it as UTF-8."
        raise file.error(text, raw.count(b"\n", 0, error.start) + 1) from None


def _tree(text: str, file: YamlFile) -> _Node | None:
    """Build the tree from parser events, so that deep nesting or an alias bomb is refused before it is expanded."""
    top = _Node(1, [], "list")
    stack: list[tuple[_Node, str | None]] = [(top, None)]
    anchors: dict[str, _Node] = {}
    values = characters = 0
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        line, anchor, tag = (
            event.start_mark.line + 1 if event.start_mark else 1,
            getattr(event, "anchor", None),
            getattr(event, "tag", None),
        )
        if tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise file.error(
                f"The tag {tag} has no meaning here. Text that starts with ! needs quotes.", line
            )
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(
                (_Node(line, [], "list" if isinstance(event, yaml.SequenceStartEvent) else "mapping"), anchor)
            )
            node = None
        elif isinstance(event, yaml.CollectionEndEvent):
            node, anchor = stack.pop()
            values += 1
        elif isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            if isinstance(event, yaml.ScalarEvent):
                node = _Node(line, event.value, "text", not event.style and not tag, text=len(event.value))
            elif (node := anchors.get(anchor or "")) is None:
                raise file.error(f"The alias *{anchor} names no finished anchor before it.", line)
            values, characters = values + node.values, characters + node.text
        else:
            continue
        if len(stack) + (node.depth if node else 0) > MAX_DEPTH + 2:
            raise file.error(f"It is nested too deeply: the limit is {MAX_DEPTH} levels.", line)
        if values > MAX_VALUES or characters > MAX_TEXT:
            limits = f"{MAX_VALUES:,} values and {MAX_TEXT:,} characters"
            raise file.error(f"It is too large with its aliases expanded: the limit is {limits}.", line)
        if node:
            if anchor:
                anchors[anchor] = node
            parent = stack[-1][0]
            parent.value.append(node)
            parent.values, parent.text = parent.values + node.values, parent.text + node.text
            parent.depth = max(parent.depth, node.depth + 1)
    documents = [node for node in top.value if node.value != ""]
    if len(documents) > 1:
        raise file.error("A file holds one SOP, and a second document starts here.", documents[1].line)
    return documents[0] if documents else None
