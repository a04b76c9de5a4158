"""`Message(files=)`. The models are scripted."""

import base64
import io
import json
import zlib
from pathlib import Path

import pytest
from pydantic import ValidationError

from rolecall import SOP, Action, ContextOverflow, Hook, Message, Role, Step, Team, run, tool
from rolecall.guardrails import Block, Redact
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.actions.test_results import PDF, PNG, attachments, url
from tests.kit import doing, last, prompt

pytestmark = pytest.mark.anyio
NOTES = "城市,人口\n北京是中国的首都,上海是中国最大的城市\n广州和深圳都在广东省,100% #1\n"


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def task():
    return Message("Read.", files=[saved("年报 1;a,b.pdf", PDF), saved("notes.csv", NOTES.encode())])


PARTS = [
    {"type": "text", "text": f'Read.\n\n<file name="notes.csv">\n{NOTES}\n</file>'},
    {"type": "file", "file": {"filename": "年报 1;a,b.pdf", "file_data": url("application/pdf", PDF)}},
]


async def test_a_pdf_is_a_part_and_a_text_file_is_text():
    llm = ScriptedLLM(["Ok."])
    await run(Role(), task(), llm=llm)
    assert last(llm) == PARTS


def test_a_file_may_be_a_path_bytes_or_a_data_url():
    assert (
        Message(files=PDF).files
        == Message(files=url("application/pdf", PDF)).files
        == (url("application/pdf", PDF),)
    )
    texts = [
        b"a b",
        url("text/csv", b"a b"),
        "data:,a%20b",
        url("text/plain;charset=utf-16-le", "a b".encode("utf-16-le")),
    ]
    assert len(set(Message(files=texts).files)) == 1
    assert Message().model_copy(update={"files": [PDF]}).files == Message(files=[PDF]).files


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_text_file_as_people_save_it_reads_as_a_clean_one(encoding):
    clean = Message(files=saved("a.csv", NOTES.encode())).files
    assert Message(files=saved("a.csv", NOTES.replace("\n", "\r\n").encode(encoding))).files == clean


@pytest.mark.filterwarnings("ignore:.*which is a guess")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: "notes.txt", "Give a file as Path"),
        (lambda: "https://example.com/a.pdf", "a download as its bytes"),
        (lambda: Path("missing.pdf"), "cannot read missing.pdf"),
        (lambda: saved("login.pdf", b"<html>"), "login.pdf does not begin as a PDF"),
        (lambda: saved("a.docx", b"PK\3\4" + bytes(range(32)) * 9), "a.docx is neither a PDF nor text"),
        (lambda: PNG, "goes in images="),
        (lambda: "data:application/pdf;base64,@@", "is damaged"),
        (lambda: io.BytesIO(PDF), "not BytesIO"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(make, cause):
    with pytest.raises(ValidationError, match=cause):
        Message(files=make())


def test_a_message_with_files_survives_json_and_one_without_is_dumped_as_before():
    message = task()
    assert Message.model_validate_json(message.model_dump_json()) == message
    assert "files" not in Message("x").model_dump()


async def test_a_subclass_keeps_its_own_field_called_files():
    class Change(Message):
        files: list[str] = []

    llm = ScriptedLLM(["Ok."])
    result = await run(Role(), Change("Review.", files=["a.py"]), llm=llm, hooks=[Redact()])
    assert last(llm) == "Review." and result.messages[0].files == ["a.py"]


async def forward(role):
    return role.rc.news[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        Role,
        lambda: Team([doing(forward), Role(name="Reader", watch="Doer")]),
        lambda: SOP(name="s", steps=[Step(id="read", prompt="Do this: ${input}")]),
        lambda: SOP(name="s", steps=[Step(id="read", prompt="Do this: ${ input }")]),
        lambda: SOP(name="s", steps=[Step(id="inner", sop=SOP(steps=[Step(id="read", prompt="${input}")]))]),
        lambda: SOP(name="s", steps=[Step(id="read", action=Action(name="Read", instruction="Read it."))]),
    ],
)
async def test_files_reach_the_model_through_any_target_and_any_crash(make):
    llm = ScriptedLLM(lambda r: "Seen." if attachments(r) == PARTS[1:] and "上海" in prompt(r) else "Lost.")
    assert (await assert_resumable(make, task(), llm=llm)).answer == "Seen."


@pytest.mark.parametrize("text", ["Write $${input}.", "Sum up ${input_check}."])
async def test_a_step_that_does_not_refer_to_the_task_gets_none_of_its_files(text):
    llm = ScriptedLLM(["Ok."] * 2)
    steps = [Step(id="input_check", prompt="Begin."), Step(id="b", prompt=text, needs="input_check")]
    await run(SOP(steps=steps), task(), llm=llm)
    assert isinstance(last(llm), str) and "上海" not in last(llm)


async def test_files_stay_in_a_session_and_in_a_dump():
    llm, first = ScriptedLLM(["Ok."] * 3), Role()
    await run(first, task(), llm=llm, journal="runs.db", session="s")
    Path("notes.csv").unlink()
    await run(Role(), "Again.", llm=llm, journal="runs.db", session="s")
    (loaded := Role()).load_state(json.dumps(first.dump_state()))
    await run(loaded, "Again.", llm=llm)
    assert [request.messages[0]["content"] for request in llm.requests] == [PARTS] * 3
    assert len(loaded.get_memories()[0].files) == 2


async def test_a_key_in_a_text_file_is_not_stored(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-Zq81/made+up/9137Lm")
    task = Message("Check.", files=f"KEY={key}".encode())
    await run(Role(), task, llm=ScriptedLLM(["Ok."]), journal="runs.db", session="s")
    await run(role := Role(), "Again.", llm=ScriptedLLM(["Ok."]), journal="runs.db", session="s")
    assert "9137Lm" not in role.get_memories()[0].files[0] and b"9137Lm" not in Path("runs.db").read_bytes()


async def test_guardrails_read_text_files_and_a_hook_may_drop_files():
    class Bare(Hook):
        async def on_input(self, message, context):
            return Message(message.content)

    task, llm = Message("Read.", files=[b"Mail li@example.com", PDF]), ScriptedLLM(["Ok."] * 2)
    result = await run(Role(), task, llm=llm, hooks=[Redact()])
    assert "Mail [email]" in last(llm)[0]["text"] and "example" not in str(result.messages[0].files)
    assert (await run(Role(), task, llm=llm, hooks=[Block(lambda text: "li@" in text)])).stop == "blocked"
    await run(Role(), task, llm=llm, hooks=[Bare()])
    assert last(llm) == "Read."


def pdf_of(pages, *, compressed=False, padding=0):
    objects = b"<</Type/Pages>>" + b"<</Type /Page>>" * pages
    body = (
        b"<</Type/ObjStm/Filter/FlateDecode>>\nstream\n" + zlib.compress(objects) if compressed else objects
    )
    return b"%PDF-1.5\n" + body + bytes(padding)


@pytest.mark.parametrize("compressed", [False, True])
async def test_a_pdf_is_estimated_by_its_pages_and_not_by_its_bytes(compressed):
    task = Message("Read.", files=pdf_of(3, compressed=compressed, padding=500_000))
    assert 6000 < (await run(Role(), task, llm=ScriptedLLM(["Ok."]))).usage.input_tokens < 6100


async def test_old_pictures_give_way_when_memory_is_short():
    frames = [PNG + bytes([n]) for n in range(4)]
    camera = tool(lambda n=0: frames[n], name="look")
    llm = ScriptedLLM([*(call("look", n=n) for n in range(4)), "A fox."])
    await run(Role(tools=[camera], memory_tokens=2500), "Watch.", llm=llm)
    assert attachments(llm.requests[-1])[-1]["image_url"]["url"].endswith(
        base64.b64encode(frames[3]).decode()
    )
    assert len(attachments(llm.requests[-1])) <= 2 and "[image left out" in prompt(llm.requests[-1])


async def test_a_tools_pdf_that_cannot_fit_is_left_out_with_a_mark_and_the_tasks_stays():
    def reply(request):
        if len(attachments(request)) > 1:
            return ContextOverflow("Too long.")
        return "Done." if request.messages[-1]["role"] == "tool" else call("get")

    llm, question = ScriptedLLM(reply), "Compare them. " * 40
    await run(Role(tools=[tool(lambda: pdf_of(50), name="get")]), Message(question, files=PDF), llm=llm)
    assert "[document.pdf left out, to make the prompt fit]" in last(llm)
    assert [part.get("text") for part in llm.requests[-1].messages[0]["content"]] == [question, None]
