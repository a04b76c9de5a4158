"""`python`: runs the model's code in the sandbox."""

from __future__ import annotations

import re
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from rolecall.actions.builtin.sandbox import run_sandboxed, sandbox_problem
from rolecall.actions.tool import Tool, tool
from rolecall.errors import ConfigError, ToolError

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
    """A `python` tool. Files stay in `workspace`; without one, each call gets an empty folder."""
    kept = None if workspace is None else Path(workspace).expanduser().resolve()
    if kept and kept.exists() and not kept.is_dir():
        raise ConfigError(f"The workspace {kept} is not a folder.")
    problem = sandbox_problem()
    warning = f"This code would run with no sandbox, and could reach your files and network: {problem}."

    @tool(approval=warning if problem else False, sequential=True)
    async def python(code: str) -> str:
        """Run a Python program and give what it prints. No network; variables do not outlast the call.

        Args:
            code: The whole program.
        """
        if kept:
            kept.mkdir(parents=True, exist_ok=True)
        fenced = re.fullmatch(r"```\w*[ \r]*\n(.*)```", code.strip(), re.DOTALL)
        with nullcontext(str(kept)) if kept else TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            result = await run_sandboxed(
                ["-c", _RUNNER],
                Path(folder),
                stdin=fenced[1] if fenced else code,
                timeout=timeout,
                max_memory_mb=max_memory_mb,
                max_output_bytes=max_output_bytes,
                max_processes=max_processes,
                allow_unsandboxed=problem is not None,
            )
        if result.exit_code:
            raise ToolError(f"The program failed with exit code {result.exit_code}.\n{result.output.strip()}")
        return result.output.rstrip() or "The program printed nothing."

    return python


python = make_python()
