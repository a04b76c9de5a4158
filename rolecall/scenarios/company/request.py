"""The workspace of one request, which remembers how each file was before the request changed it."""

import difflib
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from rolecall.scenarios.company.names import STATE
from rolecall.scenarios.company.prompts import Prompts
from rolecall.scenarios.company.stored_lists import list_as_json, read_list
from rolecall.scenarios.company.workspace import Workspace

OTHER_DOCUMENTS = "company-docs"  # the documents' folder, where docs/ is taken


class Delivery(BaseModel):
    """Where a request's work is. `notes` are for the user."""

    files: list[str]
    commit: str | None = None
    branch: str | None = None
    notes: list[str] = []


class Request(Workspace, ABC):
    """Every method may be called again after a crash. `id` is the same when the run is resumed."""

    id: str

    @abstractmethod
    def open(self, text: str, say: Prompts) -> None:
        """Make the folder ready for the work."""

    @abstractmethod
    def deliver(self, message: str, trailer: str, say: Prompts) -> Delivery:
        """Commit the changes. `trailer` is a line of the message, by which the commit is found after a crash."""

    @abstractmethod
    def claim(self, name: str) -> None:
        """Called before the request's first change to a file. It may refuse, with a ToolError."""

    @property
    def notes_folder(self) -> Path:
        """Holds the list of the files that the request has touched, and a copy of each as it was."""
        return self.path / STATE / "requests" / self.id

    def check_notes(self) -> None:
        """Raises ConfigError if one of the request's lists is damaged, or from a newer rolecall."""
        for kind in ("touched", "refused"):
            self._read_list(kind)

    def before_change(self, name: str) -> None:
        if name in (touched := self._list("touched")):
            return
        self.claim(name)
        if (data := self.read(name)) is not None:
            self.replace(self.notes_folder / "before" / name, data)
        self._set_list("touched", [*touched, name])

    def changes(self) -> dict[str, str]:
        """The files that now differ from before the request, each with a digest of what it is now."""
        touched = sorted(self._list("touched"))
        return {name: self.digest(name) for name in touched if self.read_original(name) != self.read(name)}

    def diff(self, names: list[str]) -> str:
        lines: list[str] = []
        for name in names:
            old, new = (
                (data or b"").decode(errors="replace") for data in (self.read_original(name), self.read(name))
            )
            lines += difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, lineterm="")
        return "\n".join(lines)

    def removed_lines(self, name: str) -> list[str]:
        """The lines that the file had before the request, and has no more."""
        old, new = (self.read_original(name) or b"").splitlines(), (self.read(name) or b"").splitlines()
        gone = Counter(map(bytes.strip, old)) - Counter(map(bytes.strip, new))
        return [line.decode(errors="replace") for line in gone if line]

    def was_refused(self, packages: str) -> bool:
        return packages in self._list("refused")

    def note_refusal(self, packages: str) -> None:
        self._set_list("refused", [*self._list("refused"), packages])

    def read_original(self, name: str) -> bytes | None:
        file = self.notes_folder / "before" / name
        return file.read_bytes() if file.is_file() else None

    def _list(self, kind: str) -> list[str]:
        self.prepare()
        return self._read_list(kind)

    def _read_list(self, kind: str) -> list[str]:
        return read_list(self.notes_folder / f"{kind}.json", "Restore it, or make the request again.")

    def _set_list(self, kind: str, items: list[str]) -> None:
        self.replace(self.notes_folder / f"{kind}.json", list_as_json(items))
