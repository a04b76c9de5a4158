"""What a real server's results become. Its tool `reply` gives back the result that it is handed."""

import base64

import pytest

from rolecall import Role, ToolError, run
from rolecall.testing import FakeServer, call
from tests.actions.mcp.helpers import shop

pytest.importorskip("mcp")
pytestmark = pytest.mark.anyio

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(40))).decode()
PDF = base64.b64encode(b"%PDF-1.4\n%%EOF\n").decode()
PICTURE = {"type": "image", "data": PNG, "mimeType": "image/png"}
REPORT = {"type": "resource", "resource": {"uri": "file:///q1%20report.pdf", "blob": PDF}}


def texts(*words):
    return [{"type": "text", "text": each} for each in words]


async def test_structured_content_is_added_unless_the_text_has_it():
    noise = base64.b64encode(bytes(range(256)) * 3).decode()
    cases = [
        (["Found 2."], {"ids": ["T-17", "T-42"]}, 'Found 2.\n{"ids":["T-17","T-42"]}'),
        (['{"b": 2, "a": 1}'], {"a": 1, "b": 2}, '{"b": 2, "a": 1}'),
        (["Sunny."], {"result": "Sunny."}, "Sunny."),
        (["a", "2"], {"result": ["a", "2"]}, "a\n2"),
        (
            ["Saved."],
            {"zip": noise, "dna": "ACGT" * 300},
            f'Saved.\n{{"zip":"[768 bytes]","dna":"{"ACGT" * 300}"}}',
        ),
    ]
    async with shop(only="reply").open() as (reply,):
        for words, data, expected in cases:
            assert await reply.run(content=texts(*words), structuredContent=data) == expected
        with pytest.raises(ToolError, match=r'Refused\.\n\{"retry":5\}'):
            await reply.run(content=texts("Refused."), structuredContent={"retry": 5}, isError=True)


async def test_a_picture_is_attached_and_other_bytes_are_described():
    tiff = PICTURE | {"mimeType": "image/tiff", "data": base64.b64encode(b"II*\0" + bytes(44)).decode()}
    unusable = [tiff, PICTURE | {"data": "not base64!"}]
    async with shop(only="reply").open() as (reply,):
        result = await reply(
            content=[*texts("The yard."), PICTURE, *unusable], structuredContent={"png": PNG}
        )
        with pytest.raises(ToolError, match=r"^\[image/png, 48 bytes, not shown\]$"):
            await reply(content=[PICTURE], isError=True)
        mislabelled = await reply(content=[PICTURE | {"mimeType": "image/jpeg"}])
    assert result.images == mislabelled.images == (f"data:image/png;base64,{PNG}",)
    assert result.content.splitlines() == [
        "The yard.",
        "[image/png, 48 bytes]",
        "[image/tiff, 48 bytes, not shown]",
        "[image/png, not shown: its base64 is damaged]",
        '{"png":"[48 bytes]"}',
    ]


async def test_a_picture_and_a_pdf_reach_the_model_as_such():
    with FakeServer([call("reply", content=[PICTURE, REPORT]), "A scripted answer."]) as server:
        await run(Role(tools=[shop()]), "Look.", llm=server.llm())
    after_the_call = server.requests[-1].body["messages"][-3:]
    parts = [part for m in after_the_call if isinstance(m["content"], list) for part in m["content"]]
    assert [part["image_url"]["url"] for part in parts if "image_url" in part] == [
        f"data:image/png;base64,{PNG}"
    ]
    assert [part["file"] for part in parts if "file" in part] == [
        {"filename": "q1_report.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}
    ]
