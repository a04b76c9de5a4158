"""The one HTML page, served or exported. It loads nothing, and only its own script and style may run."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from rolecall.text import fill

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_STYLES = ["base.css", "views.css", "plan.css", "chat.css"]


class Page(NamedTuple):
    html: str
    policy: str


def build_page(run: dict[str, Any] | None = None, chats: Sequence[str] = ()) -> Page:
    """With `run`, the page holds that run and asks no server. `chats` names the targets to chat with."""
    script, style = _joined("main.js", set()), "".join(map(_static, _STYLES))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"""connect-src '{"none" if run else "self"}'; base-uri 'none'; form-action 'none'; """
        "require-trusted-types-for 'script'; trusted-types 'none'"
    )
    parts = {"style": style, "script": script, "data": _embedded(run), "chats": _embedded(list(chats))}
    return Page(fill(_static("index.html"), policy=policy, **parts), policy)


def _embedded(value: Any) -> str:
    """JSON without a "<", so that no text can end the element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _static(name: str) -> str:
    return (files("rolecall.viewer") / "static" / name).read_text(encoding="utf-8")


def _joined(name: str, seen: set[str]) -> str:
    """A module after those that it imports, since an inline script has no files to import from."""
    if name in seen:
        return ""
    seen.add(name)
    source = _static(name)
    return "".join(_joined(other, seen) for other in _IMPORT.findall(source)) + _IMPORT.sub("", source)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
