"""Stored sessions and dumps must open in every later release. The model is scripted."""

import json
import shutil
from datetime import date
from pathlib import Path

import pytest

from rolecall import SessionPaused, list_sessions, read_session, resume, run
from rolecall.testing import ScriptedLLM
from tests.kit import prompt
from tests.runtime.sessions.samples.desks import FIRST, desk, panel, scripted

pytestmark = pytest.mark.anyio
SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def sample():
    return shutil.copy(SAMPLES / "journal3.db", "sample.db")


async def check_goes_on(team, **options):
    """Billing still has the conversation, its fields, and all that it was told."""
    llm = ScriptedLLM(scripted)
    assert (await run(team, "note 6", llm=llm, **options)).answer == "Noted 6."
    assert team.env.roles["Billing"].refunds == {day: date(2026, 12, day) for day in range(1, 7)}
    assert [request.role for request in llm.requests] == ["Billing", "Billing"]
    seen = prompt(llm.requests[0])
    assert FIRST in seen
    assert all(f"Noted {order}." in seen for order in range(1, 6))
    return seen


async def test_the_sessions_are_listed(sample):
    listed = {info.id: (info.turns, info.status) for info in await list_sessions(journal=sample)}
    assert listed == {
        "pruned": (6, "finished"),
        "finished": (6, "finished"),
        "paused": (7, "paused"),
        "panel": (2, "finished"),
    }


@pytest.mark.parametrize("session", ["finished", "pruned"])
async def test_a_session_is_read_whole_and_goes_on(sample, session):
    messages = await read_session(session, journal=sample)
    assert (messages[0].content, messages[-1].content) == (FIRST, "Noted 5.")
    await check_goes_on(desk(), journal=sample, session=session)


async def test_a_paused_turn_resumes(sample):
    options = {"journal": sample, "llm": ScriptedLLM(scripted)}
    with pytest.raises(SessionPaused) as refusal:
        await run(desk(), "Hello?", session="paused", **options)
    result = await resume(desk(), refusal.value.result.run_id, on_question=lambda _: True, **options)
    assert result.answer == "Refunded 5."
    assert len(options["llm"].requests) == 1
    await check_goes_on(desk(), journal=sample, session="paused")


async def test_a_paused_turn_is_closed(sample):
    assert "did NOT run" in await check_goes_on(desk(), journal=sample, session="paused", interrupt=True)


async def test_a_group_chat_goes_on(sample):
    llm = ScriptedLLM(scripted)
    await run(panel(), "Third topic.", llm=llm, journal=sample, session="panel")
    assert [request.role for request in llm.requests] == ["A", "B"]
    assert all(f"{nth} topic." in prompt(llm.requests[0]) for nth in ("First", "Second", "Third"))


async def test_a_dump_goes_on():
    team = desk()
    team.load_state(json.loads((SAMPLES / "dump1.json").read_bytes()))
    await check_goes_on(team)
