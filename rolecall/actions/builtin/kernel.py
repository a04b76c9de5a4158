"""`Kernel`: a Jupyter kernel in the sandbox, whose variables last from one cell to the next."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import anyio
from pydantic import Base64Bytes, BaseModel, ValidationError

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
from rolecall.actions.builtin.sandbox import sandbox_problem
from rolecall.errors import ConfigError, MissingExtra

_PROGRAMS = Path(__file__).with_name("kernel_programs")
_START_SECONDS = 120  # matplotlib first reads every font
_SPARE_SECONDS = 20  # beyond a cell's timeout, after which the driver itself is taken to be stuck
_MAX_REPLY_BYTES = 128 * 2**20


class Figure(BaseModel):
    """A plot that a cell made. `saved_as` is the file name that `savefig` was given, or "" if it was only shown."""

    png: Base64Bytes
    saved_as: str = ""


class CellResult(BaseModel):
    """How a cell went. `output` has what it printed and its last value, and `warnings` its stderr.

    `died` says why the kernel is gone, if it is. `variables` names those that the kernel now has.
    `repeatable` is code that does again what the cell did, without its failure.
    """

    output: str = ""
    warnings: str = ""
    figures: list[Figure] = []
    error: str | None = None
    timed_out: bool = False
    died: str | None = None
    variables: list[str] = []
    repeatable: str = ""


class Kernel:
    """A Jupyter kernel in a sandbox. It runs one cell at a time, and keeps its variables between cells.

    Use it with `async with`, or call `start` and `close`. It needs the `analyst` extra.

    It can change only `workspace`, which it sees at `seen_at`. Each of the `inputs` is a folder that appears
    there under that name, read-only. The other keywords are those of `run_sandboxed`.
    """

    def __init__(
        self,
        workspace: Path,
        *,
        inputs: Mapping[str, Path] | None = None,
        seen_at: str = "/workspace",
        max_memory_mb: int = 4096,
        max_processes: int = 256,
        allow_unsandboxed: bool = False,
        read_only: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        if not all(map(find_spec, ("ipykernel", "jupyter_client", "matplotlib"))):
            raise MissingExtra("A Jupyter kernel", "analyst")
        self._workspace, self._inputs, self._seen_at = Path(workspace).resolve(), dict(inputs or {}), seen_at
        self._max_memory_mb, self._max_processes = max_memory_mb, max_processes
        self._allow_unsandboxed, self._env = allow_unsandboxed, dict(env or {})
        self._read_only = absolute_paths(read_only)
        self._process: ProcessGroup | None = None
        self._stopped: str | None = None  # the cap that it passed
        self._resources = ExitStack()
        self._one_at_a_time = anyio.Lock()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    async def start(self) -> None:
        """Start the kernel. Raises `ConfigError` if it does not come up, or if a required sandbox is missing."""
        if not self._workspace.is_dir():
            raise ConfigError(f"The workspace {self._workspace} is not a folder.")
        problem = await anyio.to_thread.run_sync(sandbox_problem)
        if problem and not self._allow_unsandboxed:
            raise ConfigError(f"Code cannot run in a sandbox: {problem}.")
        await self.close()
        try:
            await self._launch(is_sandboxed=not problem)
        except BaseException:
            await self.close()
            raise

    async def _launch(self, *, is_sandboxed: bool) -> None:
        prepare = self._in_sandbox if is_sandboxed else self._without_sandbox
        command, home = await anyio.to_thread.run_sync(prepare)
        log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        # With one hash seed, a set has the same order in every kernel.
        own = {"PYTHONPATH": str(_PROGRAMS), "PYTHONHASHSEED": "0"}
        # Not from a worker thread: bubblewrap kills the sandbox when the thread that started it ends.
        self._process = process = ProcessGroup(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=self._workspace,
            env=environment(home) | self._env | own,
        )
        self._stopped = None
        if (await self._exchange(b"", _START_SECONDS)).lstrip(READY).strip() != b"{}":
            log.seek(0)
            reason = log.read().decode(errors="replace").strip()[-1000:] or "It gave no reason."
            raise ConfigError(f"The Jupyter kernel did not start, with {self._max_memory_mb} MB. {reason}")
        if is_sandboxed:
            threading.Thread(target=self._enforce_caps, args=[process], daemon=True).start()

    def _driver(self, max_processes: int | None) -> list[str]:
        command = [sys.executable, "-P", "-m", "rolecall_driver"]
        return limited(command, self._max_memory_mb * 2**20, max_processes)

    def _in_sandbox(self) -> tuple[list[str], str]:
        """The command, and its home folder."""
        program, visible = shutil.which("bwrap") or "bwrap", [_PROGRAMS, *self._read_only]
        prefix = bubblewrap(program, self._workspace, visible, seen_at=self._seen_at, inputs=self._inputs)
        return [*prefix, *self._driver(self._max_processes)], "/tmp"

    def _without_sandbox(self) -> tuple[list[str], str]:
        """Nothing can be made read-only here, so the code gets copies of its inputs."""
        for name, folder in self._inputs.items():
            shutil.copytree(folder, self._workspace / name, dirs_exist_ok=True)
        home = self._resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        return self._driver(None), home

    def _enforce_caps(self, process: ProcessGroup) -> None:
        """Enforce the totals, also between cells, when threads that a cell started may still be at work."""
        while process.poll() is None:
            if reason := excess(process.pid, self._max_memory_mb, self._max_processes):
                self._stopped = reason
                process.kill_group()
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)

    async def run(self, code: str, *, timeout: float = 120, max_chars: int = 10_000) -> CellResult:
        """Run one cell. After `timeout` seconds it is interrupted. Cancelling the call ends the kernel."""
        request = json.dumps({"code": code, "timeout": timeout, "max_chars": max_chars}).encode() + b"\n"
        async with self._one_at_a_time:
            result = None
            try:
                with suppress(ValidationError):
                    reply = await self._exchange(request, timeout + _SPARE_SECONDS)
                    result = CellResult.model_validate_json(reply)
            finally:
                if result is None or result.died:
                    await self.close()
        if result is None:
            return CellResult(died=self._stopped or "its process ended")
        if result.died:
            result.repeatable = ""
        return result

    async def _exchange(self, request: bytes, seconds: float) -> bytes:
        """The driver's next line, or nothing if it has gone or is stuck."""
        process = self._process

        def send_and_read() -> bytes:
            with suppress(OSError, ValueError):  # a broken pipe, or a closed one
                if process and process.stdin and process.stdout:
                    process.stdin.write(request)
                    process.stdin.flush()
                    return process.stdout.readline(_MAX_REPLY_BYTES)
            return b""

        with anyio.move_on_after(seconds):
            return await in_own_thread(send_and_read)
        return b""

    async def close(self) -> None:
        """End the kernel and the processes that it started."""
        process, self._process = self._process, None
        with anyio.CancelScope(shield=True), self._resources:
            if process:
                await anyio.to_thread.run_sync(_end, process)


def _end(process: ProcessGroup) -> None:
    """The driver is asked first: without a sandbox, only it knows the kernel's processes."""
    assert process.stdin and process.stdout
    impatience = threading.Timer(5, process.kill_group)
    impatience.start()
    with suppress(OSError):
        process.stdin.close()
    process.wait()
    impatience.cancel()
    process.stdout.close()
