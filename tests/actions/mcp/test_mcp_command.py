import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from rolecall.actions.mcp import MCPServer
from rolecall.cli import main
from rolecall.testing import call
from tests.actions.mcp.helpers import listening, observed

COMMAND = ["-c", "import sys, rolecall.cli; sys.exit(rolecall.cli.main())", "mcp"]
TARGETS = """
import os
from rolecall import SOP, Role, Step, Team, tool
from rolecall.testing import ScriptedLLM, call

print("noise at import")

@tool(approval=True)
def pay() -> str:
    return "paid"

def reply(request):
    print("noise in a run")
    os.system("echo noise from a child")
    match request.messages[-1]["content"]:
        case "fail":
            raise RuntimeError("the model is down")
        case "pay":
            return call("pay")
    return f"{sum(m['role'] == 'user' for m in request.messages)} message"

def role():
    return Role(name="Clerk", goal="Count messages", tools=[pay], llm=ScriptedLLM(reply))

clerk = role()
team = Team(roles=[role()])
sop = SOP(name="flow", steps=[Step(id="a", role=role(), prompt="${input}")])
"""


@pytest.fixture(autouse=True)
def targets(no_settings):
    Path("desk.py").write_text(TARGETS)


@pytest.mark.slow
def test_stdout_holds_only_the_protocol_and_each_call_gets_a_fresh_role():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *COMMAND, "desk.py:clerk"], text=True, **pipes) as server:

        def send(method, **more):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **more}), file=server.stdin, flush=True)

        def ask(method, **params):
            send(method, id=1, params=params)
            return json.loads(server.stdout.readline())["result"]

        def give(task, name="Clerk"):
            result = ask("tools/call", name=name, arguments={"task": task})
            return result["content"][0]["text"], result.get("isError", False)

        ask(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": "t", "version": "1"},
        )
        send("notifications/initialized")
        (tool,) = ask("tools/list")["tools"]
        assert (tool["name"], tool["description"]) == ("Clerk", "Give a task to Clerk. Count messages")
        assert give("one") == give("two") == ("1 message", False)
        failures = [give("fail"), give("pay"), give(" "), give("x", name="Clark")]
        rest, errors = server.communicate(timeout=30)
    assert all(is_error for _, is_error in failures)
    expected = ["the model is down", "rolecall resume", 'Give "task"', 'Did you mean "Clerk"']
    assert all(words in text for words, (text, _) in zip(expected, failures, strict=True))
    assert (rest, server.returncode) == ("", 0)
    assert "noise at import" in errors and "noise from a child" in errors


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("target", ["role", "team", "sop"])
async def test_a_role_calls_a_served_target(target):
    server = MCPServer(sys.executable, [*COMMAND, f"desk.py:{target}", "--name", "desk", "--no-journal"])
    seen = await observed(server, [call("desk", task="a"), call("desk", task="b")])
    assert [step.text for step in seen] == ["1 message"] * 2
    assert not Path(".rolecall").exists()


@pytest.mark.slow
@pytest.mark.anyio
async def test_over_http_a_limit_is_a_tool_error_and_other_origins_are_refused():
    Path("desk.py").write_text(TARGETS.replace('print("noise at import")', "").replace("approval=True", ""))
    with listening(*COMMAND, "desk.py:clerk", "--http", "--port", "0", "--max-tool-calls", "0") as url:
        done, stopped = await observed(MCPServer(url), call("Clerk", task="a"), call("Clerk", task="pay"))
        foreign = httpx2.post(url, json={}, headers={"Origin": "http://elsewhere.example"}, trust_env=False)
    assert url.startswith("http://127.0.0.1:")
    assert (done.text, stopped.error, foreign.status_code) == ("1 message", True, 403)
    assert "max_tool_calls" in stopped.text


def test_a_wrong_target_is_reported_before_serving(capsys):
    assert main(["mcp", "nowhere.py"]) == 2
    assert "nowhere.py" in capsys.readouterr().err


@pytest.mark.slow
def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = [*COMMAND, "desk.py:clerk", "--http", "--port", str(taken.getsockname()[1])]
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "Choose another with --port" in done.stderr
