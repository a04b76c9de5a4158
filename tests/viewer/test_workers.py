"""The viewer in front of real Temporal workers and Postgres. Every model here is scripted."""

# ruff: noqa: F811
import pytest

from rolecall import Limits
from rolecall.cli.launcher import CommandLauncher
from rolecall.journal.connect import open_store
from rolecall.viewer.app import ViewerApp
from rolecall.workers import Client, Worker
from tests.services import postgres, postgres_url, temporal_address  # noqa: F401
from tests.viewer.stories import paying_clerk, quoting_clerk
from tests.viewer.test_app import client_of
from tests.workers.conftest import no_temporal_settings, site  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio"])]


async def test_a_chat_and_its_approval_go_through_the_workers_client(site):
    async with Worker({"clerk": paying_clerk}, **site), Client(**site) as runs:
        with open_store(site["journal"]) as store:
            async with ViewerApp(store, runs=runs, names=["clerk"]) as app, client_of(app) as page:
                turn = (await page.post("api/say?name=clerk", json={"text": "Pay."})).json()
                assert (await page.get("api/drafts", params={"id": turn["id"]})).json()["drafts"] == []
                [question] = (await runs.result(turn["id"], paused=True)).pending
                edit = {"answer": "approve", "all_args": '{"amount": 12}'}
                await page.post("api/answer", params={"id": turn["id"], "question": question.id}, json=edit)
                assert (await runs.result(turn["id"])).answer == "It gave paid 12"
                turns = await page.get("api/turns", params={"name": "clerk", "session": turn["session"]})
                assert [(run["id"], run["status"]) for run in turns.json()] == [(turn["id"], "finished")]


async def test_the_plain_viewer_queues_a_submitted_run_again_with_a_higher_limit(site):
    async with Worker({"clerk": quoting_clerk}, **site), Client(**site) as runs:
        run_id = await runs.submit("clerk", "Apples?", limits=Limits(max_tool_calls=0))
        assert (await runs.result(run_id)).stop == "max_tool_calls"
        with open_store(site["journal"]) as store:
            launcher = CommandLauncher(store, site["journal"])
            assert await launcher.resume(store.info(run_id), Limits(max_tool_calls=1))
        assert (await runs.result(run_id)).answer == "It gave 10"
