"""Everyday operations whose usual form works only on POSIX."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote

# Popen's `creationflags`. Windows ignores `start_new_session`, and needs this to keep Ctrl-C from a child.
NO_CTRL_C: int = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.6)  # seconds


def replace_file(draft: str | os.PathLike[str], target: str | os.PathLike[str]) -> None:
    """Move `draft` over `target`, as `os.replace` does.

    Windows refuses that while a reader or a virus scanner has either file open, so there it retries for a
    second.
    """
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    os.replace(draft, target)


def sqlite_uri(path: str | os.PathLike[str], mode: str) -> str:
    """`Path.as_uri` would give a UNC path's server as the URI's host, which SQLite refuses."""
    return f"file:{quote(os.fsencode(path), safe='')}?mode={mode}"


def command_line(words: Iterable[str]) -> str:
    """Quote and join words into a command that the user can paste into this system's shell."""
    return " ".join(map(_windows_word, words)) if sys.platform == "win32" else shlex.join(words)


def _windows_word(word: str) -> str:
    """cmd knows only double quotes. Backslashes are special only before one."""
    if re.fullmatch(r"[\w.:/\\=+-]+", word):
        return word
    escaped = re.sub(r'(\\*)"', r'\1\1\\"', word)
    return '"' + re.sub(r"(\\+)\Z", r"\1\1", escaped) + '"'
