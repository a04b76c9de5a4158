"""Who may call, and with how much."""

from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from fastapi import FastAPI, HTTPException

from rolecall import ConfigError, Role, Runner, run
from rolecall.cli import main
from rolecall.server import app
from rolecall.testing import ScriptedLLM
from tests.server import desk
from tests.server.conftest import on_a_port, served

pytestmark = pytest.mark.anyio
ANN, BO = ({"Authorization": f"Bearer {name}"} for name in ("ann", "bo"))
ROUTES = [line.split() for line in Path(__file__).with_name("routes.txt").read_text().splitlines()]


async def statuses(site, headers):
    """Of all routes but /health."""
    routes = [route for route in [*ROUTES, ("GET", "/openapi.json")] if route[1] != "/health"]
    return {(await site.http.request(*route, headers=headers)).status_code for route in routes}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "evil.test"},
        {"Host": "localhost.evil.test:80"},
        {"Origin": "http://evil.test"},
        {"Origin": "null"},
    ],
)
async def test_with_no_key_a_foreign_host_or_origin_is_refused(site, headers):
    assert await statuses(site, headers) == {403}


async def test_named_hosts_and_origins_are_let_in():
    async with served(hosts=["desk.test"], origins=["http://localhost:3000"]) as site:
        for headers in ({"Host": "desk.test:8"}, {"Host": "[::1]:8"}, {"Origin": "http://localhost"}):
            assert (await site.http.get("/v1/models", headers=headers)).status_code == 200
        asking = {"Origin": "http://localhost:3000", "Access-Control-Request-Method": "POST"}
        assert (await site.http.options("/runs", headers=asking)).headers[
            "Access-Control-Allow-Origin"
        ] == asking["Origin"]
        assert (await site.http.get("/v1/models", headers=asking)).status_code == 200


async def test_with_no_key_it_answers_on_no_other_address(site):
    """The transport is in this process, so nothing is sent to that address."""
    response = await site.http.get("http://192.0.2.1/v1/models", headers={"Host": "localhost"})
    assert response.json()["error"]["code"] == "no_key"


def test_the_command_refuses_another_address_with_no_key(capsys, monkeypatch):
    monkeypatch.delenv("ROLECALL_API_KEY", raising=False)
    assert main(["serve", "desk.py:desk", "--host", "0.0.0.0"]) == 2
    assert "Set ROLECALL_API_KEY" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"key": "ann"}, {"auth": desk.by_token}])
async def test_every_route_but_health_needs_the_key_or_a_known_caller(options):
    async with served(**options) as site:
        assert await statuses(site, {}) == await statuses(site, {"Authorization": "Bearer nobody"}) == {401}
        assert (await site.http.get("/v1/models", headers=ANN | {"Host": "desk.test"})).status_code == 200
        assert (await site.http.get("/health")).json() == {"status": "ok"}


async def test_one_caller_cannot_reach_another_s_run_or_conversation():
    async with served(auth=desk.by_token) as site:
        same = {"conversation": "c", "headers": ANN | {"Idempotency-Key": "k"}}
        run_id = await site.submit("local", "Ann's task", **same)
        (question,) = (await site.result(run_id, ANN))["pending"]
        bodies = {
            "answers": {"question": question["id"], "answer": "approve"},
            "messages": {"text": "Hi"},
            "signals": {"name": "paid"},
        }
        for method, path in (
            route for route in ROUTES if "{run_id}" in route[1] or "{conversation}" in route[1]
        ):
            url, body = path.format(run_id=run_id, conversation="c"), bodies.get(path.rpartition("/")[2])
            assert (await site.http.request(method, url, json=body, headers=BO)).status_code == 404
        for conversation in ("@ann/c", "../ann/c"):
            assert (await site.http.get(f"/conversations/{conversation}", headers=BO)).status_code == 404
        chat = {
            "model": "local",
            "messages": [{"role": "user", "content": f"approve {run_id}:{question['id']}"}],
        }
        entry = {"interruptId": f"{run_id}:{question['id']}:0", "status": "resolved", "payload": True}
        thread = {"threadId": "c", "runId": "r", "messages": [], "resume": [entry]}
        for url, body in (("/v1/chat/completions", chat), ("/ag-ui/local", thread)):
            assert (await site.http.post(url, json=body, headers=BO)).status_code == 404
        assert (await site.http.get("/conversations", headers=BO)).json() == [] == desk.traced()

        own = await site.submit("echo", "Bo's task", **same | {"headers": BO | {"Idempotency-Key": "k"}})
        assert (await site.result(own, BO))["answer"] == "Bo's task"


async def test_a_server_with_no_callers_reaches_neither_their_runs_nor_the_owner_s():
    async with served(auth=desk.by_token) as site:
        await site.result(run_id := await site.submit("echo", conversation="c", headers=ANN), ANN)
    await run(Role("echo"), "Mine.", llm=ScriptedLLM(["Ok."]), journal="runs.db", session="own", run_id="own")
    async with served() as site:
        for path in (f"/runs/{run_id}", "/runs/own", "/conversations/own", "/conversations/@ann/c"):
            assert (await site.http.get(path)).is_client_error
        going_on = await site.http.post("/runs", json={"target": "echo", "task": "Go", "conversation": "own"})
        assert going_on.status_code == 409 and (await site.http.get("/conversations")).json() == []


async def test_a_caller_s_deps_reach_their_run_also_after_a_restart():
    async with served(auth=desk.by_token) as site:
        (question,) = (await site.result(run_id := await site.submit("local", headers=ANN), ANN))["pending"]
    async with served(auth=desk.by_token) as site:
        await site.http.get("/v1/models", headers=BO)
        answer = {"question": question["id"], "answer": "approve"}
        await site.http.post(f"/runs/{run_id}/answers", json=answer, headers=ANN)
        assert (await site.result(run_id, ANN))["answer"] == "ann's data"


async def raising(request):
    raise HTTPException(403, "Banned.")


@pytest.mark.parametrize(
    ("auth", "status"),
    [(raising, 403), (lambda _: True, 500), (lambda _: 1 / 0, 500), (lambda _: "ann", 200)],
)
async def test_what_an_auth_function_may_give(auth, status):
    async with served(auth=auth) as site:
        assert (await site.http.get("/v1/models")).status_code == status


async def test_a_large_body_is_refused_before_it_is_read():
    pieces = 0

    async def endless():
        nonlocal pieces
        while True:
            pieces += 1
            yield b" " * 400

    async with served(max_body=1000) as site:
        for declared, read in (({"Content-Length": "5000"}, 0), ({}, 3)):
            response = await site.http.post(
                "/runs", content=endless(), headers={"Content-Type": "application/json"} | declared
            )
            assert (response.status_code, pieces) == (413, read) and "1,000 bytes" in response.text
        assert (await site.http.post("/runs", data={"target": "echo"})).status_code == 415


async def test_a_full_queue_is_refused_at_once():
    async with served(Runner(desk.TARGETS, journal="runs.db", concurrency=1, max_queue=1, grace=0)) as site:
        await site.submit("poet"), await site.submit("poet")
        refused = await site.http.post("/runs", json={"target": "poet", "task": "Go"})
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert refused.json()["error"]["type"] == "rate_limit_error"


async def test_mounted_in_fastapi_it_answers_only_while_its_runner_is_open():
    runner = Runner(desk.TARGETS, journal="runs.db")

    @asynccontextmanager
    async def lifespan(_):
        async with runner:
            yield

    shop = FastAPI(lifespan=lifespan)
    shop.mount("/agents", app(runner))
    async with on_a_port(shop) as site:
        chat = {"model": "echo", "messages": [{"role": "user", "content": "Hi"}]}
        assert (await site.http.post("/agents/v1/chat/completions", json=chat)).json()["choices"][0][
            "message"
        ]["content"] == "Hi"
        assert (await site.http.get("/agents/openapi.json")).json()["servers"] == [{"url": "/agents"}]
    async with httpx2.AsyncClient(
        base_url="http://localhost/agents", transport=httpx2.ASGITransport(shop)
    ) as http:
        assert [(await http.get(path)).status_code for path in ("/health", "/v1/models")] == [503, 503]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"key": " "}, "key is empty"),
        ({"key": "k", "auth": desk.by_token}, "not both"),
        ({"origins": ["*"]}, "An origin is"),
        ({"show": "tools"}, "show= takes a list"),
        ({"names": ["other"]}, 'no target "other"'),
    ],
)
def test_a_wrong_set_up_is_explained(options, complaint):
    with pytest.raises(ConfigError, match=complaint):
        app(Runner(desk.TARGETS, journal="runs.db"), **options)
