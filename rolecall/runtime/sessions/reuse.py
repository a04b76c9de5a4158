"""Keeps one session's state out of any other run, when the same Role or Team object serves both."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rolecall.runtime.state import Part


def note_leftovers(used: Iterable[Part[Any]]) -> None:
    """A session's turn has ended. Its state stays for the caller to read, until `forget_leftovers`."""
    parts = list(used)
    settings = [part.settings() for part in parts]
    unread = {message for part in parts for message in part.outside_messages()}

    def forget() -> None:
        # What the caller has assigned or sent since the turn is meant for the next one.
        new = {message for part in parts for message in part.outside_messages()} - unread
        for part, changed in zip(parts, settings, strict=True):
            part.anchor.forget_session = None
            for name, value in part.settings().items():
                if name in changed and changed[name] == value:
                    part.restore_setting(name, ...)
            part.forget_past(keep=new)

    for part in parts:
        part.anchor.forget_session = forget


def forget_leftovers(parts: Iterable[Part[Any]]) -> None:
    for part in list(parts):
        if part.anchor.forget_session and part.anchor.active_run is None:
            part.anchor.forget_session()
