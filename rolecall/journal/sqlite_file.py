"""Finding or making a SQLite file, and saying what is wrong with it."""

from __future__ import annotations

import os
import sqlite3
import stat
from contextlib import suppress
from pathlib import Path

from rolecall.errors import JournalError
from rolecall.journal.database import Busy, NoJournal

FOREIGN = "is not a rolecall journal, or its start is damaged. Choose another path"
DAMAGED = "is damaged. Restore it from a backup, or choose another path"
_READ_ONLY = "cannot be opened for writing. Check the permissions of the file and its folder"
FAULTS = {
    sqlite3.SQLITE_NOTADB: FOREIGN,
    sqlite3.SQLITE_CORRUPT: DAMAGED,
    sqlite3.SQLITE_CONSTRAINT: DAMAGED,
    sqlite3.SQLITE_ERROR: DAMAGED,
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space, then resume the run",
    sqlite3.SQLITE_IOERR: "cannot be read or written. The disk may be full, over quota or failing",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_BUSY: "stays locked by another process. Stop that process, then try again",
    sqlite3.SQLITE_TOOBIG: "cannot hold an event this large. Keep large results in files",
}
ERRORS = (sqlite3.Error, OSError, UnicodeDecodeError)


def error_code(error: Exception) -> int:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
    # Newer versions of SQLite report a file that was cut short as a read that failed.
    return sqlite3.SQLITE_CORRUPT if code == sqlite3.SQLITE_IOERR_SHORT_READ else code & 0xFF


def explain(path: str, error: Exception) -> JournalError:
    if isinstance(error, OSError):
        return JournalError(f"The journal {path} cannot be used: {error}. Check the path and its disk.")
    kind = Busy if error_code(error) == sqlite3.SQLITE_BUSY else JournalError
    return kind(f"The journal {path} {FAULTS.get(error_code(error), 'failed')}. (SQLite: {error})")


def missing(path: str) -> JournalError:
    return NoJournal(f"There is no journal at {path}. Check the path, or start a run first.")


def create_private_file(path: Path) -> None:
    """With its missing folders, unless it is there. SQLite would let other users read it."""
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir(0o700, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path.resolve(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))


def could_be_database(file: os.stat_result) -> bool:
    """SQLite takes a file of one byte for an empty one, and would overwrite it."""
    return stat.S_ISREG(file.st_mode) and file.st_size != 1


def locate(given: str, create: bool) -> tuple[str, int]:
    """The journal's real path and inode."""
    try:
        path = os.path.realpath(os.path.expanduser(given))
        if given.endswith(("/", os.sep)) or os.path.isdir(path):
            raise JournalError(f"{given} is a folder. A journal is a file, such as {Path(given, 'runs.db')}.")
        if not os.path.exists(path):
            if not create:
                raise missing(path)
            create_private_file(Path(path))
        found = os.stat(path)
    except OSError as error:
        raise explain(given, error) from None
    except ValueError as error:
        raise JournalError(f"{given!r} cannot be a journal's path: {error}.") from None
    if not could_be_database(found):
        raise JournalError(f"The journal {path} {FOREIGN}.")
    return path, found.st_ino
