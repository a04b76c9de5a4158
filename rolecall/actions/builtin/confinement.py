"""What a sandboxed program can see and use."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rolecall.actions.builtin.paths import SKIPPED, holds_keys

READY = b"\0"  # The first byte of output, once the sandbox is set up.
MAX_FILE_BYTES = 2**30

# Not all of /usr: projects often live in /usr/src.
_SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib32"),
    *("/usr/lib64", "/usr/libexec", "/usr/share", "/usr/local/bin", "/usr/local/lib", "/usr/local/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/fonts", "/nix/store"),
    "/usr/local/share/fonts",
)
_LAUNCHER = f"""
import os, resource, sys
for name, cap in zip(("AS", "NPROC", "FSIZE", "CORE"), sys.argv[1:5]):
    try:
        resource.setrlimit(getattr(resource, "RLIMIT_" + name), (int(cap), int(cap)))
    except (ValueError, OSError):
        pass
os.write(1, {READY!r})
os.execv(sys.argv[5], sys.argv[5:])
"""


def environment(home: str) -> dict[str, str]:
    homes, inherited, programs = ["HOME"], ["LD_LIBRARY_PATH"], ["/usr/local/bin", os.defpath]
    if sys.platform == "win32":
        inherited += ["SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP"]
        homes += ["USERPROFILE", "APPDATA", "LOCALAPPDATA"]
        programs = [os.path.expandvars(r"%SYSTEMROOT%\System32")]
    return {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *programs]),
        **dict.fromkeys(homes, home),
        "LANG": "C.UTF-8",
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
        # Stale bytecode would hide an edit made within the same second.
        "PYTHONDONTWRITEBYTECODE": "1",
        # Each arena and each thread reserves address space, which is what the memory cap counts.
        "MALLOC_ARENA_MAX": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
    } | {name: os.environ[name] for name in inherited if name in os.environ}


def absolute_paths(read_only: Sequence[str | Path]) -> list[Path]:
    """A `read_only=` keyword, as the sandbox needs it."""
    paths = [read_only] if isinstance(read_only, str | Path) else read_only
    return [Path(os.path.abspath(path)) for path in paths]


def limited(command: list[str], memory: int | None, processes: int | None) -> list[str]:
    """The command under the kernel's limits, where it has them."""
    caps = map(str, (memory, processes, MAX_FILE_BYTES, 0))
    return [sys.executable, "-I", "-S", "-c", _LAUNCHER, *caps, *command] if os.name == "posix" else command


def bubblewrap(
    program: str,
    workspace: Path | None,
    read_only: Sequence[Path] = (),
    *,
    writable: bool = True,
    seen_at: str = "/workspace",
    inputs: Mapping[str, Path] | None = None,
) -> list[str]:
    """The start of a command that sees the system's programs, this Python, `read_only` and the workspace.

    Each of the `inputs` appears in the workspace under its name, read-only. A `read_only` path that lies
    in the workspace cannot be changed through it either.
    """
    visible = [path for path in (*map(Path, _SYSTEM), *_interpreter(), *read_only) if path.exists()]
    mounts = {path: ["--ro-bind", str(path), str(path)] for path in visible}
    for private in (Path.cwd(), Path(os.path.expanduser("~"))):
        for path in visible:
            if path.resolve() in private.resolve().parents:
                hidden = path / private.resolve().relative_to(path.resolve())
                mounts.setdefault(hidden, ["--tmpfs", str(hidden)])
    command = [program, "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    command += ["--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    if workspace:  # among the others, since in a container a virtual environment may lie under /workspace
        mounts[Path(seen_at)] = [
            "--bind" if writable else "--ro-bind",
            str(workspace),
            seen_at,
            "--chdir",
            seen_at,
        ]
    for path in sorted(mounts):
        command += mounts[path]
    if workspace:
        for path in read_only:
            if workspace in path.parents and path.exists():
                command += ["--ro-bind", str(path), f"{seen_at}/{path.relative_to(workspace)}"]
        for path in _closed(workspace):
            cover = ["--tmpfs"] if path.is_dir() else ["--ro-bind", "/dev/null"]
            command += [*cover, f"{seen_at}/{path.relative_to(workspace)}"]
        for name, path in (inputs or {}).items():
            command += ["--ro-bind", str(Path(path).resolve()), f"{seen_at}/{name}"]
    return [*command, "--remount-ro", "/", "--"]


def _closed(workspace: Path) -> Iterator[Path]:
    """Keys, journals in use, and the folder in which the command line keeps its runs and memories."""
    for folder, folders, names in os.walk(workspace):
        stored = Path(folder, ".rolecall")
        if stored.name in folders and not stored.is_symlink() and any(stored.glob("*.db")):
            yield stored
        folders[:] = set(folders) - SKIPPED
        journals = open_journals(names)
        for file in (Path(folder, name) for name in names if holds_keys(name) or name in journals):
            if file.is_file() and not file.is_symlink():
                yield file


def open_journals(names: Sequence[str]) -> set[str]:
    """Given the file names in one folder, return those of the journals that a process is using.

    Do not open these files: closing one would drop SQLite's locks on it. They are recognised by the name of the
    lock file beside them.
    """
    found: set[str] = set()
    for name in names:
        if (lock := re.fullmatch(r"(.+)-owner-\d+", name)) and lock[1] in names:
            found |= {name, lock[1], f"{lock[1]}-wal", f"{lock[1]}-shm"}
    return found


def _interpreter() -> list[Path]:
    """Only parts of each prefix, since a prefix can be the project folder or ~/.local."""
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_exec_prefix)}
    link = Path(sys.executable)
    folders = [link.parent]
    while link.is_symlink():
        link = Path(os.path.normpath(link.parent / link.readlink()))
        folders.append(link.parent)
    prefixes |= {folder.parent for folder in folders if folder.name == "bin"}
    parts = [prefix / part for prefix in prefixes for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    return [*parts, *(path.resolve() for path in parts)]


def excess(pid: int, max_memory_mb: int, max_processes: int) -> str | None:
    """The total that a sandbox has passed, in words.

    The kernel limits memory only per process, and exempts root from its process limit.
    """
    processes, memory = _usage(pid)
    if processes > max_processes:
        return f"it started more than {max_processes} processes and threads"
    return f"it used more than {max_memory_mb} MB of memory" if memory > max_memory_mb * 2**20 else None


def _usage(pid: int) -> tuple[int, int]:
    """The threads and the bytes of memory in the sandbox that bubblewrap's process `pid` holds."""
    threads = memory = 0
    with suppress(OSError, IndexError):
        first = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0]
        root = Path(f"/proc/{first}/root")
        memory = sum(shutil.disk_usage(root / folder).used for folder in ("tmp", "dev"))
        for process in filter(str.isdigit, os.listdir(root / "proc")):
            with suppress(OSError):
                status = (root / "proc" / process / "status").read_bytes().splitlines()
                fields = {line.split(b":")[0]: line.split()[1:] for line in status}
                threads += int(fields[b"Threads"][0])
                memory += sum(int(fields.get(key, [0])[0]) for key in (b"RssAnon", b"RssShmem")) * 1024
    return threads, memory
