"""The Responses and Messages APIs, live against llama.cpp with a small real model."""

import json
import subprocess
import sys
from itertools import permutations

import pytest

from rolecall import (
    AnthropicChat,
    Approve,
    ContextOverflow,
    Limits,
    ModelRequest,
    OpenAIChat,
    OpenAIResponses,
    Role,
    resume,
    run,
    tool,
)
from tests.llm.test_real_model import assert_sound

pytestmark = [pytest.mark.slow, pytest.mark.live, pytest.mark.anyio]
each_client = pytest.mark.parametrize("kind", [OpenAIResponses, AnthropicChat])
QUESTION = "What is 1234 plus 4321?"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def client(model_server):
    return lambda kind, **more: kind(
        model_server.model, base_url=model_server.url, temperature=0, max_tokens=64, **more
    )


def adder(**options):
    @tool(**options)
    def add(a: int, b: int) -> int:
        """Add two integers."""
        return a + b

    return Role(tools=[add], limits=Limits(max_steps=3))


@each_client
@pytest.mark.parametrize("stream", [True, False])
async def test_a_role_calls_its_tool_and_the_second_prompt_is_read_from_the_cache(client, kind, stream):
    result = await run(adder(), QUESTION, llm=client(kind, stream=stream))
    assert_sound(result)
    assert "5555" in result.answer.replace(",", "")
    assert 0 < result.usage.cache_read_tokens < result.usage.input_tokens
    assert not [event for event in result.events if event.kind in ("model_adapted", "model_retry")]


@each_client
async def test_a_reply_streams_and_its_limit_is_reported(client, kind):
    pieces = []
    request = ModelRequest([{"role": "user", "content": "Tell a long story about a fox."}], max_tokens=20)
    reply = await client(kind).complete(request, pieces.append)
    assert len(pieces) > 5 and "".join(pieces) == reply.content
    assert (reply.finish_reason, reply.output_tokens) == ("length", 20)


@each_client
async def test_a_prompt_that_is_too_long_teaches_the_window(client, kind):
    llm = client(kind)
    with pytest.raises(ContextOverflow):
        await llm.complete(ModelRequest([{"role": "user", "content": "word " * 5000}]))
    assert llm.context_window == 4096


@pytest.mark.parametrize(
    ("first", "second"), list(permutations([OpenAIChat, OpenAIResponses, AnthropicChat], 2))
)
async def test_a_paused_run_is_finished_by_another_provider_and_its_session_goes_back(client, first, second):
    paused = await run(adder(approval=True), QUESTION, llm=client(first), journal="runs.db", session="s")
    answers = {question.id: Approve() for question in paused.pending}
    done = await resume(
        adder(approval=True), paused.run_id, answers=answers, llm=client(second), journal="runs.db"
    )
    assert "5555" in done.answer.replace(",", "")
    again = await run(adder(approval=True), "Thank you.", llm=client(first), journal="runs.db", session="s")
    assert again.usage.output_tokens and again.stop != "error"


@pytest.mark.parametrize("provider", ["openai-responses", "anthropic"])
def test_doctor_finds_tools_and_streaming(model_server, provider):
    # What earlier tests left in the server's cache can tip so small a model into another reply.
    model_server.stop()
    model_server.start()
    flags = [
        "--model",
        f"{provider}:{model_server.model}",
        "--base-url",
        model_server.url,
        "--timeout",
        "300",
    ]
    done = subprocess.run([sys.executable, "-m", "rolecall", "doctor", *flags, "--json"], capture_output=True)
    checks = json.loads(done.stdout)["checks"]
    assert [checks[name]["status"] for name in ("reachable", "tools", "streaming")] == ["ok"] * 3, checks
    assert done.returncode == 0
