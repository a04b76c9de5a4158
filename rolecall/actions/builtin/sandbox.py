"""Running Python under bubblewrap."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import anyio

from rolecall.actions.builtin.confinement import (
    READY,
    absolute_paths,
    bubblewrap,
    environment,
    excess,
    limited,
)
from rolecall.actions.builtin.own_thread import in_own_thread
from rolecall.actions.builtin.process_group import ProcessGroup
from rolecall.errors import ConfigError

_FLOOD_BYTES = 64 * 2**20


@dataclass(frozen=True)
class SandboxResult:
    """How a program of `run_sandboxed` ended.

    `output` is stdout and stderr together. `exit_code` is not 0 if a limit stopped the program.
    """

    exit_code: int
    output: str
    timed_out: bool


def sandbox_problem() -> str | None:
    """Why code cannot be sandboxed on this machine, or None if it can."""
    if sys.platform != "linux":
        return "the sandbox, bubblewrap, runs only on Linux"
    program = shutil.which("bwrap")
    return _probe(program) if program else "bubblewrap (bwrap) is not installed"


@cache
def _probe(program: str) -> str | None:
    command = [*bubblewrap(program, None), sys.executable, "-I", "-S", "-c", "pass"]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=20, env=environment("/tmp"))
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start ({type(error).__name__})"
    reason = done.stderr.decode(errors="replace").strip()[-300:]
    return f"bubblewrap does not work here ({reason})" if done.returncode else None


async def run_sandboxed(
    args: Sequence[str],
    workspace: Path,
    *,
    stdin: str = "",
    timeout: float = 30,
    max_memory_mb: int = 1024,
    max_output_bytes: int = 20_000,
    max_processes: int = 128,
    allow_unsandboxed: bool = False,
    program: str | Path | None = None,
    read_only: Sequence[str | Path] = (),
    env: Mapping[str, str] | None = None,
    writable: bool = True,
) -> SandboxResult:
    """Run `python *args` in `workspace`, the only folder that it can change. Cancelling kills it.

    Inside, the workspace is /workspace and the current folder, so give relative paths. Where there is
    no sandbox this raises ConfigError, unless `allow_unsandboxed`.

    `program` is the full path of another program to run. The `read_only` paths are seen where they are,
    and `env` adds variables. Without `writable`, the sandbox makes the workspace read-only too.
    """
    workspace = Path(workspace).resolve()
    if not workspace.is_dir():
        raise ConfigError(f"The workspace {workspace} is not a folder.")
    problem = await anyio.to_thread.run_sync(sandbox_problem)
    if problem and not allow_unsandboxed:
        raise ConfigError(f"Code cannot run in a sandbox: {problem}.")
    # Other programs, such as Node, reserve far more address space than they use.
    address_space = None if program else max_memory_mb * 2**20
    # Outside a sandbox the kernel would count all the user's processes against the cap.
    processes = None if problem else max_processes
    command = limited([str(program or sys.executable), *args], address_space, processes)
    if not problem:
        bwrap = shutil.which("bwrap") or "bwrap"
        prefix = await anyio.to_thread.run_sync(
            partial(bubblewrap, writable=writable), bwrap, workspace, absolute_paths(read_only)
        )
        command = [*prefix, *command]
    # Not anyio's `open_process`: on trio that uses a worker thread, and the sandbox is killed when that ends.
    process = ProcessGroup(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=workspace,
        env=environment(str(workspace) if problem else "/tmp") | dict(env or {}),
    )
    job = _Job(process, max_output_bytes)
    caps = None if problem else partial(excess, process.pid, max_memory_mb, max_processes)
    try:
        await in_own_thread(partial(job.run, stdin, timeout, caps))
    except BaseException:
        job.kill()
        with anyio.CancelScope(shield=True):
            await in_own_thread(process.wait)
        raise
    output = job.output() + (f"\n[Stopped: {job.stopped}.]" if job.stopped else "")
    return SandboxResult(process.returncode or int(bool(job.stopped)), output, job.has_timed_out)


class _Job:
    """A running program. Of its output, the start and the end are kept."""

    def __init__(self, process: ProcessGroup, max_output: int) -> None:
        self.process = process
        self.half = max(max_output // 2, 1)
        self.kept = bytearray()
        self.dropped = 0
        self.is_ready = False  # the sandbox is set up
        self.stopped: str | None = None
        self.killed = False
        self.has_timed_out = False

    def run(self, stdin: str, timeout: float, caps: Callable[[], str | None] | None) -> None:
        """Blocks until the program has ended. `caps` names the total that the sandbox has passed, if any."""
        deadline, collector = time.monotonic() + timeout, threading.Thread(target=self._collect, daemon=True)
        collector.start()
        threading.Thread(target=self._feed, args=[stdin], daemon=True).start()
        while self.process.poll() is None:
            if time.monotonic() > deadline and not self.killed:
                self.has_timed_out = True
                self.kill(f"it ran for more than {timeout:g} s")
            elif reason := self.is_ready and caps and caps():
                self.kill(reason)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.05)
        self.kill()  # its children, which would keep the output open
        collector.join(2)  # outside a sandbox one may have got away

    def _feed(self, text: str) -> None:
        assert self.process.stdin
        with suppress(OSError), self.process.stdin as pipe:
            pipe.write(text.encode(errors="replace"))

    def _collect(self) -> None:
        assert self.process.stdout
        with self.process.stdout as pipe:
            while chunk := os.read(pipe.fileno(), 2**16):
                if not self.is_ready and READY in chunk:
                    chunk, self.is_ready = chunk.replace(READY, b"", 1), True
                self.kept += chunk
                if (extra := len(self.kept) - 2 * self.half) > 0:
                    del self.kept[self.half : self.half + extra]
                    self.dropped += extra
                if self.dropped > _FLOOD_BYTES:
                    self.kill(f"it printed more than {_FLOOD_BYTES // 2**20} MB")

    def kill(self, reason: str | None = None) -> None:
        self.stopped = self.stopped or reason
        if not self.killed:
            self.killed = True
            self.process.kill_group()

    def output(self) -> str:
        gap = f"\n[{self.dropped} bytes left out]\n".encode() if self.dropped else b""
        text = (self.kept[: self.half] + gap + self.kept[self.half :]).decode(errors="replace")
        return text.replace(os.linesep, "\n")  # so that a prompt is the same on every system
