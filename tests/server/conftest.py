import json
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import anyio
import httpx2
import openai
import pytest
import uvicorn

from rolecall import Runner
from rolecall.server import app
from rolecall.server.listening import listen
from tests.server import desk
from tests.workers.conftest import PATIENCE


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Site(NamedTuple):
    url: str
    http: httpx2.AsyncClient

    def openai(self, key="unused"):
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key=key, http_client=self.http)

    async def submit(self, target, task="Go", headers=None, **more):
        response = await self.http.post(
            "/runs", json={"target": target, "task": task, **more}, headers=headers
        )
        assert response.status_code == 202, response.text
        return response.json()["id"]

    async def result(self, run_id, headers=None):
        return (await self.http.get(f"/runs/{run_id}/result", headers=headers)).json()

    async def events(self, run_id, after=None, until=lambda event: False, headers=None):
        """Up to a pause, the end or a broken connection, or else up to and including the first that `until` accepts."""
        headers, found = (headers or {}) | ({"Last-Event-ID": after} if after else {}), []
        async with self.http.stream("GET", f"/runs/{run_id}/events?paused=true", headers=headers) as response:
            async for event in sse(response):
                found.append(event)
                if until(event):
                    break
        return found


class Sent(NamedTuple):
    id: str
    type: str
    data: dict


async def sse(response):
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, fields[name] = line.partition(": ")
        elif "data" in fields:
            yield Sent(fields.get("id"), fields.get("event"), json.loads(fields["data"]))
            fields = {}


def texts(events):
    """Each message's text, as a client that obeys `restart` has it."""
    found = {}
    for event in (event for event in events if event.type == "text"):
        before = "" if event.data.get("restart") else found.get(event.data["id"], "")
        found[event.data["id"]] = before + event.data["text"]
    return [text for text in found.values() if text]


@asynccontextmanager
async def on_a_port(api):
    """Real uvicorn, in this event loop."""
    server = uvicorn.Server(uvicorn.Config(api, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with listen("127.0.0.1", 0) as listener, anyio.fail_after(PATIENCE):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=PATIENCE) as http:
                yield Site(url, http)
            server.should_exit = True


@asynccontextmanager
async def served(runner=None, **options):
    """In this process, with no socket. A response arrives only when it is whole."""
    async with runner or Runner(desk.TARGETS, journal="runs.db", grace=0) as runs:
        transport = httpx2.ASGITransport(app(runs, **options))
        async with httpx2.AsyncClient(base_url="http://localhost", transport=transport) as http:
            with anyio.fail_after(PATIENCE):
                yield Site("http://localhost", http)


@pytest.fixture
async def site():
    async with served() as opened:
        yield opened


class Servers:
    """`rolecall serve` as real processes, in the test's folder, which has desk.py."""

    def __init__(self):
        shutil.copy(desk.__file__, ".")
        self.started = []

    def start(self, *words, port=0):
        log = Path(f"server-{len(self.started)}.log")
        command = [sys.executable, "-m", "rolecall", "serve", "--port", str(port), *words]
        with log.open("w") as errors:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        self.started.append(process)
        process.url, process.output = process.stdout.readline().strip(), log.read_text
        assert process.url, process.output()
        return process


@pytest.fixture
def servers():
    made = Servers()
    yield made
    for process in made.started:
        process.kill()
        process.communicate()
        print(process.output()[-3000:])


@asynccontextmanager
async def client_of(server):
    async with httpx2.AsyncClient(base_url=server.url, trust_env=False, timeout=PATIENCE) as http:
        yield Site(server.url, http)
