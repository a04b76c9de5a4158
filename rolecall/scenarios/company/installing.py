"""A project's own environment: .venv and node_modules, with what it declares and nothing else."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rolecall import RunContext, ToolError, tool
from rolecall.scenarios.company.dependencies import node_packages, python_packages
from rolecall.scenarios.company.names import STATE, is_python_test
from rolecall.scenarios.company.programs import find_program, without_keys
from rolecall.scenarios.company.stored_lists import list_as_json, read_list
from rolecall.scenarios.company.workspace import Workspace
from rolecall.utils import replace_file

VENV, NODE_MODULES = ".venv", "node_modules"
_STAMP = "rolecall-packages.json"  # it marks the folder as the company's, and says what is in it
_SECONDS = 900
_WARNING = (
    "These packages would be downloaded into the project's own environment. Installing may run their code "
    "outside the sandbox."
)
# An import of it, a test that takes a fixture, or a set-up function that only pytest calls.
_NEEDS_PYTEST = re.compile(
    r"^\s*(import|from) .*\bpytest\b|def test\w*\((?!\s*(self\s*)?\))|def setup_(function|module|class)\b",
    re.MULTILINE,
)


class NotInstalled(ToolError):
    """A person did not allow it."""


def wanted(workspace: Workspace) -> dict[str, list[str]]:
    """The packages for each kind of environment. Plain tests of a project that needs none run without pytest."""
    python = python_packages(workspace.text)
    is_declared = any(re.match(r"pytest(?![\w.-])", line, re.IGNORECASE) for line in python)
    if not is_declared and (python or _uses_pytest(workspace)):
        python.append("pytest")
    node = [f"{name}@{version}" for name, version in node_packages(workspace.text).items()]
    return {kind: packages for kind, packages in ((VENV, python), (NODE_MODULES, node)) if packages}


def has_pytest_settings(workspace: Workspace) -> bool:
    texts = map(workspace.text, ("pytest.ini", "pyproject.toml", "setup.cfg", "tox.ini"))
    return any(re.search(r"^\[(tool[.:])?pytest", text, re.MULTILINE) for text in texts)


def _uses_pytest(workspace: Workspace) -> bool:
    return has_pytest_settings(workspace) or any(
        name.endswith("conftest.py") or (is_python_test(name) and _NEEDS_PYTEST.search(workspace.text(name)))
        for name in workspace.names()
    )


def home_of(workspace: Workspace, kind: str) -> Path:
    """An environment that the user made stays as it is, and the company's then lies apart."""
    usual = workspace.path / kind
    is_the_users = usual.is_symlink() or (usual.exists() and not (usual / _STAMP).exists())
    return workspace.path / STATE / kind if is_the_users else usual


def python_in(venv: Path) -> Path:
    return venv / "Scripts" / "python.exe" if os.name == "nt" else venv / "bin" / "python"


async def install_missing(workspace: Workspace) -> str | None:
    """Ask a person, and install. Gives the installer's complaint, if it failed. Raises `NotInstalled`."""

    def missing_packages() -> dict[str, list[str]]:
        every = wanted(workspace).items()
        return {kind: packages for kind, packages in every if installed(workspace, kind) != packages}

    @tool(approval=_WARNING, idempotent=True)
    def install_dependencies(pip: list[str], npm: list[str]) -> dict[str, str | None]:
        """Install a project's packages."""
        chosen = {VENV: pip, NODE_MODULES: npm}
        complaints = (_install(workspace, kind, chosen[kind], missing[kind]) for kind in missing)
        return {"complaint": next(filter(None, complaints), None)}

    effect = RunContext().effect
    if not (missing := await effect(missing_packages, idempotent=True)):
        return None
    listed = ", ".join(package for packages in missing.values() for package in packages)
    if not await effect(workspace.was_refused, listed, idempotent=True):
        try:
            outcome = await install_dependencies.run(missing.get(VENV, []), missing.get(NODE_MODULES, []))
        except ToolError:
            outcome = None
        if isinstance(outcome, dict):  # and not text that a person typed in its place
            complaint: str | None = outcome["complaint"]
            return complaint
        await effect(workspace.note_refusal, listed, idempotent=True)
    raise NotInstalled(f"Installing {listed} was not allowed, so nothing can be run.")


def installed(workspace: Workspace, kind: str) -> list[str]:
    """Raises ConfigError if the stamp is damaged, or from a newer rolecall."""
    home = home_of(workspace, kind)
    return read_list(home / _STAMP, f"Delete {home}, and the company will install the packages again.")


def _install(workspace: Workspace, kind: str, approved: list[str], declared: list[str]) -> str | None:
    """The environment is made afresh. The installer sees only the approved list, and none of the project's scripts."""
    home = home_of(workspace, kind)
    with TemporaryDirectory(dir=workspace.state_folder()) as folder:
        scratch = Path(folder)
        if home.exists():
            replace_file(home, scratch / "old")
        try:
            (_pip if kind == VENV else _npm)(workspace, scratch, home, approved)
        except ToolError as error:
            return str(error).replace(str(scratch), ".").replace(str(workspace.path), ".")
    workspace.replace(home / _STAMP, list_as_json(declared))
    return None


def _move_into_place(folder: Path, home: Path) -> None:
    """It has the stamp from the start, so that after a crash it is not taken for the user's."""
    folder.mkdir(exist_ok=True)
    (folder / _STAMP).write_bytes(list_as_json([]))
    (folder / ".gitignore").write_bytes(b"*\n")
    replace_file(folder, home)


def _pip(workspace: Workspace, scratch: Path, home: Path, packages: list[str]) -> None:
    _move_into_place(scratch / VENV, home)
    _run([sys.executable, "-I", "-m", "venv", str(home)], scratch)
    options = ["--quiet", "--no-input", "--disable-pip-version-check", "--requirement", "approved.txt"]
    # pip takes no package without a hash beside one that has one.
    unhashed = [line for line in packages if "--hash" not in line]
    hashed = [line for line in packages if "--hash" in line or line.startswith("-")]
    for lines in [packages] if unhashed == packages else [hashed, unhashed]:
        (scratch / "approved.txt").write_text("\n".join(lines), "utf-8")
        _run([str(python_in(home)), "-m", "pip", "install", *options], scratch)


def _npm(workspace: Workspace, scratch: Path, home: Path, packages: list[str]) -> None:
    if not (npm := find_program("npm")):
        raise ToolError("npm is not installed on this machine.")
    pairs = (re.fullmatch(r"(@?[^@]*)@?(.*)", package, re.DOTALL) for package in packages)
    manifest = {"private": True, "dependencies": {pair[1]: pair[2] for pair in pairs if pair}}
    (scratch / "package.json").write_text(json.dumps(manifest))
    if lock := workspace.read("package-lock.json"):
        (scratch / "package-lock.json").write_bytes(lock)
    _run([npm, "install", "--no-audit", "--no-fund", "--loglevel=error"], scratch)
    _move_into_place(scratch / NODE_MODULES, home)


def _run(command: list[str], folder: Path) -> None:
    try:
        done = subprocess.run(
            command, cwd=folder, env=without_keys(), input=b"", capture_output=True, timeout=_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"Installing took more than {_SECONDS} s.") from None
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace").strip()[-2000:]
        # An index's address may have a password in it.
        raise ToolError("Installing failed:\n" + re.sub(r"://[^/\s]*@", "://", output))
