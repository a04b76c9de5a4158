"""Divides a docstring between a tool's description and those of its parameters."""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection
from functools import partial
from typing import Any

_HEADING = r"(?:Args|Arguments|Parameters|Params|Attributes|Other Parameters)(?::|\n-+) *\n"
_DEEPER_LINES = r"(?:(?: *\n)*(?P=indent) +\S.*\n)*"


def docstring_of(layers: list[Any]) -> str:
    """That of the outermost layer which has one of its own, or else the innermost's, which may be inherited."""
    for layer in layers[:-1]:
        if isinstance(layer, partial) and vars(layer).get("__doc__"):
            return inspect.getdoc(layer) or ""
    # `functools.wraps` around a partial copies the docstring of the class `partial`.
    functions = (x for x in layers if inspect.isfunction(x) and x.__doc__ != partial.__doc__)
    described = next((x for x in functions if x.__doc__), layers[-1])
    text = inspect.getdoc(described)
    if not text and inspect.isfunction(call := type(described).__call__) and call.__doc__:
        return inspect.cleandoc(call.__doc__)
    return text or ""


def read_docstring(text: str, parameters: Collection[str]) -> tuple[str, dict[str, str]]:
    """The text without its entries for these parameters, and what those entries say."""
    if "\n" not in text:
        return text, {}
    import docstring_parser

    try:
        entries = docstring_parser.parse(text).params
    except docstring_parser.ParseError:
        return text, {}
    notes: dict[str, str] = {}
    rest = text + "\n"
    for entry in entries:
        names = [name.strip() for name in entry.arg_name.split(",")]
        if all(name in parameters for name in names):
            notes |= dict.fromkeys(names, entry.description or "")
            rest = _without_entry(rest, re.escape(entry.arg_name))
    if not notes:
        return text, {}
    # A heading is left with nothing under it when no indented line follows, or in NumPy style no entry.
    rest = re.sub(rf"^{_HEADING}(?=\n*(?:\Z|\S.*\n-+\n)|(?<=:\n)\n*\S)\n*", "", rest, flags=re.M)
    return rest.strip(), notes


def _without_entry(text: str, name: str) -> str:
    """The parser drops the sections that it does not know, so the entry is cut out of the text itself."""
    sphinx = (
        rf"^(?P<indent> *)[:@](?:param|parameter|arg|argument|key|keyword|type) (?:[^:\n]* )?{name} *:.*\n"
    )
    text, found = re.subn(sphinx + _DEEPER_LINES, "", text, flags=re.M)
    if found or not (heading := re.search(f"^{_HEADING}", text, re.M)):
        return text
    entry = rf"^(?P<indent> *){name} *(?:\(.*\) *)?(?::.*)?\n{_DEEPER_LINES}"
    return text[: heading.end()] + re.sub(entry, "", text[heading.end() :], count=1, flags=re.M)
