import argparse
import json
from pathlib import Path

from rolecall.cli import doctor
from rolecall.errors import ToolsRejected
from rolecall.testing.scripted import call
from rolecall.testing.server import FakeServer, Fault

KEY = "sk-" + "secret" * 5 + "1234"


def examine(capsys, *flags):
    parser = argparse.ArgumentParser()
    doctor.configure(parser)
    return doctor.main(parser.parse_args(flags)), capsys.readouterr().out


def test_it_shows_each_setting_with_its_source_and_each_check(capsys, monkeypatch):
    Path(".env").write_text(f"OPENAI_API_KEY={KEY}")
    with FakeServer(["ready", call("add", a=1, b=2), "1 2 3", {"sum": 5}]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        code, printed = examine(capsys, "--model", "m")
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert lines[:3] == [
        "model m (argument)",
        f"base_url {server.url} (OPENAI_BASE_URL in the environment)",
        f"api_key sk-...1234 (OPENAI_API_KEY in {Path.cwd() / '.env'})",
    ]
    assert [line.split()[:2] for line in lines[3:]] == [
        [name, "ok"] for name in ("reachable", "tools", "streaming", "json_mode")
    ]
    assert code == 0


def test_a_server_that_lacks_features_is_limited_but_usable(capsys):
    no_schema = Fault(400, {"error": {"message": "This response_format type is unavailable now"}})
    with FakeServer(["ready", ToolsRejected("no"), "12345", no_schema, {"sum": 5}]) as server:
        code, printed = examine(capsys, "--model", "m", "--base-url", server.url, "--json")
    report = json.loads(printed)
    assert [check["status"] for check in report["checks"].values()] == ["ok", "limited", "limited", "limited"]
    assert "json_object" in report["checks"]["json_mode"]["detail"]
    assert (code, report["ok"], report["version"]) == (0, True, 1)


def test_a_refusal_is_shown_without_the_key_or_control_characters(capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with FakeServer([Fault(401, f"\x1b]0;title\x07 bad key {KEY}")]) as server:
        code, printed = examine(capsys, "--model", "m", "--base-url", server.url)
    assert (code, len(server.requests)) == (1, 1)
    assert "bad key ***" in printed
    assert not any(text in printed for text in ("\x1b", "\x07", "secret"))


def test_with_nothing_set_it_says_what_to_set_and_tries_nothing(capsys):
    code, printed = examine(capsys)
    assert code == 2
    assert "Set OPENAI_MODEL" in printed
    assert "reachable" not in printed
