import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from rolecall import Role, run
from rolecall.actions.mcp import MCPServer
from rolecall.testing import ScriptedLLM

PLAIN = str(Path(__file__).with_name("plain_server.py"))
SDK = str(Path(__file__).with_name("sdk_server.py"))


def plain(**options):
    return MCPServer(sys.executable, ["-S", PLAIN], **options)


def shop(**options):
    """A server with a basket in its memory. Its tool `reply` gives its arguments as the result."""
    return MCPServer(sys.executable, ["-S", PLAIN, "shop"], name="shop", **options)


async def observed(servers, *calls, **options):
    """The observations of a role that makes these calls, one after another."""
    result = await run(Role(tools=[servers]), "Go", llm=ScriptedLLM([*calls, "Done"]), **options)
    assert result.answer == "Done"
    return [step for step in result.trace if step.kind == "observation"]


def alive(pid):
    if sys.platform == "linux":  # which may have no ps
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def started():
    return Path("pids").read_text().split()


@contextmanager
def listening(*args):
    """Start a server that prints its URL to stderr."""
    with subprocess.Popen([sys.executable, *args], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stderr.readline())[0]
        finally:
            process.kill()
