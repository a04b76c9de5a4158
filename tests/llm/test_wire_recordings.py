"""Real providers' replies, served over HTTP."""

import json
import random
from itertools import pairwise

import anyio
import pytest

from rolecall.errors import ContextOverflow, ModelError, ModelSlip
from rolecall.llm.client.failures import Failure
from rolecall.llm.openai_chat.decode import ChatReader
from rolecall.model_types import ModelRequest
from rolecall.testing.server import FakeServer, Fault

HELLO = ModelRequest([{"role": "user", "content": "hello"}])
# What each recorded error must be raised as, and how many requests it may take with one retry.
ERRORS = {
    "azure-68c31e76": (ModelError, 2),
    "deepseek-426e280b": (ContextOverflow, 1),
    "groq-b254b615": (ModelSlip, 1),
    "groq-924ea98e": (ModelSlip, 1),
    "mistral-6cb65664": (ModelError, 1),
    "openai-0bc32c11": (ModelError, 1),
    "openai-d1edc51b": (ModelError, 1),
    "openrouter-9c47feac": (ModelError, 1),
    "openrouter-b163fac0": (ModelError, 2),
}


@pytest.fixture
def recordings(shared):
    lines = (shared / "data" / "wire_responses.jsonl").read_text(encoding="utf-8").splitlines()
    assert len(lines) > len(ERRORS)
    return [json.loads(line) for line in lines]


def split(data, seed, pieces):
    cuts = sorted(random.Random(seed).sample(range(1, len(data)), min(pieces, len(data)) - 1))
    return [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


def outcome(reply):
    calls = [{"name": call.name, "args": call.args} for call in reply.tool_calls]
    return {"content": reply.content or None, "tool_calls": calls}


@pytest.mark.parametrize(("pieces", "backend"), [(1, "asyncio"), (25, "trio")])
def test_every_recording_gives_its_content_calls_or_error(recordings, pieces, backend):
    async def check(server, llm, case):
        heard = []
        if case["expect"].get("error"):
            with pytest.raises(ModelError) as caught:
                await llm.complete(HELLO, heard.append)
            assert (caught.type, len(server.requests)) == ERRORS[case["id"]], case["id"]
            return
        reply = await llm.complete(HELLO, heard.append)
        assert outcome(reply) == case["expect"], case["id"]
        assert "".join(heard) == reply.content
        assert len({call.id for call in reply.tool_calls} - {""}) == len(reply.tool_calls)

    for case in recordings:
        body = split(case["body"].encode(), case["id"], pieces)
        recorded = Fault(case["status"], body, headers={"content-type": case["content_type"]})
        with FakeServer([recorded] * 2) as server:
            anyio.run(check, server, server.llm(max_retries=1), case, backend=backend)


def test_a_recording_reads_the_same_wherever_it_is_split(recordings):
    """TCP may join pieces again, so the reader also gets them directly, down to single bytes."""

    def read(pieces):
        reader = ChatReader(None)
        try:
            for piece in pieces:
                reader.feed(piece)
            reply = reader.response()
        except Failure as failure:
            return failure.message
        return outcome(reply), reply.reasoning, reply.input_tokens, reply.output_tokens, reply.cost

    for case in recordings:
        data = case["body"].encode()
        splits = [split(data, seed, 40) for seed in range(3)] + [[bytes([byte]) for byte in data]]
        assert [read(pieces) for pieces in splits] == [read([data])] * 4, case["id"]
