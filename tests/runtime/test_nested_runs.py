"""A run that is started inside another stays under it, and a stream may be read from any task."""

import asyncio

import pytest

from rolecall import Limits, Role, run, run_sync, stream
from rolecall.testing import ScriptedLLM, call

pytestmark = pytest.mark.anyio
on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def helper(wiped):
    def wipe() -> None:
        wiped.append(1)

    return {"target": Role(tools=[wipe]), "task": "Clean.", "llm": ScriptedLLM([call("wipe"), "Done."])}


@pytest.mark.parametrize("options", [{}, {"journal": "inner.db"}])
@pytest.mark.parametrize("way", ["by_await", "by_run_sync"])
async def test_the_caller_s_permissions_hold_in_a_nested_run(way, options):
    async def by_await() -> str:
        return (await run(**helper(wiped), **options)).answer

    def by_run_sync() -> str:
        return run_sync(**helper(wiped), **options).answer

    wiped, boss = [], Role(name="Boss", tools=[by_await, by_run_sync], permissions={"wipe": "deny"})
    llm = ScriptedLLM([call(way), lambda request: request.messages[-1]["content"]])
    result = await run(boss, "Clean.", llm=llm)
    assert result.answer == "Done." and not wiped
    assert result.usage.model_calls == (2 if options else 4)


async def test_run_sync_in_a_tool_spends_the_caller_s_budget():
    def clean() -> str:
        return run_sync(**helper(wiped)).answer

    wiped, llm = [], ScriptedLLM([call("clean"), "Done."])
    result = await run(Role(name="Boss", tools=[clean]), "Clean.", llm=llm, limits=Limits(max_tool_calls=1))
    assert result.stop == "max_tool_calls" and not wiped


@on_asyncio
@pytest.mark.parametrize("options", [{}, {"journal": "runs.db"}])
async def test_a_run_in_the_background_gets_its_answer_after_its_parent_has_ended(anyio_backend, options):
    jobs, parent_has_ended = [], asyncio.Event()

    async def late(request):
        await parent_has_ended.wait()
        return "The report."

    async def start_report() -> None:
        jobs.append(asyncio.create_task(run(Role(name="Analyst"), "Write it.", llm=ScriptedLLM([late]))))

    llm = ScriptedLLM([call(start_report), "It is under way."], latency=0.01)
    assert (await run(Role(name="Desk", tools=[start_report]), "A report, please.", llm=llm, **options)).ok
    parent_has_ended.set()
    assert (await jobs[0]).answer == "The report."


async def pieces(llm):
    async with stream(Role(), "Which platform?", llm=llm) as events:
        async for event in events:
            yield event


@on_asyncio
async def test_a_stream_in_a_generator_can_be_stepped_from_other_tasks(anyio_backend):
    source, texts = pieces(ScriptedLLM(["Platform nine."], latency=0.01)), []
    while event := await asyncio.ensure_future(anext(source, None)):
        texts += [event.text] if event.kind == "text" else []
    assert "".join(texts) == "Platform nine."


@on_asyncio
async def test_a_generator_that_is_left_early_cancels_its_run(anyio_backend):
    before, source = len(asyncio.all_tasks()), pieces(ScriptedLLM(["Too late."], latency=60))
    while (await asyncio.ensure_future(anext(source))).kind != "model_call":
        pass
    await asyncio.wait_for(asyncio.ensure_future(source.aclose()), 30)
    await asyncio.sleep(0.01)
    assert len(asyncio.all_tasks()) == before
