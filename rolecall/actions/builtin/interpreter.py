"""`python`: runs the model's code in the sandbox."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from rolecall.actions.builtin.sandbox import run_sandboxed, sandbox_problem
from rolecall.actions.builtin.workspace import (
    Workspace,
    changed_files,
    file_states,
    is_new_wording,
    protected_in,
)
from rolecall.actions.call_rules import is_called_by_model
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, ToolError

_FIRST_DESCRIPTION = (
    "Run a Python program and give what it prints. No network; variables do not outlast the call."
)
_NO_DISPLAY = "There is no display: save a figure to a file with savefig, since plt.show() shows nothing."

# Runs in the child process. Models write as in a notebook, and expect to see the last value.
_RUNNER = """
def _run():
    import ast, linecache, sys, traceback
    source, name = sys.stdin.read(), "code.py"
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    try:
        body = compile(source, name, "exec", ast.PyCF_ONLY_AST).body
        last = [body.pop()] if body and isinstance(body[-1], ast.Expr) else []
        exec(compile(ast.Module(body, []), name, "exec"), globals())
        exec(compile(ast.Interactive(last), name, "single"), globals())
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__.tb_next)
        sys.exit(1)
_run()
"""


def make_python(
    workspace: str | Path | None = None,
    *,
    timeout: float = 30,
    max_memory_mb: int = 1024,
    max_output_bytes: int = 20_000,
    max_processes: int = 128,
) -> Tool:
    """Make a `python` tool, which runs a program in a sandbox. With no sandbox, each call needs a person's approval.

    The program's files stay in `workspace`. Without one, it works in the folder of any `files` tools that it is
    given with, or else in an empty one.
    """
    kept = None if workspace is None else Path(workspace).expanduser().resolve()
    if kept and kept.exists() and not kept.is_dir():
        raise ConfigError(f"The workspace {kept} is not a folder.")
    problem = sandbox_problem()
    warning = f"This code would run with no sandbox, and could reach your files and network: {problem}."

    async def run(code: str, place: Workspace) -> str:
        if kept:
            kept.mkdir(parents=True, exist_ok=True)
        fenced = re.fullmatch(r"```\w*[ \r]*\n(.*)```", code.strip(), re.DOTALL)
        # What code or a step asked for is data, so only a model is told of the files.
        lists_files = place.writable and is_called_by_model("python") and is_new_wording()
        opened = (
            nullcontext(str(place.path)) if place.path else TemporaryDirectory(ignore_cleanup_errors=True)
        )
        with opened as folder:
            before = await anyio.to_thread.run_sync(file_states, Path(folder)) if lists_files else {}
            is_borrowed = place.shared and not kept
            protected = await anyio.to_thread.run_sync(protected_in, Path(folder)) if is_borrowed else []
            result = await run_sandboxed(
                ["-c", _RUNNER],
                Path(folder),
                stdin=fenced[1] if fenced else code,
                timeout=timeout,
                max_memory_mb=max_memory_mb,
                max_output_bytes=max_output_bytes,
                max_processes=max_processes,
                allow_unsandboxed=problem is not None,
                read_only=protected,
                writable=place.writable,
            )
            after = await anyio.to_thread.run_sync(file_states, Path(folder)) if lists_files else {}
        made = changed_files(before, after, are_kept=place.path is not None)
        if result.exit_code:
            raise ToolError(
                f"The program failed with exit code {result.exit_code}.\n{result.output.strip()}{made}"
            )
        return (result.output.rstrip() or "The program printed nothing.") + made

    own = Workspace(kept)

    @tool(description=_description(own), approval=warning if problem else False, sequential=True)
    async def python(code: str) -> str:
        """Run a Python program.

        Args:
            code: The whole program.
        """
        return await run(code, own)

    def adapt(given: Tool, others: Sequence[Tool]) -> Tool:
        """A description of the user's own stays, and so does a function that the user put around this one."""
        has_own_words = given.desc != python.desc
        if not is_new_wording():
            return given if has_own_words else given.model_copy(update={"desc": _FIRST_DESCRIPTION})
        place = own.beside(others, can_be_read_only=not problem)
        if place == own or given.function is not python.function:
            return given

        async def in_shared_folder(code: str) -> str:
            # Asked again, since a plan's step may come under other permissions than its planner.
            return await run(code, own.beside(others, can_be_read_only=not problem))

        description = given.desc if has_own_words else _description(place)
        return given.model_copy(update={"desc": description, "function": in_shared_folder})

    return python.model_copy(update={"adapt_to_tools": adapt})


def _description(place: Workspace) -> str:
    return f"{_FIRST_DESCRIPTION} {place.description} {_NO_DISPLAY}"


python = make_python()
"""A tool that runs a Python program in a sandbox, or with a person's approval where there is none."""
