"""What a model gets of a tool's result. The models are scripted."""

import base64
import io
import json
import sqlite3
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from random import Random
from unittest.mock import MagicMock

import anyio
import pytest
from pydantic import BaseModel, Field

from rolecall import (
    SOP,
    Action,
    Approve,
    Hook,
    Message,
    ReAct,
    Role,
    Step,
    ToolsRejected,
    fork,
    replay,
    resume,
    run,
    tool,
)
from rolecall.guardrails import Block, Redact
from rolecall.testing import FakeServer, ScriptedLLM, assert_resumable, call
from tests.kit import doing, last, observations

pytestmark = pytest.mark.anyio
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))
PDF = b"%PDF-1.4\n1 0 obj <</Type /Page>> endobj"
TEXT = ReAct(protocol="text")


def url(kind, data):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


PICTURE = {"type": "image_url", "image_url": {"url": url("image/png", PNG)}}
DOCUMENT = {"type": "file", "file": {"filename": "document.pdf", "file_data": url("application/pdf", PDF)}}


def giving(value, **options):
    return tool(lambda: value, name="get", **options)


async def seen(given, **options):
    """The content of the tool's message."""
    llm = ScriptedLLM([call("get"), "Done."])
    get = tool(given, name="get") if callable(given) else giving(given)
    await run(Role(tools=[get]), "Go.", llm=llm, **options)
    return last(llm)


def attachments(request):
    lists = (m["content"] for m in request.messages if isinstance(m["content"], list))
    return [part for content in lists for part in content if "text" not in part]


# Generators


def sync_items():
    yield "08:10"
    yield {"at": "09:40"}


async def async_items():
    for item in sync_items():
        await anyio.sleep(0)
        yield item


async def awaited_items():
    return sync_items()


@pytest.mark.parametrize(
    "items", [sync_items, async_items, awaited_items, lambda: async_items(), lambda: iter([*sync_items()])]
)
async def test_a_generator_gives_all_its_items_to_the_model_the_cache_and_the_journal(items):
    get, llm = tool(items, name="get", cache=True), ScriptedLLM([call("get"), call("get"), "Done."])
    result = await run(Role(tools=[get]), "Go.", llm=llm, journal="runs.db")
    assert observations(result) == ['["08:10",{"at":"09:40"}]'] * 2
    again = await replay(Role(tools=[get]), result.run_id, journal="runs.db")
    assert [e.value for e in again.events if e.kind == "tool_result"] == [["08:10", {"at": "09:40"}]] * 2


async def test_what_a_generator_returns_is_its_last_item():
    def search():
        yield from ()
        return "Nothing found."

    assert await seen(search) == '["Nothing found."]'


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_generator_that_fails_half_way_is_tried_again_from_its_start(is_async):
    faults = [OSError("lost")]

    def items():
        yield 1
        if faults:
            raise faults.pop()
        yield 2

    async def awaited():
        for item in items():
            yield item

    assert await seen(tool(awaited if is_async else items, retries=1)) == "[1,2]"


@pytest.mark.parametrize("is_async", [False, True])
async def test_an_endless_generator_times_out_and_is_closed(is_async):
    closed = threading.Event()

    def items():
        try:
            while not closed.wait(0.001):
                yield 1
        finally:
            closed.set()

    async def awaited():
        try:
            while True:
                yield 1
        finally:
            closed.set()

    assert "timed out after 0.1 s" in await seen(tool(awaited if is_async else items, timeout=0.1))
    assert closed.wait(10)


@dataclass(frozen=True)
class Basket:
    items: object


class Page(BaseModel):
    items: Iterable[int]


async def counting():
    yield 1
    yield 2


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: {"items": (n for n in (1, 2))}, {"items": [1, 2]}),
        (lambda: [Basket(map(int, "12"))], [{"items": [1, 2]}]),
        (lambda: Page(items=[1, 2]), {"items": [1, 2]}),
        (lambda: ("n", counting()), ["n", [1, 2]]),
        (lambda: {"rows": rows("select 1 as id")}, {"rows": [{"id": 1}]}),
        (lambda: groupby("aab"), [["a", ["a", "a"]], ["b", ["b"]]]),
        (lambda: [iter([1])] * 2, [[1], [1]]),
    ],
)
@pytest.mark.parametrize("is_async", [False, True])
async def test_an_iterator_inside_a_result_is_read_once_for_hooks_the_cache_and_the_model(
    make, shown, is_async
):
    async def awaited():
        return make()

    get = tool(awaited if is_async else make, name="get", cache=True)
    llm = ScriptedLLM([call("get"), call("get"), "Done."])
    result = await run(Role(tools=[get]), "Go.", llm=llm, hooks=[Redact()])
    assert list(map(json.loads, observations(result))) == [shown, shown]


async def test_a_generator_that_fails_inside_a_result_fails_the_call():
    assert "ZeroDivisionError" in await seen(lambda: {"shares": (1 / n for n in (1, 0))})


async def test_a_mock_a_connection_and_odd_data_reach_code_as_they_are():
    looped = []
    looped.append(looped)
    sender, receiver = anyio.create_memory_object_stream()
    with sender, receiver:
        for value in (MagicMock(), {"sent": MagicMock()}, {"from": receiver}, looped):
            assert await giving(value).run() is value


async def test_a_returned_file_is_read_and_closed():
    Path("a.txt").write_text("one\ntwo")
    file = Path("a.txt").open()  # noqa: SIM115
    assert await seen(file) == "one\ntwo" and file.closed


# Tables


def rows(query="select 1 as id, 'Li' as name, 2 as id"):
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    return db.execute(query)


async def test_database_rows_keep_every_column():
    row = {"id": 1, "name": "Li", "id (2)": 2}
    assert (
        json.loads(await seen(lambda: rows())) == json.loads(await seen(lambda: rows().fetchall())) == [row]
    )
    assert json.loads(await seen(lambda: {"found": rows().fetchone()})) == {"found": row}


@pytest.mark.slow
async def test_sqlalchemy_rows_and_objects_are_their_values():
    from sqlalchemy import Column, Integer, String, create_engine, text
    from sqlalchemy.orm import declarative_base

    class User(declarative_base()):
        __tablename__ = "users"
        id, name = Column(Integer, primary_key=True), Column(String)

    class Discreet(User):
        def __repr__(self):
            return "a user"

    with create_engine("sqlite://").connect() as db:
        query = text("select 1 as id, 'Li' as name")
        found = [
            db.execute(query).one(),
            db.execute(query).mappings().one(),
            User(id=1, name="Li"),
            Discreet(id=2),
        ]
    assert json.loads(await seen(found)) == [*[{"id": 1, "name": "Li"}] * 3, "a user"]


@pytest.mark.slow
@pytest.mark.parametrize("library", ["pandas", "polars"])
async def test_a_dataframe_reaches_the_model_whole(library):
    notes = [f"Left with the neighbour in the second house down the lane, code K{n}." for n in range(70)]
    frame = __import__(library).DataFrame({"parcel": range(70), "note": notes})
    expected = {"columns": ["parcel", "note"], "row_count": 70, "rows": [[n, notes[n]] for n in range(70)]}
    assert json.loads(await seen(frame)) == expected
    assert json.loads(await seen([frame["note"]]))[0]["rows"][35] == [notes[35]]


@pytest.mark.slow
async def test_an_index_missing_values_and_times_are_kept():
    import pandas as pd

    columns = {
        "at": pd.to_datetime(["2026-01-02", None]),
        "n": pd.array([2**60 + 1, None], dtype="Int64"),
        "x": pd.array([0.1, None], dtype="float32"),
        "y": pd.array([0.5, None], dtype="Float64"),
    }
    frame = pd.DataFrame(columns, index=pd.Index(["甲", "乙"], name="shop"))
    table = json.loads(await seen(frame))
    assert table["columns"] == ["shop", "at", "n", "x", "y"]
    assert table["rows"] == [
        ["甲", "2026-01-02T00:00:00", 2**60 + 1, 0.1, 0.5],
        ["乙", None, None, None, None],
    ]
    grouped = pd.DataFrame({"k": [0, 0], "v": [1, 2]}).groupby("k").agg({"v": ["min", "max"]})
    assert json.loads(await seen(grouped))["rows"] == [[0, 1, 2]]
    assert json.loads(await seen(frame.iloc[0]))["rows"][1] == ["n", 2**60 + 1]
    assert await seen([pd.NA, pd.NaT, frame[:0]["n"].unique()]) == "[null,null,[]]"


async def test_arrays_and_their_scalars_are_numbers():
    import numpy as np

    @dataclass
    class Fit:
        weights: object

    assert json.loads(await seen(np.arange(2000).reshape(2, -1)))[1][500] == 1500
    mixed = {
        np.int64(1): np.float32(0.1),
        "ok": np.bool_(True),
        "fit": Fit(np.array(["2026-01-02"], "datetime64[D]")),
    }
    assert json.loads(await seen(mixed)) == {"1": 0.1, "ok": True, "fit": {"weights": ["2026-01-02"]}}


async def test_a_cut_table_says_so():
    import numpy as np
    import pandas as pd

    text = await seen(pd.DataFrame(np.zeros((2000, 100), int)))
    assert "Only the first 1,000 of 2,000 rows" in text and "characters cut" in text
    assert "Only the first 100,000 of 120,000 values" in await seen(np.zeros((400, 300), bool))


async def test_guardrails_read_all_of_a_table():
    import pandas as pd

    frame = pd.DataFrame({"who": ["li@example.com" if n == 50 else f"P{n}" for n in range(100)]})
    table = json.loads(await seen(frame, hooks=[Redact()], journal="runs.db"))
    assert (
        table["rows"][49:51] == [["P49"], ["[email]"]] and b"li@example" not in Path("runs.db").read_bytes()
    )
    assert (
        await seen(frame, hooks=[Block(lambda text: "li@" in text, on="tool_result", reason="No.")])
        == "Error: No."
    )


@pytest.mark.filterwarnings("ignore:The result of get")
async def test_rows_are_still_rows_to_code_after_a_resume():
    get = tool(lambda: rows().fetchall(), name="get")

    async def job(role):
        return (await get.run())[0]["name"]

    await assert_resumable(lambda: doing(job), "Go.", llm=ScriptedLLM())


# Pictures, files and other bytes


@pytest.mark.parametrize(
    ("value", "text", "parts"),
    [
        (Message("The yard.", images=PNG, files=PDF), "The yard.", [PICTURE, DOCUMENT]),
        (Message(images=PNG), "[image/png, 208 bytes]", [PICTURE]),
        (PNG, "[image/png, 208 bytes]", [PICTURE]),
        (io.BytesIO(PDF), "[application/pdf, 39 bytes]", [DOCUMENT]),
        ({"at": 3, "shot": bytearray(PNG)}, '{"at":3,"shot":"[image/png, 208 bytes]"}', [PICTURE]),
        ([Message("A", images=PNG)], '[{"content":"A","attachments":["[image/png, 208 bytes]"]}]', [PICTURE]),
    ],
    ids=["message", "no text", "bytes", "buffer", "nested", "messages"],
)
async def test_pictures_and_pdfs_reach_the_model_as_such(value, text, parts):
    assert (
        await seen(value) == await seen(value, hooks=[Redact()]) == [{"type": "text", "text": text}, *parts]
    )


async def test_a_picture_from_a_tool_is_sent_to_the_server():
    with FakeServer([call("get"), "A fox."]) as server:
        await run(Role(tools=[giving(Message("The yard.", images=PNG))]), "What is there?", llm=server.llm())
    lists = [m["content"] for m in server.requests[-1].body["messages"] if isinstance(m["content"], list)]
    assert PICTURE in lists[-1]


@pytest.mark.parametrize(
    ("mode", "saved_as", "kind"), [("RGBA", "PNG", "png"), ("RGB", "JPEG", "jpeg"), ("CMYK", "TIFF", "png")]
)
async def test_a_pil_image_is_a_picture(mode, saved_as, kind):
    from PIL import Image

    Image.new(mode, (3, 2)).save(buffer := io.BytesIO(), saved_as)
    _, part = await seen(Image.open(buffer))
    head, _, encoded = part["image_url"]["url"].partition(",")
    assert head == f"data:image/{kind};base64" and Image.open(io.BytesIO(base64.b64decode(encoded))).size == (
        3,
        2,
    )


class Upload(BaseModel):
    body: bytes
    key: str = Field("hidden", exclude=True)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b"\xff\xfe" * 600, "[binary data, 1,200 bytes, not shown]"),
        (memoryview(bytes(9)), "[binary data, 9 bytes, not shown]"),
        ([(1, b"PK\3\4")], '[[1,"[binary data, 4 bytes, not shown]"]]'),
        (Upload(body=b"\x80"), '{"body":"[binary data, 1 bytes, not shown]"}'),
        ("总计 3\n".encode(), '"总计 3\\n"'),
        (Message("Read it.", files=b"a,b"), "Read it.\n\n<file>\na,b\n</file>"),
    ],
    ids=["not UTF-8", "zeros", "a row", "a model", "text", "a text file"],
)
async def test_other_bytes_are_described_unless_they_are_text(value, text):
    assert await seen(value) == text


async def test_a_message_inside_a_model_shows_its_picture():
    class Report(BaseModel):
        seen: list[Message]

    text, picture = await seen(Report(seen=[Message("A", images=PNG)]))
    assert picture == PICTURE and "base64" not in text["text"]


async def test_a_table_of_pictures_does_not_flood_the_prompt():
    text, *parts = await seen([PNG] * 25)
    assert len(parts) == 20 and text["text"].count("not shown") == 5


async def test_in_the_text_protocol_each_picture_follows_its_observation():
    tools = [giving(PNG), tool(lambda: "ok", name="other")]
    llm = ScriptedLLM(
        ["Action: get\nAction Input: {}\nAction: other\nAction Input: {}", "Final Answer: Done."]
    )
    await run(Role(tools=tools, mode=TEXT), "Go.", llm=llm)
    assert [part.get("text", part) for part in last(llm)] == [
        "Observation: [image/png, 208 bytes]",
        PICTURE,
        "Observation: ok",
    ]


async def test_a_picture_survives_the_fall_back_to_text():
    llm = ScriptedLLM([call("get"), ToolsRejected("No tools."), "Final Answer: Done."])
    await run(Role(tools=[giving(PNG)]), "Go.", llm=llm)
    assert llm.requests[-1].messages[-1]["role"] == "user" and attachments(llm.requests[-1]) == [PICTURE]


async def test_new_pictures_under_one_caption_are_no_repetition():
    frames = iter(range(9))
    camera = tool(lambda: Message("The yard.", images=PNG + bytes([next(frames)])), name="get")
    assert (await run(Role(tools=[camera]), "Go.", llm=ScriptedLLM([*[call("get")] * 7, "A fox."]))).ok


class Passing(Hook):
    async def on_tool(self, call, context, proceed):
        return await proceed(call)


@pytest.mark.slow
@pytest.mark.parametrize("hooks", [[], [Passing()]])
async def test_a_picture_survives_a_crash_anywhere(hooks):
    from PIL import Image

    tools = [
        giving(Message("Yard", images=PNG, files=PDF)),
        tool(lambda: Image.new("L", (2, 2)), name="draw"),
    ]

    def reply(request):
        return f"I see {len(attachments(request))}." if attachments(request) else [call("get"), call("draw")]

    result = await assert_resumable(lambda: Role(tools=tools, hooks=hooks), "Go.", llm=ScriptedLLM(reply))
    assert result.answer == "I see 3."


async def test_a_fork_may_give_a_picture_as_the_result():
    def role():
        return Role(tools=[giving("dark")])

    first = await run(role(), "Go.", llm=ScriptedLLM([call("get"), "Dark."]), journal="runs.db")
    at, llm = next(e.seq for e in first.events if e.kind == "tool_result"), ScriptedLLM(["A fox."])
    await fork(role(), first.run_id, at=at, result=PNG, llm=llm, journal="runs.db")
    assert attachments(llm.requests[0]) == [PICTURE]


async def test_a_picture_is_stored_once_in_a_run_and_not_again_by_each_turn():
    photo = PNG + Random(1).randbytes(300_000)
    size = len(base64.b64encode(photo))

    def role():
        return Role(tools=[giving(photo), tool(lambda: "ok", name="pay", approval=True)])

    llm, stored = ScriptedLLM([call("get"), call("pay"), *["A fox."] * 5]), {"journal": "runs.db"}
    paused = await run(role(), "Go.", llm=llm, session="s", **stored)
    await resume(role(), paused.run_id, answers={paused.pending[0].id: Approve()}, llm=llm, **stored)
    assert size < Path("runs.db").stat().st_size < 1.5 * size
    for _ in range(4):
        await run(role(), "And now?", llm=llm, session="s", **stored)
    assert attachments(llm.requests[-1])[0]["image_url"]["url"] == url("image/png", photo)
    assert Path("runs.db").stat().st_size < 2.4 * size  # and once more, shared by all later turns


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["Describe ${shot}.", None])
async def test_an_sop_step_sees_the_picture_of_a_step_that_it_uses(prompt):
    look = {"prompt": prompt} if prompt else {"action": Action(name="Look", instruction="Look.")}

    def sop():
        steps = [Step(id="shot", tool=giving(PNG)), Step(id="look", role="Eye", needs=["shot"], **look)]
        return SOP(name="watch", roles=[Role(name="Eye")], steps=steps)

    llm = ScriptedLLM(lambda request: "A fox." if attachments(request) == [PICTURE] else "Nothing.")
    assert (await assert_resumable(sop, "Go.", llm=llm)).answer == "A fox."


@pytest.mark.slow
async def test_a_plans_later_steps_and_its_replanner_see_a_picture():
    steps = [{"id": "1", "tool": "get", "args": {}}, {"id": "2", "task": "Describe it.", "needs": ["1"]}]
    llm = ScriptedLLM([{"steps": steps}, "A fox.", "FINISH: A fox."])
    result = await assert_resumable(lambda: Role(tools=[giving(PNG)], mode="plan_and_act"), "Go.", llm=llm)
    assert result.answer == "A fox." and [attachments(request) for request in llm.requests[:3]] == [
        [],
        [PICTURE],
        [PICTURE],
    ]
    assert "iVBOR" not in str(
        [part for r in llm.requests for m in r.messages for part in m["content"] if "text" in part]
    )
