"""The folder that a role works in."""

import hashlib
import os
import shutil
import sys
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ConfigDict

from rolecall import Tool, ToolError
from rolecall.actions.builtin import files
from rolecall.scenarios.company.checks import check_file
from rolecall.scenarios.company.names import NOT_THE_PROJECTS, STATE, holds_keys, plain_path
from rolecall.utils import replace_file

RECORD = ".company.json"
_WRITTEN_BY_PROGRAMS = (RECORD, "package-lock.json", "npm-shrinkwrap.json")


class Workspace(BaseModel):
    """A plain folder, in which any file may be changed. Names are relative, and no link is followed."""

    model_config = ConfigDict(frozen=True)

    path: Path

    def prepare(self) -> None:
        """Called before the folder is read or written."""

    def names(self) -> list[str]:
        """Its files, and its links to folders."""
        self.prepare()
        found: list[Path] = []
        for folder, folders, names in os.walk(self.path):
            folders[:] = [name for name in folders if not _is_left_out(Path(folder, name))]
            kept = (name for name in names if name not in (".git", RECORD) and not holds_keys(name))
            found += [file for name in kept if (file := Path(folder, name)).is_file()]
            found += [link for name in folders if (link := Path(folder, name)).is_symlink()]
        return sorted(file.relative_to(self.path).as_posix() for file in found)

    def read(self, name: str) -> bytes | None:
        self.prepare()
        file = self.path / name
        return file.read_bytes() if file.is_file() and file.resolve() == file else None

    def text(self, name: str) -> str:
        """In whatever encoding it was saved. A file that is missing, or is not text, is empty."""
        try:
            return str(_file_tools(self.path, sys.maxsize)["read_file"](name)) if self.read(name) else ""
        except ToolError:
            return ""

    def digest(self, name: str) -> str:
        data = self.read(self._checked(name))
        return "" if data is None else hashlib.sha256(data).hexdigest()[:16]

    def file_tool(self, name: str) -> Tool:
        """One of the built-in `files` tools, on this folder."""
        self.prepare()
        self.path.mkdir(parents=True, exist_ok=True)
        return _file_tools(self.path)[name]

    def write(self, name: str, text: str) -> None:
        name, data = self._checked(name), text.encode(errors="replace")
        check_file(name, data, self.read(name), is_rewrite=True)
        self.save(name, data)

    def edit(self, name: str, old: str, new: str, replace_all: bool) -> None:
        """The edit is made on a copy, which must pass the checks before it takes the file's place."""
        name = self._checked(name)
        if (before := self.read(name)) is None:
            raise ToolError(f'There is no "{name}". Create it with write_file.')
        with TemporaryDirectory() as scratch:
            copy = Path(scratch, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(before)
            _file_tools(Path(scratch))["edit_file"](name, old, new, replace_all)
            data = copy.read_bytes()
        check_file(name, data, before, is_rewrite=False)
        self.save(name, data)

    def delete(self, name: str) -> None:
        name = self._checked(name)
        if (self.path / name).exists():
            self.before_change(name)
            (self.path / name).unlink()

    def save(self, name: str, data: bytes) -> None:
        file = self._file(name)
        self.before_change(name)
        try:
            self.replace(file, data)
        except OSError as error:
            raise ToolError(f'"{name}" cannot be written: {error.strerror}.') from None

    def before_change(self, name: str) -> None:
        """Called before a file is written or deleted. It may refuse, with a ToolError."""

    def document_path(self, file_name: str) -> str:
        return f"docs/{file_name}"

    def can_hold(self, folder: str) -> bool:
        """Whether a folder of this name is there or could be made, with no link on the way."""
        path = self.path / folder
        return path.resolve() == path and not any(each.is_file() for each in (path, *path.parents))

    def was_refused(self, packages: str) -> bool:
        """Whether a person has refused to install these, and is not to be asked again."""
        return False

    def note_refusal(self, packages: str) -> None:
        """A plain folder has no request for a refusal to last for."""

    def state_folder(self) -> Path:
        """For the company's working files. git ignores it."""
        folder = self.path / STATE
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_bytes(b"*\n")
        return folder

    def replace(self, file: Path, data: bytes) -> None:
        """In one step, so that a crash leaves the old file or the new."""
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.state_folder()) as scratch:
            draft = Path(scratch, "draft")
            draft.write_bytes(data)
            if file.exists():
                shutil.copymode(file, draft)
            replace_file(draft, file)

    def _checked(self, path: str) -> str:
        """A name that a model gave, in its plain form."""
        try:
            name = plain_path(path)
        except ValueError as error:
            raise ToolError(f'"{path}" cannot be used: {error}.') from None
        if self._file(name).name.casefold() in _WRITTEN_BY_PROGRAMS:
            raise ToolError(f'"{name}" is written by a program, and not by you.')
        return name

    def _file(self, name: str) -> Path:
        self.prepare()
        file = self.path / name
        if file.resolve() != file or (file.exists() and not file.is_file()):
            raise ToolError(f'"{name}" is a link or a folder, so it is left as it is.')
        return file


@lru_cache(maxsize=16)
def _file_tools(root: Path, max_chars: int = 20_000) -> dict[str, Tool]:
    """Kept, since making them takes longer than most calls."""
    return {tool.name: tool for tool in files(root, max_chars=max_chars)}


def _is_left_out(folder: Path) -> bool:
    is_cache = folder.name.startswith(".") and folder.name.endswith("cache")
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return folder.name in NOT_THE_PROJECTS or is_cache or is_environment
