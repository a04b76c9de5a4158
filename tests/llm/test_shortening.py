"""Long prompts and huge results."""

import json

import pytest

from rolecall import Action, Limits, ReAct, Role, RunError, run
from rolecall.errors import ContextOverflow
from rolecall.testing import ScriptedLLM, call
from tests.kit import assert_calls_have_results, last, observations, prompt

pytestmark = pytest.mark.anyio


def size(request):
    return len(json.dumps(request.messages, ensure_ascii=False))


def is_summary(request):
    return request.messages[-1]["content"].startswith("Summarise")


def small_model(replies, window=float("inf")):
    """Scripted, and refuses a prompt of more than `window` characters."""
    replies = iter(replies)

    def reply(request):
        assert_calls_have_results(request.messages)
        if size(request) > window:
            return ContextOverflow("too long")
        return "GIST" if is_summary(request) else next(replies)

    return ScriptedLLM(reply)


async def page(n: int, note: str = "") -> str:
    return f"page {n} " + "word " * 300


async def test_a_huge_result_is_cut_with_a_mark_and_kept_whole_in_the_trace():
    async def dump():
        return "a" * 500_000 + "END"

    llm = ScriptedLLM([call("dump"), "ok"])
    result = await run(Role(tools=[dump]), "go", llm=llm)
    assert len(last(llm)) < 21_000 and "characters cut" in last(llm) and last(llm).endswith("END")
    assert len(observations(result)[0]) == 500_003


async def test_overflow_first_shortens_old_observations():
    llm = small_model([*(call("page", n=n) for n in range(4)), "ok"], 6000)
    assert (await run(Role(tools=[page]), "the task", llm=llm)).answer == "ok"
    assert "characters cut" in prompt(llm.requests[-1]) and last(llm) == await page(3)
    assert not any(map(is_summary, llm.requests))


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["native", "text"])
async def test_a_long_run_is_summarised_and_keeps_its_task(protocol):
    steps = [f'Action: page\nAction Input: {{"n": {n}}}' for n in range(40)]
    llm = small_model([*steps, "Final Answer: ok"], 6000)
    role = Role(tools=[page], mode=ReAct(protocol), limits=Limits(max_steps=50))
    result = await run(role, "the task", llm=llm)
    assert (result.answer, result.usage.tool_calls) == ("ok", 40)
    assert "GIST" in prompt(llm.requests[-1])
    assert all("the task" in prompt(request) for request in llm.requests if not is_summary(request))


async def test_huge_arguments_do_not_end_a_run():
    llm = small_model([call("page", n=1, note="x" * 50_000), "ok"], 6000)
    assert (await run(Role(tools=[page]), "go", llm=llm)).answer == "ok"
    assert json.loads(llm.requests[-1].messages[1]["tool_calls"][0]["function"]["arguments"])["n"] == 1


async def test_an_actions_own_long_prompt_loses_its_middle():
    class Paste(Action):
        async def run(self):
            return await self._aask("START " + "长" * 30_000 + " END")

    llm = small_model(["ok"], 6000)
    result = await run(Role(actions=[Paste]), "go", llm=llm)
    assert result.answer == "ok" and last(llm).startswith("START") and last(llm).endswith("END")
    assert any("shortened" in step.text for step in result.trace if step.kind == "thought")


async def test_what_cannot_be_shortened_is_an_error():
    with pytest.raises(RunError, match="too long"):
        await run(Role(system_prompt="x" * 9000), "go", llm=small_model([], 6000))


async def test_a_known_window_is_never_overrun():
    llm = small_model([*(call("page", n=n) for n in range(9)), "ok"])
    llm.context_window = 2000
    assert (await run(Role(tools=[page]), "go", llm=llm)).ok
    assert max(len(prompt(request)) for request in llm.requests) < 2000 * 3


@pytest.mark.parametrize("actions", [[], [Action(name="Reply")]])
async def test_memory_tokens_bounds_the_prompt_and_keeps_recent_turns_whole(actions):
    role, llm = Role(memory_tokens=600, actions=actions), small_model(f"answer {n}" for n in range(30))
    tasks = [f"task {n} " + "word " * 30 for n in range(30)]
    for task in tasks:
        await role.run(task, llm=llm)
    asked = [request for request in llm.requests if not is_summary(request)]
    assert max(len(prompt(request)) for request in asked) <= 600 * 3
    assert [m["content"] for m in asked[-1].messages[-3:]] == [tasks[-2], "answer 28", tasks[-1]]
    assert "GIST" in prompt(asked[-1]) and len(llm.requests) - len(asked) < 10
    assert len(role.get_memories()) == 60
