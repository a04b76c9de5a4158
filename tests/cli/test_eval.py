import json
import subprocess
import sys
import threading
from pathlib import Path

import anyio
import pytest

from rolecall.cli import main
from rolecall.testing import FakeServer, Fault, call

MINE = '''
from rolecall import Role
from eval_prices import RATE

print("noise")

def double(n: int) -> int:
    """Double it."""
    return n * RATE

role = Role("Doubler", tools=[double], watch={"a", "b", "c"})

def close(answer, expected):
    print("more noise")
    return abs(int(answer) - int(expected)) <= 1
'''


@pytest.fixture
def server(monkeypatch):
    Path("sums.csv").write_text("question,answer\n1+1,2\n2+2,4\n3+3,6\n")
    monkeypatch.delenv("ROLECALL_JOURNAL", raising=False)
    with FakeServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_MODEL", "scripted")
        yield server


def test_it_prints_a_table_and_each_result_links_to_its_run(server, capsys):
    server.script(lambda request: "4")
    assert main(["eval", "sums.csv", "--mode", "direct,react", "--limit", "2", "--out", "r.jsonl"]) == 0
    out, err = capsys.readouterr()
    header, direct, _ = (line.split() for line in out.splitlines())
    assert header[:2] == ["mode", "accuracy"]
    assert direct[:5] == ["direct", "50.0%", "9-91%", "0", "2"] and "unknown" in direct
    assert "no tools for react" in err
    last = json.loads(Path("r.jsonl").read_text().splitlines()[-1])
    assert main(["show", last["run_id"]]) == 0
    assert "2+2" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["nothing.csv"], "Cannot read nothing.csv"),
        (["sums.csv", "--mode", "raect"], 'Did you mean "react"'),
        (["sums.csv", "--scorer", "numbr"], 'Did you mean "number"'),
        (["sums.csv", "--scorer", "tests"], "needs prompt, entry_point and test"),
        (["sums.csv", "--scorer", "math:pi"], "is not a function"),
        (["sums.csv", "--out", "./sums.csv"], "would overwrite the data"),
        (["sums.csv", "--out", "r.xlsx"], ".csv or .jsonl"),
        (["sums.csv", "--tool", "calculator"], 'Did you mean "calculate"'),
    ],
)
def test_wrong_usage_is_found_before_any_call(server, capsys, words, said):
    assert main(["eval", *words]) == 2
    assert said in capsys.readouterr().err
    assert not server.requests


def test_a_bad_key_or_no_model_prints_the_reason_and_no_score(server, capsys, monkeypatch):
    server.script(lambda request: Fault(401))
    assert main(["eval", "sums.csv", "--json"]) == 1
    out, err = capsys.readouterr()
    assert not out and "Check OPENAI_API_KEY" in err and len(server.requests) <= 4
    monkeypatch.delenv("OPENAI_MODEL")
    assert main(["eval", "sums.csv"]) == 2
    assert "--model" in capsys.readouterr().err


@pytest.mark.slow
def test_after_a_kill_no_finished_call_is_repeated_and_after_an_edit_nothing_is_reused(
    server, capsys, monkeypatch
):
    Path("mine.py").write_text(MINE)
    Path("eval_prices.py").write_text("RATE = 2\n")
    stuck = threading.Event()

    async def reply(request):
        last = request.messages[-1]
        if last["role"] != "tool":
            return call("double", n=int(last["content"][0]))
        if last["content"] == "4" and not stuck.is_set():
            stuck.set()
            await anyio.sleep_forever()
        return last["content"]

    server.script(reply)
    command = ["eval", "sums.csv", "--target", "mine.py:role", "--scorer", "mine.py:close"]
    command += ["--concurrency", "1", "--json"]
    with subprocess.Popen(
        [sys.executable, "-B", "-m", "rolecall", *command], stdin=subprocess.DEVNULL
    ) as process:
        stuck.wait(60)
        process.kill()
    assert len(server.requests) == 4

    def finish():
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.setattr(sys, "path", list(sys.path))
        try:
            assert main(command) == 0
        finally:
            del sys.modules["mine"], sys.modules["eval_prices"]
        report = json.loads(capsys.readouterr().out)
        return report["reused"], report["modes"]["react"]["accuracy"], report["modes"]["react"]["model_calls"]

    assert (finish(), len(server.requests)) == ((1, 1, 6), 7)
    Path("eval_prices.py").write_text("RATE = 30\n")
    assert finish() == (0, 0, 6)
