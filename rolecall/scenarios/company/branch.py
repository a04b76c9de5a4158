"""A request in somebody else's repository. The work is done on a new branch, in a worktree of its own."""

import re
import shutil
from itertools import count
from pathlib import Path
from typing import Self

from rolecall.scenarios.company.git import Git
from rolecall.scenarios.company.prompts import Prompts
from rolecall.scenarios.company.request import OTHER_DOCUMENTS, Delivery, Request

_PREFIX = "rolecall/"
_CHANGES = "docs/changes"


class OnBranch(Request):
    """`original` is the user's folder, which is never written to. `path` is the same place in the `worktree`."""

    original: Path
    worktree: Path

    @classmethod
    def of(cls, folder: Path, id: str) -> Self:
        git = Git(folder)
        worktree = (folder / git("rev-parse", "--git-common-dir")).resolve() / "rolecall" / id
        return cls(
            id=id, original=folder, worktree=worktree, path=worktree / git("rev-parse", "--show-prefix")
        )

    def open(self, text: str, say: Prompts) -> None:
        # The name is noted first, so that a crash leaves no second branch. It may leave an empty note.
        if not (self._branch_note.exists() and self.branch):
            self._branch_note.parent.mkdir(parents=True, exist_ok=True)
            self._branch_note.write_bytes(_free_branch(Git(self.original), text).encode())
        self.prepare()

    def prepare(self) -> None:
        """Check the branch out, unless that is done. A fork of a finished run does it again."""
        if (self.notes_folder / "ready").exists():
            return
        git = Git(self.original)
        if not _has_branch(git, self.branch):
            git("branch", "--no-track", self.branch, "HEAD")
        self._remove_worktree()
        git("worktree", "add", "--quiet", str(self.worktree), self.branch)
        self.replace(self.notes_folder / "ready", b"")

    @property
    def branch(self) -> str:
        return self._branch_note.read_text("utf-8")

    @property
    def _branch_note(self) -> Path:
        return self.worktree.with_suffix(".branch")

    def claim(self, name: str) -> None:
        """Every file here is a copy of a committed one."""

    def document_path(self, file_name: str) -> str:
        """The repository may have a docs/design.md of its own."""
        self.prepare()
        folder = _CHANGES if self.can_hold(_CHANGES) else OTHER_DOCUMENTS
        return f"{folder}/{self.branch[len(_PREFIX) :]}/{file_name}"

    def deliver(self, message: str, trailer: str, say: Prompts) -> Delivery:
        git, branch = Git(self.original), self.branch
        if not git.find_commit(trailer, branch):
            changed = list(self.changes())
            Git(self.path).commit(changed, f"{message}\n\n{trailer}\n")
        delivery = Delivery(files=[], commit=git.find_commit(trailer, branch), branch=branch)
        self._remove_worktree()  # git lets only one worktree have a branch
        if commit := delivery.commit:
            names = git("show", "--name-only", "--no-renames", "--relative", "--format=", "-z", commit)
            delivery.files = list(filter(None, names.split("\0")))
            delivery.notes.append(say.on_branch.format(commit=commit, branch=branch))
        if git("status", "--porcelain", "--untracked-files=no"):
            delivery.notes.append(say.left_alone)
        return delivery

    def _remove_worktree(self) -> None:
        """As `git worktree remove` does, but also for one that a crash left half made or half removed."""
        (self.notes_folder / "ready").unlink(missing_ok=True)
        for folder in (self.worktree, self.worktree.parent.parent / "worktrees" / self.id):
            shutil.rmtree(folder, ignore_errors=True)


def _free_branch(git: Git, request: str) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", request.lower())[:6])[:40].strip("-") or "change"
    # git cannot have both a branch "rolecall" and one under "rolecall/".
    prefix = _PREFIX.replace("/", "-") if _has_branch(git, _PREFIX.rstrip("/")) else _PREFIX
    # An earlier branch of the same name may have been merged and deleted, and its documents kept.
    merged = {each.name for folder in (_CHANGES, OTHER_DOCUMENTS) for each in (git.folder / folder).glob("*")}
    names = (slug + (f"-{number}" if number > 1 else "") for number in count(1))
    return prefix + next(name for name in names if name not in merged and not _has_branch(git, prefix + name))


def _has_branch(git: Git, name: str) -> bool:
    return git.succeeds("show-ref", "--verify", f"refs/heads/{name}")
