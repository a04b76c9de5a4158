import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from rolecall.cli import COMMANDS
from rolecall.testing import call
from rolecall.testing.server import Fault


def test_only_the_answer_goes_to_stdout(cli, server):
    server.script([call("calculate", expression="2^10"), "It is 1024."])
    done = cli("ask", "--tool", "calculate", "What is 2^10?")
    assert (done.code, done.out) == (0, "It is 1024.\n")
    assert 'action       calculate(expression="2^10")' in done.err and "observation  1024" in done.err
    assert "finished: 2 model calls, 1 tool call" in done.err and "It is 1024." not in done.err
    assert not any(request.body.get("stream") for request in server.requests)


def test_the_text_protocol_in_chinese(cli, server):
    server.script(['思考：算一下\n行动：calculate\n输入：{"expression": "2+3"}', "最终答案：五"])
    done = cli("ask", "二加三", "--tool", "calculate", "--protocol", "text", "--language", "zh", "--json")
    assert done.json["answer"] == "五"
    assert [step["kind"] for step in done.json["trace"]] == ["thought", "action", "observation"]
    assert "最终答案" in server.requests[0].messages[0]["content"] and not server.requests[0].tools


def test_the_task_may_come_from_stdin_with_a_picture(cli, server):
    server.script(["A cat."])
    Path("cat.png").write_bytes(b"png")
    done = cli("ask", "--image", "cat.png", "--no-journal", "--quiet", stdin="What is this?\n")
    assert done == (0, "A cat.\n", "")
    text, image = server.requests[0].messages[-1]["content"]
    assert text["text"] == "What is this?" and image["image_url"]["url"] == "data:image/png;base64,cG5n"
    assert not Path(".rolecall").exists()


def test_escapes_are_shown_in_the_view_and_kept_in_a_piped_answer(cli, server):
    text = "[red]x[/] \x1b]0;title\x07\x9b\u202e\nfinished: forged"
    server.script([call("calculate", expression=text), text])
    done = cli("ask", text, "--tool", "calculate")
    assert done.out == text + "\n"
    assert not set("\x1b\x07\x9b\u202e") & set(done.err) and "\nfinished: forged" not in done.err
    for words in (["show", "last"], ["runs"], ["export", "last"], ["show", "last", "--json"]):
        assert not set("\x1b\x07\x9b\u202e") & set(cli(*words).out)
    assert cli("show", "last", "--json").json["answer"] == text


def test_log_json_makes_all_of_stderr_json(cli, server):
    server.script([call("calculate", expression="1+1"), Fault(401, {"error": {"message": "Bad key"}})])
    done = cli("ask", "Sum", "--tool", "calculate", "--log-json")
    lines = [json.loads(line) for line in done.err.splitlines()]
    result = next(line for line in lines if line["event"] == "tool_result")
    assert result["role"] == "Assistant" and result["run"] and result["step"].startswith("Assistant#1")
    assert done.code == 1 and "Bad key" in lines[-1]["error"]


def test_a_failed_model_call_can_be_resumed(cli, server):
    server.script([Fault(401, {"error": {"message": "Bad key"}}), "Hello."])
    failed = cli("ask", "Hi", "--json")
    assert failed.code == 1 and "Bad key" in failed.json["error"] and "Traceback" not in failed.err
    assert f"rolecall resume {failed.json['run_id']}" in failed.err
    assert cli("resume", "last")[:2] == (0, "Hello.\n")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "commands:"),
        (["asc"], 'Did you mean "ask"?'),
        (["ask"], "Give a task"),
        (["ask", " "], "The task is empty"),
        (["ask", "x", "--tool", "calculat"], 'Did you mean "calculate"?'),
        (["ask", "x", "--tool", "calculate", "--mode", "cot"], "uses no tools"),
        (["ask", "x", "--max-steps", "0"], "1 or more"),
        (["ask", "x", "--max-cost", "nan"], "0 or more"),
        (["ask", "x", "--image", "none.png"], "cannot read none.png"),
        (["ask", "x", "--base-url", "sk-not a url"], "is not an http"),
        (["prune"], "Say what to delete"),
        (["prune", "--older-than", "30"], "such as 12h"),
    ],
)
def test_wrong_usage_exits_with_2_and_stores_nothing(cli, server, words, said):
    done = cli(*words)
    assert (done.code, done.out) == (2, "") and said in done.err
    assert not Path(".rolecall").exists()


def test_without_a_model_it_says_what_to_set(cli):
    done = cli("ask", "Hi")
    assert done.code == 2 and "OPENAI_MODEL" in done.err and "rolecall demo" in done.err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    done = cli(command, "--help")
    assert done.code == 0 and f"usage: rolecall {command}" in done.out, done.err


def test_the_demo_uses_real_tools_says_that_it_is_scripted_and_writes_nothing(cli, write):
    for name in ("roles.py", "actions.py"):
        write(name, "raise SystemExit('the demo imported a file of the user')")
    done = cli("demo")
    clerk, team, game = done.out.splitlines()
    assert done.code == 0 and "42 yuan" in clerk and "15 yuan" in team and " win" in game
    assert "is scripted" in done.err.splitlines()[0] and "OPENAI_BASE_URL" in done.err
    assert sorted(path.name for path in Path().iterdir()) == ["actions.py", "roles.py"]


def test_a_plan_is_shown_with_its_steps(cli, server):
    plan = [{"id": "sum", "task": "Add them", "tool": "calculate", "args": {"expression": "2+3"}}]
    server.script([json.dumps(plan), "FINISH: 5"])
    done = cli("ask", "2+3?", "--tool", "calculate", "--mode", "plan_and_act")
    assert done.out == "5\n" and "sum [calculate]: Add them" in done.err and "sum done" in done.err
    assert done.err.count("Add them") == 1


@pytest.mark.slow
def test_otel_sends_the_runs_spans_before_the_command_ends(cli, server, monkeypatch):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    server.script(["Hello."])
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.server_port}")
        done = cli("ask", "Hi", "--otel")
        collector.shutdown()
    assert done.out == "Hello.\n" and b"gen_ai.usage.input_tokens" in b"".join(received)
