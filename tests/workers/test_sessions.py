"""Sessions on workers, with real Postgres and Temporal. The models are scripted."""

import pytest

from rolecall import Approve, Budget, ConfigError, Role, RunError, SessionPaused, read_session, run, tool
from rolecall.testing import ScriptedLLM, call
from rolecall.workers import Worker
from tests.kit import contents, prompt
from tests.workers.test_client import anyio_backend, client  # noqa: F401

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@tool(approval=True)
async def pay() -> str:
    return "Paid."


def scripted(request):
    return call("pay") if request.messages[-1]["content"] == "pay" else f"seen {len(request.messages)}"


async def test_turns_run_in_the_order_of_submission_on_a_worker_with_one_slot(site, client):  # noqa: F811
    ids = [await client.submit("desk", text, session="s", need_worker=False) for text in "abcd"]
    budget, llm = Budget(max_tokens=10**6), ScriptedLLM(scripted)
    async with Worker({"desk": Role()}, llm=llm, concurrency=1, budget=budget, **site):
        here = await run(Role(), "e", llm=llm, journal=site["journal"], session="s")
        results = [await client.result(run_id) for run_id in ids]
    assert [result.answer for result in (*results, here)] == [f"seen {n}" for n in (1, 3, 5, 7, 9)]
    assert contents(await read_session("s", journal=site["journal"]))[::2] == list("abcde")
    assert (await budget.balance()).tokens == sum(result.usage.tokens for result in results)
    assert await client.submit("desk", "a", session="s", run_id=ids[0]) == ids[0]
    with pytest.raises(ConfigError, match="another target or task"):
        await client.submit("desk", "a", session="t", run_id=ids[0])


async def test_a_paused_turn_refuses_others_until_it_is_answered_or_interrupted(site, client):  # noqa: F811
    first, behind = [
        await client.submit("desk", text, session="s", need_worker=False) for text in ("pay", "b")
    ]
    async with Worker({"desk": Role(tools=[pay])}, llm=(llm := ScriptedLLM(scripted)), **site):
        paused = await client.result(first, paused=True)
        with pytest.raises(RunError, match=first):
            await client.result(behind)
        with pytest.raises(SessionPaused, match=first):
            await client.submit("desk", "c", session="s")
        await client.answer(first, paused.pending[0].id, Approve())
        await client.resume(behind)
        assert (await client.result(behind)).answer == "seen 5"

        second = await client.submit("desk", "pay", session="s")
        await client.result(second, paused=True)
        await client.result(await client.submit("desk", "stop", session="s", interrupt=True))
        assert "did NOT run" in prompt(llm.requests[-1]) and (await client.result(second)).stop == "cancelled"
        with pytest.raises(ConfigError, match="was closed"):
            await client.resume(second)


def test_the_command_submits_a_turn(processes, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from rolecall import Role\n"
        "class Counter(Role):\n"
        "    async def _act(self):\n"
        "        return str(len(self.rc.history))\n"
    )
    processes.worker("counter=mine.py:Counter")
    turns = [processes.run("submit", "counter", "Hi.", "--session", "s", "--wait", "-q") for _ in range(2)]
    assert [turn.stdout.strip() for turn in turns] == ["1", "3"]
