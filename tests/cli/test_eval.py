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
def server(server, monkeypatch):
    Path("sums.csv").write_text("question,answer\n1+1,2\n2+2,4\n3+3,6\n")
    monkeypatch.delenv("ROLECALL_JOURNAL", raising=False)
    return server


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
        (["sums.csv", "--judge-model", "big"], "needs a rubric"),
        (["sums.csv", "--rubric", "Be brief.", "--scorer", "f1"], "only one of"),
        (["sums.csv", "--rubric", "rubric.md"], "--rubric-file rubric.md"),
        (["sums.csv", "--rubric", ""], "not empty"),
        (["sums.csv", "--rubric-file", "nothing.md"], "Cannot read nothing.md"),
    ],
)
def test_wrong_usage_is_found_before_any_call(server, capsys, words, said):
    assert main(["eval", *words]) == 2
    assert said in capsys.readouterr().err
    assert not server.requests


def test_a_rubric_gives_a_table_that_says_model_judged(server, capsys):
    Path("tasks.csv").write_text("question\nGreet Ann.\n")
    server.script(["Hi.", {"score": 0.5, "reason": "Curt."}])
    assert main(["eval", "tasks.csv", "--mode", "direct", "--rubric", "Be warm.", "--out", "r.jsonl"]) == 0
    out, err = capsys.readouterr()
    assert out.split()[:2] == ["mode", "model-judged"] and "judge cost" in out and "50.0%" in out
    assert "model-judged, by scripted" in err
    assert main(["show", json.loads(Path("r.jsonl").read_text())["judge_run_id"]]) == 0
    assert "Curt." in capsys.readouterr().out


def test_the_judge_may_have_its_own_server_and_a_rubric_in_a_chinese_file(server, capsys):
    rubric = "回答必须礼貌，并且给出正确的计算结果。"
    Path("rubric.txt").write_bytes(rubric.encode("gbk"))
    server.script(["2"])
    with FakeServer([{"score": 1, "reason": "正确"}]) as judge:
        flags = ["--rubric-file", "rubric.txt", "--judge-model", "big", "--judge-base-url", judge.url]
        flags += ["--target", "rolecall:Role", "--language", "zh", "--limit", "1", "--json"]
        assert main(["eval", "sums.csv", *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["scorer"], report["modes"]["react"]["judge_calls"]) == ("model-judged", 1)
    assert f"评分标准：\n{rubric}" in judge.requests[0].body["messages"][0]["content"]
    assert (judge.requests[0].body["model"], len(server.requests)) == ("big", 1)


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
