"""Which kind of folder the company has been given."""

from pathlib import Path

from rolecall import ConfigError
from rolecall.scenarios.company.branch import OnBranch
from rolecall.scenarios.company.git import Git, GitError, has_git
from rolecall.scenarios.company.installing import NODE_MODULES, VENV, installed
from rolecall.scenarios.company.names import STATE
from rolecall.scenarios.company.own_folder import InOwnFolder
from rolecall.scenarios.company.record import read_record
from rolecall.scenarios.company.request import Request

_NOT_CONTENT = {STATE, ".git", ".DS_Store"}
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


def request_in(folder: Path, id: str) -> Request:
    """This changes nothing. Raises ConfigError for a folder in which work could not be undone.

    The stored lists are read now, so that one that cannot be read stops the run before any model call.
    """
    request = _kind_of_request(folder, id)
    request.check_notes()
    for kind in (VENV, NODE_MODULES):
        installed(request, kind)
    return request


def _kind_of_request(folder: Path, id: str) -> Request:
    is_empty = not folder.exists() or (folder.is_dir() and {f.name for f in folder.iterdir()} <= _NOT_CONTENT)
    if read_record(folder) or is_empty:
        if any((folder / ".git" / name).exists() for name in _UNFINISHED):
            raise ConfigError(
                f"{folder} is in the middle of a git merge or rebase. Finish or abort that first."
            )
        return InOwnFolder(path=folder, id=id)
    if problem := _why_no_branch(folder):
        raise ConfigError(
            f"{folder} already exists, and the company did not make it. It can work on a branch there, but "
            f"{problem}. Nothing was changed. Choose a new or empty folder, or commit this one to git."
        )
    return OnBranch.of(folder, id)


def _why_no_branch(folder: Path) -> str | None:
    if not folder.is_dir():
        return "that is a file"
    if not has_git():
        return "git is not installed"
    try:
        return None if Git(folder)("ls-tree", "HEAD") else "none of its files is committed"
    except GitError as error:
        return str(error)
