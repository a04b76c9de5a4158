"""`rolecall.utils`, and the other seams that adapters use."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import BaseModel, computed_field

from rolecall import (
    AnthropicChat,
    ConfigError,
    ContextOverflow,
    Hook,
    Message,
    MissingExtra,
    ModelRequest,
    OpenAIChat,
    Role,
    RolecallError,
    ToolError,
    __version__,
    model_named,
    run,
    run_sync,
)
from rolecall.cli import main
from rolecall.specs import find_spec
from rolecall.testing import FakeServer, ScriptedLLM
from rolecall.utils import (
    ConfinedFolder,
    ask_model,
    blank_keys,
    decode_text,
    describe_error,
    files_of,
    json_line,
    json_text,
    map_text,
    model_settings,
    output_of,
    page,
    suggest,
    whole_text,
)

KEY = "sk-a1b2c3d4e5f6g7h8"


@pytest.mark.parametrize(("name", "client"), [("anthropic:claude", AnthropicChat), ("qwen3:8b", OpenAIChat)])
def test_the_settings_give_a_name_that_makes_the_same_client(monkeypatch, name, client):
    assert model_settings().model == ""
    monkeypatch.setenv("OPENAI_MODEL", name)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert model_settings().model == name and KEY not in repr(model_settings())
    assert type(model_named(model_settings().model)) is client


def test_given_keys_and_those_of_the_environment_are_blanked(monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", other := "z9y8x7w6v5u4t3")
    blanked = blank_keys(f"a {KEY} b {other}", [KEY])
    assert KEY not in blanked and other not in blanked and blanked.startswith("a ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_text_is_decoded_as_people_save_it(encoding):
    text = "今天的天气很好，我们一起去公园散步吧。"
    assert decode_text(text.encode(encoding)) == text
    with pytest.raises(ConfigError, match="encoding="):
        decode_text(b"", "no such encoding")


@pytest.mark.anyio
@pytest.mark.parametrize(("as_written", "count"), [(False, 1), (True, 2)])
async def test_messages_are_merged_unless_they_are_to_go_as_written(as_written, count):
    with FakeServer(lambda request: str(len(request.messages))) as server:
        client = OpenAIChat("scripted", base_url=server.url, as_written=as_written)
        reply = await client.complete(ModelRequest([{"role": "user", "content": text} for text in "ab"]))
    assert reply.content == str(count)


def test_a_run_from_python_with_a_spec_resumes_from_the_command_line(capsys):
    Path("flow.yaml").write_text("steps: [{id: ok, approve: Go on}]\nresult: finished", encoding="utf-8")
    paused = run_sync(find_spec("flow.yaml")(), "Go.", journal="runs.db", spec="flow.yaml")
    assert main(["resume", paused.run_id, "--journal", "runs.db", "--approve", paused.pending[0].id]) == 0
    assert "finished" in capsys.readouterr().out
    with pytest.raises(ConfigError, match="spec="):
        run_sync(find_spec("flow.yaml")(), "Go.", spec=Path("flow.yaml"))


class Customer(BaseModel):
    first: str
    last: str

    @computed_field
    def name(self) -> str:
        return f"{self.first} {self.last}"


ANN = Customer(first="Ann", last="Lee")


def test_every_text_in_a_value_is_changed_in_a_copy():
    def rename(text):
        return text.replace("Ann", "Bo")

    letter = Message("To Ann", instruct_content=ANN, files=b"Dear Ann")
    changed = map_text({"Ann": (ANN, 7), "letter": letter}, rename)
    assert changed["Bo"] == (Customer(first="Bo", last="Lee"), 7) and ANN.first == "Ann"
    assert whole_text(changed["letter"]) == (
        'To Bo\n{"first":"Bo","last":"Lee","name":"Bo Lee"}\n\n<file>\nDear Bo\n</file>'
    )
    assert map_text(letter, lambda text: "".join(list(text))) is letter


def test_a_value_becomes_text_if_only_the_whole_of_it_shows_what_is_to_change():
    def hide(text):
        return text.replace("Ann Lee", "[name]")

    assert map_text(ANN, hide, check_whole=True) == '{"first":"Ann","last":"Lee","name":"[name]"}'
    assert map_text(ANN, hide) is ANN
    assert map_text([None, "a"], str.upper) == [None, "A"]


def test_values_errors_and_near_misses_are_put_in_words():
    assert [json_text("你好"), json_text({"a": [1]})] == ["你好", '{"a":[1]}']
    assert describe_error(ToolError("No stock.")) == "No stock."
    assert describe_error(OSError("db://ann:hunter2@db")) == "OSError: db://ann:[key withheld]@db"
    assert [suggest(name, ["Writer"]) for name in ("Writter", "Cook")] == [' Did you mean "Writer"?', ""]


@pytest.mark.anyio
async def test_a_hook_sends_a_request_of_its_own_within_the_run():
    class Translate(Hook):
        async def on_input(self, message, context):
            request = ModelRequest([{"role": "user", "content": message.content}])
            return Message((await ask_model(request, llm=ScriptedLLM(["Hello."]))).content)

    result = await run(Role(), "你好", llm=ScriptedLLM(["Hi."]), hooks=[Translate()])
    assert [message.content for message in result.messages] == ["Hello.", "Hi."]
    assert result.usage.model_calls == 2


@pytest.mark.anyio
async def test_a_request_that_is_too_long_is_not_shortened_and_a_text_is_no_request():
    request = ModelRequest([{"role": "user", "content": "word " * 5000}])
    with pytest.raises(ContextOverflow):
        await ask_model(request, llm=ScriptedLLM([ContextOverflow("Too long."), "Unused."]))
    with pytest.raises(ConfigError, match="ModelRequest"):
        await ask_model("Hello.")
    with pytest.raises(ConfigError, match="llm="):
        await ask_model(request, llm="qwen")


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ([Message("Hi.")], r"messages\[0\] is a Message"),
        ("Hi.", "not a str"),
        ([{"role": "user", "content": "Hi."}, {"content": "Hi."}], r'messages\[1\] has no "role"'),
        ([{"role": "user", "content": Message("Hi.")}], r"content of messages\[0\] is a Message"),
    ],
)
async def test_a_request_with_the_wrong_kind_of_message_is_explained(messages, problem):
    class Rewrites(Hook):
        async def on_model(self, request, context, proceed):
            return await proceed(ModelRequest(messages))

    with pytest.raises(ConfigError, match=problem):
        await ask_model(ModelRequest(messages), llm=ScriptedLLM())
    with pytest.raises(RolecallError, match=problem):
        await run(Role(), "Go.", llm=ScriptedLLM(), hooks=[Rewrites()])


@pytest.mark.parametrize("root", ["missing", "file.txt"])
def test_a_confined_folder_that_is_no_folder_does_not_pass_for_an_empty_one(root):
    Path("file.txt").touch()
    with pytest.raises(ToolError, match=f'"{root}" cannot be read'):
        ConfinedFolder(root).walk()


def test_a_confined_folder_gives_its_own_files_and_no_others():
    files = {
        "notes/a/b.txt": "你好".encode("gbk"),
        "notes/c.bin": bytes(9),
        "notes/.env": b"",
        "other.txt": b"",
    }
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    folder = ConfinedFolder("notes")
    assert folder.root == Path("notes").resolve()
    assert sorted(folder.walk()) == [Path("a/b.txt"), Path("c.bin")]
    assert (folder.read_text("a/b.txt", "gbk"), folder.read_bytes("c.bin")) == ("你好", bytes(9))
    for path, reason in {
        "../other.txt": "outside",
        ".env": "keys",
        "c.bin": "not a text",
        "a": "folder",
    }.items():
        with pytest.raises(ToolError, match=reason):
            folder.read_text(path)


def test_a_page_says_how_to_get_the_next():
    assert page("abcde", 0, 3) == "abc\n[2 more characters. To go on, call again with offset=3.]"
    assert page("abcde", 3, 3) == "de"
    with pytest.raises(ToolError, match="outside the text"):
        page("abcde", 5, 3)


def test_a_message_s_result_and_files_can_be_sent_as_json():
    class Change(Message):
        files: list[str]

    assert json_line(output_of(Message("Ann", instruct_content=ANN))) == ANN.model_dump_json()
    assert json_line([output_of(Message("你")), float("inf")]) == '["\\u4f60","inf"]'
    assert files_of(Message(files=b"Hi")) == ("data:text/plain;charset=utf-8,Hi",)
    assert files_of(Change(files=["a.py"])) == ()


def test_a_missing_extra_has_an_error_of_its_own(monkeypatch):
    for name in ("rolecall.server", "rolecall.server.application"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    with pytest.raises(MissingExtra, match='"server" extra'):
        import_module("rolecall.server")


def test_the_version_is_the_one_that_the_command_line_gives(capsys):
    assert main(["--version"]) == 0
    assert __version__ in capsys.readouterr().out.split()


@pytest.mark.parametrize("limit", [0, -1])
def test_a_page_that_could_never_reach_the_end_is_refused(limit):
    with pytest.raises(ConfigError, match="1 or more characters"):
        page("Some text.", 0, limit)
