"""Running a HumanEval item's tests on an answer, in the sandbox."""

from __future__ import annotations

import json
import re
import secrets
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

from rolecall.actions.builtin.sandbox import run_sandboxed
from rolecall.text import brief

SECONDS = 20

_BLOCK = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:```|\Z)", re.M | re.S)

# Runs in the child process. Exit status 0 proves nothing, since the answer may exit by itself: only the
# token does, which is written after the last test.
_RUNNER = """
def _run():
    import json, os, sys, types
    job, out = json.load(sys.stdin), os.dup(1)
    module = sys.modules["solution"] = types.ModuleType("solution")
    for sources in job["parts"]:
        for source in sources:
            try:
                code = compile(source, "solution.py", "exec")
                break
            except SyntaxError:
                if source is sources[-1]:
                    raise
        exec(code, vars(module))
    module.check(getattr(module, job["entry_point"]))
    os.write(out, job["token"].encode())
    os._exit(0)
_run()
"""


async def failure_of(answer: str, prompt: str, entry_point: str, test: str) -> str:
    """Why the tests do not pass, or "" if they do."""
    token = secrets.token_hex(16)
    parts = [*_program(answer, prompt, entry_point), [test]]
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        job = json.dumps({"parts": parts, "entry_point": entry_point, "token": token})
        result = await run_sandboxed(["-c", _RUNNER], Path(folder), stdin=job, timeout=SECONDS)
    if result.exit_code:
        return brief(result.output.strip().rpartition("\n")[2], 200) or f"exit code {result.exit_code}"
    return "" if token in result.output else "The program exited before the tests had ended."


def _program(answer: str, prompt: str, entry_point: str) -> list[list[str]]:
    """The parts to run in order. Each is a list of alternatives, of which the first that compiles is used."""
    blocks = _BLOCK.findall(answer) or [answer]
    head = re.compile(rf"^[ \t]*def +{re.escape(entry_point)} *\(", re.M)
    prompt = prompt.rstrip() + "\n"
    last = max((index for index, block in enumerate(blocks) if head.search(block)), default=None)
    if last is None:  # only the body, whose first line may have lost its indentation
        body = blocks[0].strip("\n")
        return [[prompt + form for form in (textwrap.indent(textwrap.dedent(body), "    "), f"    {body}")]]
    helpers = [
        [textwrap.dedent(block), ""]
        for index, block in enumerate(blocks)
        if index != last and not head.search(block) and re.match(r"\s*(def|class|import|from) ", block)
        if not re.search(rf"\b{re.escape(entry_point)}\b", block)  # an example of its use
    ]
    return [[prompt, f"{prompt}    pass"], *helpers, [textwrap.dedent(blocks[last])]]
