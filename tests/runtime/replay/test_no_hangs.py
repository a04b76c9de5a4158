"""A run returns, whatever its listener, its journal or its own tasks do."""

import asyncio
import sqlite3
from contextlib import closing

import anyio
import pytest

from rolecall import JournalError, Limits, Message, Role, Team, resume, run, tool
from rolecall.journal import recorder
from rolecall.runtime import lifecycle
from rolecall.testing import ScriptedLLM, call
from tests.kit import contents, doing, saying
from tests.runtime.replay.cutting import JOURNAL, status
from tests.runtime.replay.pausing import approved, confirm
from tests.services import postgres, postgres_url  # noqa: F401

pytestmark = pytest.mark.anyio


@pytest.fixture
def short_grace(monkeypatch):
    for module in (lifecycle, recorder):
        monkeypatch.setattr(module, "GRACE", 0.1)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("return_exceptions", [False, True])
async def test_tools_that_were_interrupted_inside_gather_are_each_asked_about(
    anyio_backend, return_exceptions
):
    started = []

    @tool
    async def send(to: str) -> str:
        started.append(to)
        if len(started) == 2:
            first.cancel()
        await asyncio.sleep(60 if len(started) <= 2 else 0)
        return to

    async def job(role):
        return str(await asyncio.gather(send.run("ann"), send.run("bo"), return_exceptions=return_exceptions))

    first = asyncio.create_task(run(doing(job), "Go.", journal=JOURNAL, run_id="r"))
    await asyncio.wait([first])
    with anyio.fail_after(30):
        paused = await resume(doing(job), "r", journal=JOURNAL)
        assert [question.kind for question in paused.pending] == ["interrupted"] * 2
        assert (await approved(doing(job), paused)).answer == "['ann', 'bo']"


@pytest.mark.slow
async def test_a_stuck_listener_does_not_outlast_max_seconds(short_grace, caplog):
    async def stuck(event):
        await anyio.sleep_forever()

    with anyio.fail_after(30):
        result = await run(
            Role(), "Hi.", llm=ScriptedLLM(["Hello."]), limits=Limits(max_seconds=0.3), on_event=stuck
        )
    assert result.stop in ("finished", "timeout") and "did not get all events" in caplog.text


@pytest.mark.slow
async def test_a_question_whose_turn_timed_out_is_not_pending():
    async def slow() -> None:
        await anyio.sleep_forever()

    team = Team([Role(tools=[confirm, slow], limits=Limits(max_seconds=0.3))])
    result = await run(team, "Go.", llm=ScriptedLLM([[call(confirm), call(slow)]]), journal=JOURNAL)
    assert result.stop == "timeout" and not result.pending


@pytest.fixture
def other_connection():
    with closing(sqlite3.connect(JOURNAL, isolation_level=None)) as connection:
        yield connection


async def test_other_tasks_go_on_while_the_journal_is_locked(other_connection):
    async def unlock():
        await anyio.sleep(0.1)  # this never ends on a frozen loop
        other_connection.execute("rollback")

    async def reply(request):
        other_connection.execute("begin immediate")
        tasks.start_soon(unlock)
        return "Hello."

    async with anyio.create_task_group() as tasks:
        assert (await run(Role(), "Hi.", llm=ScriptedLLM(reply), journal=JOURNAL, run_id="r")).ok
    assert (await resume(Role(), "r", journal=JOURNAL)).answer == "Hello."


async def once_it_is_released(journal):
    """The answer of the resumed run. The write that was given up has gone through, so no model is needed."""
    with anyio.fail_after(60):
        while status("r", journal) == "running":
            await anyio.sleep(0.02)
    return (await resume(Role(), "r", journal=journal, limits=Limits(max_seconds=None))).answer


@pytest.mark.slow
async def test_a_locked_journal_does_not_outlast_max_seconds(other_connection, short_grace):
    async def reply(request):
        other_connection.execute("begin immediate")
        return "Hello."

    options = {"journal": JOURNAL, "run_id": "r", "limits": Limits(max_seconds=0.5)}
    with pytest.raises(JournalError, match="locked or out of reach"):
        await run(Role(), "Hi.", llm=ScriptedLLM(reply), **options)
    other_connection.execute("rollback")
    assert await once_it_is_released(JOURNAL) == "Hello."


@pytest.mark.slow
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_database_outage_does_not_outlast_max_seconds(anyio_backend, postgres, postgres_url):  # noqa: F811
    async def reply(request):
        postgres.stop()
        return "Hello."

    options = {"journal": postgres_url, "run_id": "r", "limits": Limits(max_seconds=2)}
    with pytest.raises(JournalError, match="max_seconds has run out"):
        await run(Role(), "Hi.", llm=ScriptedLLM(reply), **options)
    postgres.start()
    assert await once_it_is_released(postgres_url) == "Hello."


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("ticks", range(5))
async def test_a_message_that_arrives_as_the_team_falls_idle_is_taken(anyio_backend, ticks):
    async def send():
        for _ in range(ticks):
            await anyio.lowlevel.checkpoint()
        team.env.publish_message(Message("One more."))

    def on_event(event):
        if event.kind == "turn_finished" and event.key.endswith("#1"):
            tasks.start_soon(send)

    team = Team([saying("Clerk")])
    async with anyio.create_task_group() as tasks:
        assert (await run(team, "Go.", on_event=on_event)).ok
    assert "One more." in contents(team.env.history)
