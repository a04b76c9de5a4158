import os
from pathlib import Path

import pytest

from rolecall.errors import ConfigError
from rolecall.settings import chosen_settings, load_settings

URL = "https://api.deepseek.com/v1"
PLAIN = f"OPENAI_MODEL=chat\nOPENAI_BASE_URL={URL}\nOPENAI_API_KEY=sk-abc\n"


def each_line(template):
    return "".join(template.format(*line.split("=")) + "\n" for line in PLAIN.splitlines())


FILES = {
    "plain": PLAIN.encode(),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 without a bom": PLAIN.encode("utf-16-be"),
    "appended by powershell": PLAIN.replace("OPENAI_API_KEY=sk-abc\n", "").encode()
    + "OPENAI_API_KEY=sk-abc\r\n".encode("utf-16-le"),
    "mostly appended": b"OPENAI_MODEL=chat\n" + PLAIN.partition("\n")[2].encode("utf-16-le"),
    "appended with a bom": b"OPENAI_MODEL=chat\n" + PLAIN.partition("\n")[2].encode("utf-16"),
    "utf-8 after utf-16": PLAIN.partition("\n")[2].encode("utf-16") + b"OPENAI_MODEL=chat\n",
    "gbk comment": f"# 模型配置\n{PLAIN}".encode("gbk"),
    "export": each_line("export {}='{}'").encode(),
    "quotes and comments": each_line('  {} = "{} "  # note').encode(),
    "curly quotes": each_line("{}=“{}”").encode(),
    "cmd": each_line("set {}={}").encode(),
    "powershell": each_line('$env:{} = "{}"').encode(),
    "yaml": each_line("{}: {}").encode(),
    "full width": each_line("{}＝{}\u3000").encode(),
    "zero width": each_line("{}={}\u200b").encode(),
    "other names": PLAIN.replace("OPENAI_MODEL", "AI_MODEL").replace("BASE_URL", "API_BASE").encode(),
    "a stray line": f"what is this line\n{PLAIN}".encode(),
    "references": ("NAME=chat\n" + PLAIN.replace("=chat", "=${NAME}")).encode(),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_dotenv_is_read_as_people_write_it(kind, caplog):
    Path(".env").write_bytes(FILES[kind])
    settings = load_settings()
    settings.check()
    assert (settings.model, settings.base_url, settings.api_key) == ("chat", URL, "sk-abc")
    assert "OPENAI_API_KEY" not in os.environ
    assert not caplog.records


def test_arguments_beat_the_environment_which_beats_the_file(monkeypatch):
    Path(".env").write_text(PLAIN)
    monkeypatch.setenv("OPENAI_MODEL", "from-env")
    monkeypatch.setenv("OPENAI_API_BASE", '"http://localhost:1/v1"')
    monkeypatch.setenv("OPENAI_API_KEY", " ")
    settings = load_settings(model="given")
    assert (settings.model, settings.base_url, settings.api_key) == (
        "given",
        "http://localhost:1/v1",
        "sk-abc",
    )
    assert settings.sources == {
        "model": "argument",
        "base_url": "OPENAI_API_BASE in the environment",
        "api_key": f"OPENAI_API_KEY in {Path.cwd() / '.env'}",
    }


@pytest.mark.parametrize(
    ("given", "tidy"),
    [
        (f" {URL}/ ", URL),
        (f"{URL}/chat/completions/", URL),
        ("api.deepseek.com/v1", URL),
        ("HTTPS://api.deepseek.com/v1", URL),
        ("localhost:11434/v1", "http://localhost:11434/v1"),
        ("192.168.1.5:8000/v1", "http://192.168.1.5:8000/v1"),
        (f"{URL}/chat/completions?api-version=1", f"{URL}?api-version=1"),
    ],
)
def test_a_url_is_tidied(given, tidy):
    assert load_settings(base_url=given).base_url == tidy


def test_a_parent_folders_file_counts_only_inside_the_project(monkeypatch, tmp_path):
    (tmp_path / ".env").write_text(PLAIN)
    (tmp_path / "src" / ".env").mkdir(parents=True)  # a virtualenv
    monkeypatch.chdir(tmp_path / "src")
    (tmp_path / "pyproject.toml").touch()
    assert load_settings().model == "chat"
    (tmp_path / "src" / "pyproject.toml").touch()
    assert load_settings().model == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No model is set up. Set OPENAI_MODEL and OPENAI_API_KEY"),
        ("OPENAI_MODEL=m", "No key is set"),
        ("OPENAI_BASE_URL=http://localhost:1/v1", "No model is named"),
        ('OPENAI_MODEL=m\nOPENAI_API_KEY="sk-secret\n', "line 2: cannot read OPENAI_API_KEY"),
        ("OPENAI_MODEL=m\nOPENAI_API_KEY=sk-secret密钥", "non-ASCII"),
        ("OPENAI_MODEL=m\nOPENAI_BASE_URL=sk-secret", "not an http"),
        ("OPENAI_MODEL=m\nOPENAI_BASE_URL=http://localhost:port/v1", "not an http"),
    ],
)
def test_bad_settings_say_what_to_change_and_never_show_the_key(text, message):
    Path(".env").write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError, match=message) as caught:
        load_settings().check()
    assert "secret" not in str(caught.value)


def test_what_is_shown_holds_no_secret():
    settings = load_settings(
        "m", "https://me:secret@host.example/v1?key=secret", "sk-" + "secret" * 5 + "1234"
    )
    assert (settings.address, settings.masked_key) == ("https://host.example/v1", "sk-...1234")
    assert "secret" not in repr(settings)


@pytest.mark.parametrize(
    ("variables", "flag", "chosen"),
    [
        ({"OPENAI_MODEL": "qwen3:8b"}, None, ("openai-chat", "qwen3:8b")),
        ({"OPENAI_MODEL": "openai-responses:m"}, None, ("openai-responses", "m")),
        ({"AI_MODEL": "Anthropic: m", "ANTHROPIC_MODEL": "other"}, None, ("anthropic", "m")),
        ({"ANTHROPIC_MODEL": "m"}, None, ("anthropic", "m")),
        ({"ANTHROPIC_MODEL": "other", "OPENAI_MODEL": "m"}, None, ("openai-chat", "m")),
        ({"ANTHROPIC_MODEL": "m", "OPENAI_MODEL": "other"}, "anthropic:", ("anthropic", "m")),
        ({"AI_MODEL": "anthropic:other"}, "m", ("openai-chat", "m")),
        ({}, "openai-chat:anthropic:m", ("openai-chat", "anthropic:m")),
    ],
)
def test_a_prefix_or_anthropics_own_variable_chooses_the_provider(monkeypatch, variables, flag, chosen):
    for name, value in (variables | {"OPENAI_API_KEY": "OPENAI", "ANTHROPIC_API_KEY": "ANTHROPIC"}).items():
        monkeypatch.setenv(name, value)
    settings = chosen_settings(flag)
    assert (settings.provider, settings.model) == chosen
    assert settings.api_key == settings.env_prefix and settings.env_prefix.lower() in settings.base_url
    assert chosen_settings(settings.full_name).model == settings.model


def test_one_providers_settings_never_stand_in_for_anothers(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("OPENAI_MODEL", "anthropic:m")
    with pytest.raises(ConfigError, match="Set ANTHROPIC_API_KEY"):
        chosen_settings().check()
    with pytest.raises(ConfigError, match=r"OPENAI_MODEL in the environment names .* AnthropicChat"):
        load_settings().check()


@pytest.mark.parametrize("end", ["", "/", "/v1", "/v1/messages"])
def test_anthropics_base_url_is_taken_with_or_without_its_path(end):
    url = "https://api.deepseek.com/anthropic"
    assert load_settings("m", url + end, provider="anthropic").base_url == url
