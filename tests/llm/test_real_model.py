"""A small real model. Only the `add` test depends on what it says."""

import json
import subprocess
import sys

import pytest
from pydantic import BaseModel

import rolecall
from rolecall import Limits, Role, StopReason, Team, run, tool
from tests.llm.test_text_stream import on_page


@pytest.fixture
def anyio_backend():
    return "asyncio"


pytestmark = [pytest.mark.slow, pytest.mark.live, pytest.mark.anyio]


def assert_sound(result):
    assert result.stop not in (StopReason.error, StopReason.cancelled, StopReason.paused)
    assert [event.seq for event in result.events] == list(range(len(result.events)))
    assert result.events[-1].kind == "run_finished"
    kinds = [step.kind for step in result.trace]
    assert kinds.count("action") == kinds.count("observation")
    usage = result.usage
    assert usage.model_calls and usage.input_tokens and usage.output_tokens and not usage.estimated_calls


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_ask_gives_a_well_formed_result(model_server, protocol):
    model = ["--model", model_server.model, "--base-url", model_server.url]
    ask = ["ask", "What is 12 * 34?", "--tool", "calculate", "--protocol", protocol, "--max-steps", "2"]
    done = subprocess.run(
        [sys.executable, "-m", "rolecall", *ask, *model, "--json"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "Traceback" not in done.stderr
    result = json.loads(done.stdout)
    assert result["stop"] in ("finished", "max_steps", "repetition"), done.stderr
    assert done.returncode == (result["stop"] != "finished")
    assert result["usage"]["input_tokens"] > 20 and result["usage"]["output_tokens"] > 0
    assert result["usage"]["estimated_calls"] == 0
    kinds = [step["kind"] for step in result["trace"]]
    assert kinds.count("action") == kinds.count("observation")
    assert f"{result['stop']}: " in done.stderr


async def test_a_role_calls_its_tool_and_answers_with_the_result(model_server):
    calls = []

    @tool
    def add(a: int, b: int) -> int:
        """Add two integers."""
        calls.append({a, b})
        return a + b

    role = Role(tools=[add], limits=Limits(max_steps=3))
    result = await run(role, "What is 1234 plus 4321?", llm=model_server.llm(max_tokens=64))
    assert_sound(result)
    assert {1234, 4321} in calls
    assert "5555" in result.answer.replace(",", "")


@pytest.mark.parametrize("protocol", ["native", "text"])
async def test_the_streamed_text_adds_up_to_the_answer(model_server, protocol):
    role = Role(tools=[tool(lambda: "rain", name="weather")], mode=rolecall.ReAct(protocol=protocol))
    options = {"llm": model_server.llm(max_tokens=64), "limits": Limits(max_steps=2)}
    async with rolecall.stream(role, "What is the weather?", **options) as events:
        heard = [event async for event in events]
    assert on_page(heard).strip() == (events.result.answer or "")
    assert on_page(heard) or on_page(heard, "reasoning")


async def test_a_typed_answer_streams_as_a_growing_value(model_server):
    class City(BaseModel):
        name: str
        country: str

    async with rolecall.stream(
        Role(output=City), "Name a city.", llm=model_server.llm(max_tokens=64)
    ) as events:
        values = [event.value async for event in events if event.kind == "partial"]
    assert len(values) > 1 and City(**values[-1]) == events.result.output


async def test_each_role_of_a_team_reads_the_one_before(model_server):
    poet = Role("Poet", goal="Write one short line")
    critic = Role("Critic", goal="Judge the line in five words", watch=[poet])
    result = await run(
        Team([poet, critic]), "Write a line about rain.", llm=model_server.llm(), limits=Limits(max_steps=2)
    )
    assert_sound(result)
    assert result.usage.roles["Poet"].output_tokens > 0
    for line in (message for message in result.messages if message.sent_from == "Poet"):
        prompt = next(e for e in result.events if e.kind == "model_call" and e.role == "Critic")
        assert line.content in prompt.messages[-1]["content"]
        assert result.usage.roles["Critic"].output_tokens > 0


async def test_the_plan_team_comes_to_a_named_stop(model_server):
    team = Team([rolecall.Planner(), rolecall.Executor(), rolecall.Replanner()], on_error="continue")
    limits = Limits(max_steps=1, max_rounds=4, max_tokens=2500)
    result = await run(
        team, "Name the capital of France.", llm=model_server.llm(max_tokens=64), limits=limits
    )
    assert result.usage.roles["Planner"].output_tokens > 0 and not result.usage.estimated_calls
    # A model that cannot write a plan ends the planner's turn; nothing else may go wrong.
    assert all("plan" in event.text.lower() for event in result.events if event.kind == "error")
    assert result.events[-1].stop == result.stop.value


async def test_an_sop_passes_one_steps_result_to_the_next(model_server):
    writer = Role("Writer")
    steps = [
        rolecall.Step(id="draft", role=writer, prompt="Write one short sentence about ${input}."),
        rolecall.Step(id="title", role=Role("Editor"), prompt="Give this a title: ${draft}"),
    ]
    result = await run(
        rolecall.SOP(name="note", steps=steps), "rain", llm=model_server.llm(), limits=Limits(max_steps=2)
    )
    assert_sound(result)
    ends = {event.step: event for event in result.events if event.kind == "step_finished"}
    assert ends.keys() == {"draft", "title"}
    if ends["draft"].status == "done":
        prompt = next(e for e in result.events if e.kind == "model_call" and e.role == "Editor")
        assert ends["draft"].text in prompt.messages[-1]["content"]


@pytest.mark.parametrize("prefix", ["openai-chat", "openai-responses", "anthropic"])
async def test_a_model_that_cannot_see_goes_on_without_a_tools_picture(model_server, prefix):
    from PIL import Image

    def add(a: int, b: int):
        """Add two integers."""
        return {"sum": a + b, "chart": Image.new("RGB", (8, 8))}

    kind = {"openai-chat": rolecall.OpenAIChat, "openai-responses": rolecall.OpenAIResponses}
    llm = kind.get(prefix, rolecall.AnthropicChat)(
        model_server.model, base_url=model_server.url, api_key="none", max_tokens=64, temperature=0
    )
    result = await run(Role(tools=[add], limits=Limits(max_steps=3)), "What is 1234 plus 4321?", llm=llm)
    assert "5555" in result.answer.replace(",", "")
