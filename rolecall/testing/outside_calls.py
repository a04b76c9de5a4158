"""Notices when the user's code writes a file, starts a process or connects to something."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from rolecall.testing.users_code import is_users_module

# By audit event: what the code does, and the index of the argument that says to what.
_DEEDS = {
    "open": ("writes to", 0),
    "os.remove": ("deletes", 0),
    "os.rename": ("renames", 0),
    "os.system": ("runs", 0),
    "subprocess.Popen": ("runs", 1),
    "socket.connect": ("connects to", 1),
    "sqlite3.connect": ("opens the database", 0),
}
_HARMLESS = ("rolecall", "importlib", "logging", "structlog")  # what these do for the user's code is theirs
_watch: ContextVar[tuple[frozenset[str], dict[str, str]] | None] = ContextVar(
    "rolecall_outside", default=None
)


@contextmanager
def outside_calls(packages: frozenset[str]) -> Iterator[dict[str, str]]:
    """Collects a sentence for each line of code that does. `packages` are the user's own."""
    _install()
    found: dict[str, str] = {}
    token = _watch.set((packages, found))
    try:
        yield found
    finally:
        _watch.reset(token)


@cache
def _install() -> None:
    """An audit hook cannot be removed, so there is one for the process."""
    sys.addaudithook(_audit)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _DEEDS or not (watch := _watch.get()):
        return
    if event == "open" and not args[2] & (os.O_WRONLY | os.O_RDWR):
        return
    if event == "sqlite3.connect" and args[0] == ":memory:":
        return
    (packages, found), (deed, index) = watch, _DEEDS[event]
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        module = frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "_run_once":  # asyncio's loop: what is further out only started the loop
            return
        if is_users_module(module, packages):
            where = f"{os.path.basename(frame.f_code.co_filename)}, line {line}"
            found[where] = f"{frame.f_code.co_qualname} ({where}) {deed} {args[index]} again."
            return
        if module.partition(".")[0] in _HARMLESS:
            return
