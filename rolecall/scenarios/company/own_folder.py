"""A request in a folder that the company made, or is about to make. The work is done in place."""

import shutil
from contextlib import suppress

from rolecall import ConfigError, ToolError
from rolecall.scenarios.company.deliverables import FILE_NAMES
from rolecall.scenarios.company.git import Git, GitError, has_git
from rolecall.scenarios.company.installing import VENV, home_of
from rolecall.scenarios.company.prompts import Prompts
from rolecall.scenarios.company.record import Record, read_record
from rolecall.scenarios.company.request import OTHER_DOCUMENTS, Delivery, Request
from rolecall.scenarios.company.workspace import RECORD


class InOwnFolder(Request):
    def open(self, text: str, say: Prompts) -> None:
        record = self._record()
        if not (self.path / RECORD).exists():  # first, so that a crash leaves the folder marked as ours
            self._write_record(record)
        if has_git() and not self._tracked():
            Git(self.path)("init", "--quiet")
        if untracked := sorted(set(record.files) - self._tracked()):
            self._commit(untracked, "Keep the project as it was before this request", with_record=True)
        # A record of version 1 has the only copy of the documents.
        documents = {self.document_path(name): document for name, document in record.documents(say).items()}
        for name, document in documents.items():
            if self.read(name) is None:
                self.replace(self.path / name, document.encode())
                record.files = sorted({*record.files, name})
        if record.requests[-1:] != [text]:
            record.requests.append(text)
        self._write_record(record)

    def prepare(self) -> None:
        if not (self.path / RECORD).exists():
            raise ConfigError(f"The project is no longer in {self.path}. Move it back, and resume.")

    def document_path(self, file_name: str) -> str:
        """In docs/, unless the user has documents of the same names there."""
        ours = self._record().files
        theirs = [
            name
            for name in FILE_NAMES.values()
            if (self.path / "docs" / name).exists() and f"docs/{name}" not in ours
        ]
        has_moved = any(name.startswith(f"{OTHER_DOCUMENTS}/") for name in ours)
        is_free = self.can_hold("docs") and not (theirs or has_moved)
        return f"{'docs' if is_free else OTHER_DOCUMENTS}/{file_name}"

    def claim(self, name: str) -> None:
        """The company changes only its own files and those that git tracks. Edits to them are committed first."""
        record, is_tracked = self._record(), name in self._tracked()
        if not (is_tracked or name in record.files) and (self.path / name).exists():
            raise ToolError(
                f'"{name}" is not the company\'s own and git does not track it, so it is left as it is.'
            )
        if is_tracked:
            self._commit([name], f"Keep the edits to {name} from before this request")
        if name not in record.files:
            record.files = sorted([*record.files, name])
            self._write_record(record)

    def deliver(self, message: str, trailer: str, say: Prompts) -> Delivery:
        record, venv = self._record(), home_of(self, VENV)
        record.files = [name for name in record.files if (self.path / name).exists()]
        self._write_record(record)
        delivery = Delivery(files=record.files, notes=[say.in_venv.format(venv)] if venv.exists() else [])
        uncommitted = changed = set(self.changes())
        if self._has_own_repository():
            git, unsaved = Git(self.path), set(record.files) - self._tracked()
            uncommitted = git.ignored(sorted(changed))
            if not git.find_commit(trailer):
                self._commit(sorted(changed | unsaved), f"{message}\n\n{trailer}\n", with_record=True)
            delivery.commit = git.find_commit(trailer)
            delivery.notes += [say.committed.format(delivery.commit)] if delivery.commit else []
        else:
            delivery.notes.append(say.in_your_repository if has_git() else say.no_git)
        if any(map(self.read_original, uncommitted)):
            delivery.notes.append(say.earlier_files.format(self.notes_folder / "before"))
        else:
            shutil.rmtree(self.notes_folder, ignore_errors=True)
        return delivery

    def _has_own_repository(self) -> bool:
        """If the user has committed the folder to a repository around it, committing is left to them."""
        return has_git() and (self.path / ".git").exists()

    def _tracked(self) -> set[str]:
        with suppress(GitError):
            return Git(self.path).tracked() if has_git() else set()
        return set()

    def _commit(self, names: list[str], message: str, *, with_record: bool = False) -> None:
        if self._has_own_repository():
            git = Git(self.path)
            if wanted := sorted(set(names) - git.ignored(names)):
                git.commit([*wanted, *({RECORD} - git.ignored([RECORD]) if with_record else ())], message)

    def _record(self) -> Record:
        return read_record(self.path) or Record()

    def _write_record(self, record: Record) -> None:
        text = record.model_copy(update={"version": 2}).model_dump_json(indent=2)
        self.replace(self.path / RECORD, f"{text}\n".encode(errors="replace"))
