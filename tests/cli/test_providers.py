"""Choosing a provider with `--model` and the settings. The server's replies are scripted."""

import pytest

from rolecall import SOP, AnthropicChat, ModelResponse, Role, Step
from rolecall.testing import FakeServer, call

PATHS = {"m": "/v1/chat/completions", "openai-responses:m": "/v1/responses", "anthropic:m": "/v1/messages"}


@pytest.mark.parametrize("model", PATHS)
def test_doctor_tests_each_provider(cli, server, model):
    server.script(["ready", call("add", a=1, b=2), "1 2 3", {"sum": 5}])
    report = cli("doctor", "--model", model, "--base-url", server.url, "--json").json
    assert [check["status"] for check in report["checks"].values()] == ["ok"] * 4
    assert report["settings"]["model"]["value"] == model
    assert {request.path for request in server.requests} == {PATHS[model]}


def test_a_resume_goes_on_with_the_runs_provider_and_shows_the_cache(cli, server):
    cached = ModelResponse("42", input_tokens=2000, cache_read_tokens=1500, cache_write_tokens=300)
    server.script([call("calculate", expression="6*7"), cached])
    model = ["--model", "anthropic:m", "--base-url", server.url]
    cli("ask", "6*7?", "--tool", "calculate", "--max-tool-calls", "0", *model)
    assert cli("resume", "last", "--max-tool-calls", "1")[:2] == (0, "42\n")
    assert [request.path for request in server.requests] == ["/v1/messages"] * 2
    assert "(1,500 read from the cache, 300 written to the cache)" in cli("show", "last").out


def test_a_resume_on_another_provider_uses_that_ones_server_and_key(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-anthropic")
    server.script([call("calculate", expression="6*7")])
    cli("ask", "6*7?", "--tool", "calculate", "--max-tool-calls", "0", "--base-url", server.url)
    with FakeServer(["42"]) as other:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", other.url)
        assert cli("resume", "last", "--max-tool-calls", "1", "--model", "anthropic:m")[:2] == (0, "42\n")
    keys = [request.headers["authorization"] for request in server.requests + other.requests]
    assert keys == ["Bearer for-openai", "Bearer for-anthropic"]


def test_a_judge_on_another_provider_is_not_sent_to_the_models_server(cli, server, write, monkeypatch):
    write("items.jsonl", '{"question": "1+1?", "answer": "2"}')
    server.script(lambda request: "2")
    with FakeServer(lambda request: {"reason": "Right.", "score": 1}) as other:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", other.url)
        flags = ["--base-url", server.url, "--rubric", "It is right.", "--judge-model", "anthropic:j"]
        done = cli("eval", "items.jsonl", *flags)
    assert done.code == 0, done.err
    paths = [{request.path for request in each.requests} for each in (server, other)]
    assert paths == [{"/v1/chat/completions"}, {"/v1/messages"}]


def test_an_sop_file_keeps_a_roles_provider(cli, server, write, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    sop = SOP(name="s", steps=[Step(id="a", role=Role("A", llm=AnthropicChat("m")), prompt="${input}")])
    write("s.yaml", sop.to_yaml())
    server.script(["ok"])
    assert cli("run", "s.yaml", "hi")[:2] == (0, "ok\n")
    assert server.requests[0].path == "/v1/messages"
