"""The viewer as an application that another server mounts. No request uses a socket, and models are scripted."""

from contextlib import asynccontextmanager

import httpx2
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from rolecall import Approve, ConfigError, Role, run, tool
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from rolecall.viewer.app import ViewerApp
from tests.viewer import stories

pytestmark = pytest.mark.anyio


def client_of(app, origin="http://localhost"):
    transport = httpx2.ASGITransport(Starlette(routes=[Mount("/viewer", app)]))
    return httpx2.AsyncClient(
        transport=transport, base_url=f"{origin}/viewer/", headers={"x-token": app.token}, trust_env=False
    )


@asynccontextmanager
async def mounted(origin="http://localhost", **options):
    with open_store("runs.db") as store:
        async with ViewerApp(store, **options) as app, client_of(app, origin) as client:
            yield client


async def test_it_answers_under_a_prefix_with_no_lifespan():
    stories.paused()
    async with mounted() as client:
        assert "<title>rolecall</title>" in (await client.get("")).text
        assert [run["id"] for run in (await client.get("api/runs")).json()] == ["one"]
        assert (await client.get("api/nothing")).status_code == 404


async def test_any_host_drops_only_the_check_of_the_hosts_name():
    async with mounted("https://desk.example") as client:
        assert "only as 127.0.0.1" in (await client.get("api/runs")).text
    async with mounted("https://desk.example", any_host=True) as client:
        assert (await client.get("api/runs", headers={"origin": "https://desk.example"})).json() == []
        assert (await client.get("api/runs", headers={"origin": "https://other.example"})).status_code == 403
        assert (await client.get("api/runs", headers={"x-token": "stale"})).status_code == 403


async def test_an_app_that_is_not_open_or_has_names_without_runs_says_so():
    with open_store("runs.db") as store:
        async with client_of(ViewerApp(store)) as client:
            response = await client.get("api/runs")
        assert response.status_code == 503 and "async with" in response.text
        with pytest.raises(ConfigError, match="needs runs="):
            ViewerApp(store, names=["desk"])


async def test_the_replacing_approval_that_the_page_sends_leaves_arguments_out_and_a_plain_one_merges():
    @tool(approval=True)
    def wipe(path: str, force: bool = False) -> str:
        """Wipe."""
        return f"{path} {force}"

    async def outcome(*answers):
        llm, left = ScriptedLLM(stories.echo_the_tool(call("wipe", path="a", force=True))), list(answers)
        result = await run(Role(tools=[wipe]), "Go.", llm=llm, on_question=lambda _: left.pop(0))
        return result.answer, left

    assert await outcome(Approve({"path": "b"})) == ("It gave b True", [])
    assert await outcome(Approve({"path": "b"}, replace=True)) == ("It gave b False", [])
    # Without its required argument the edit is not used, and the person is asked again.
    assert await outcome(Approve({}, replace=True), Approve()) == ("It gave a True", [])
    with pytest.raises(ConfigError, match="needs args="):
        Approve(replace=True)
