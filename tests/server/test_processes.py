"""`rolecall serve` as a real process, with real clients."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import anyio
import httpx2
import pytest

from rolecall.testing import call
from tests.server import desk
from tests.server.conftest import client_of, texts
from tests.services import postgres, postgres_url, temporal_address  # noqa: F401
from tests.workers.conftest import PATIENCE, eventually, no_temporal_settings, processes, site  # noqa: F401

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
SPECS = [f"desk.py:{name}" for name in desk.TARGETS]
ANN = {"Authorization": "Bearer ann"}


def test_the_node_clients_of_openai_and_ag_ui_talk_to_it(servers, monkeypatch):
    if not shutil.which("npm"):
        pytest.skip("needs Node.js and npm")
    shutil.copytree(Path(__file__).with_name("clients"), ".", dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], check=True, timeout=300)
    monkeypatch.setenv("ROLECALL_API_KEY", "k3y-0123456789abcdef")
    server = servers.start(*SPECS)
    env = os.environ | {"SERVER_URL": server.url}
    command = ["node", "--test", "--test-reporter=tap", "talk.test.js"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0 and "# pass 9" in done.stdout, done.stdout
    assert "k3y" not in server.output()


@pytest.mark.parametrize("reply", ["One two three 四 five six.", "Other words this time."])
async def test_after_sigkill_in_a_stream_and_at_an_approval_both_runs_finish(servers, reply):
    first = servers.start(*SPECS, "--auth", "desk.py:by_token")
    async with client_of(first) as client:
        waiting, streaming = [await client.submit(name, headers=ANN) for name in ("desk", "poet")]
        asked, heard = await client.events(waiting, headers=ANN), []

        def kill_in_mid_reply(event):
            heard.append(event)
            if "three" in event.data.get("text", ""):
                first.kill()

        with pytest.raises(httpx2.TransportError):
            await client.events(streaming, until=kill_in_mid_reply, headers=ANN)
        first.wait()
        Path("reply").write_text(reply, "utf-8"), Path("go").touch()
        servers.start(*SPECS, "--auth", "desk.py:by_token", port=httpx2.URL(first.url).port)

    async with client_of(first) as client:
        heard += await client.events(streaming, heard[-1].id, headers=ANN)
        answer = {"question": asked[-1].data["pending"][0]["id"], "answer": "approve"}
        await client.http.post(f"/runs/{waiting}/answers", json=answer, headers=ANN)
        asked += await client.events(waiting, asked[-1].id, headers=ANN)
    assert texts(heard) == [heard[-1].data["answer"]] == [reply]
    assert any("restart" in event.data for event in heard) == reply.startswith("Other")
    assert [event.type for event in heard].count("tool_call") == 1
    assert asked[-1].data["answer"] == "Order 7 is refunded."
    assert sorted(desk.traced()) == ["look_up 2", "look_up 7", "refund 7"]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_at_shutdown_a_reply_under_way_is_finished_and_delivered(servers, stop):
    server, words = servers.start("desk.py:poet"), []
    async with client_of(server) as client:
        said = [{"role": "user", "content": "Count."}]
        async for chunk in await client.openai().chat.completions.create(
            model="poet", messages=said, stream=True
        ):
            words.append(chunk.choices[0].delta.content or "")
            if "three" in words[-1]:
                server.send_signal(stop)
                await eventually(lambda: "Handing over" in server.output())
                Path("go").touch()
    assert "".join(words) == "One two three 四 five six." and chunk.choices[0].finish_reason == "stop"
    assert server.wait(PATIENCE) == 0 and "Traceback" not in server.output()


async def test_the_viewer_is_mounted_behind_its_own_token(servers):
    server = servers.start("desk.py:echo")
    token = re.search(r"token=(\S+)", server.output())[1]
    async with client_of(server) as client:
        await client.result(run_id := await client.submit("echo"))
        assert (await client.http.get("/viewer/api/runs")).status_code == 403
        assert [
            run["id"] for run in (await client.http.get("/viewer/api/runs", params={"token": token})).json()
        ] == [run_id]
    async with client_of(servers.start("desk.py:echo", "--no-viewer")) as client:
        assert (await client.http.get("/viewer/")).status_code == 404


@pytest.mark.parametrize("flags", [[], ["--deps", "desk.py:TARGETS"]])
async def test_the_viewer_forks_a_submitted_run_unless_the_fork_would_lack_its_deps(servers, flags):
    server = servers.start("parrot=desk.py:echo", *flags)
    token = {"token": re.search(r"token=(\S+)", server.output())[1]}
    async with client_of(server) as client:
        await client.result(run_id := await client.submit("parrot"))
        forked = await client.http.post(
            "/viewer/api/fork", params=token | {"id": run_id}, json={"at": 0, "message": "Other words"}
        )
        if flags:
            assert forked.status_code == 400 and "rolecall fork" in forked.text
        else:
            shown = await client.http.get("/viewer/api/run", params=token | forked.json())
            assert forked.json()["id"] != run_id and "Other words" in shown.text


async def test_two_servers_front_the_same_workers(servers, processes):  # noqa: F811
    flags = ["--workers", "--queue", processes.queue, "--auth", "names.py:caller", "--max-queue", "2"]
    Path("names.py").write_text("def caller(request):\n    return request.headers.get('authorization')\n")
    one, two = (servers.start("desk", "echo", *flags) for _ in range(2))
    async with client_of(one) as first, client_of(two) as second:
        run_id = await first.submit("desk", headers=ANN)
        await first.submit("echo", "One.", conversation="c", headers=ANN)
        refused = await second.http.post("/runs", json={"target": "echo", "task": "Go"}, headers=ANN)
        assert refused.status_code == 429
        await anyio.to_thread.run_sync(processes.worker, "desk.py:desk", "desk.py:echo")

        asked = await second.events(run_id, headers=ANN)
        answer = {"question": asked[-1].data["pending"][0]["id"], "answer": "approve"}
        await second.http.post(f"/runs/{run_id}/answers", json=answer, headers=ANN)
        assert texts(await first.events(run_id, asked[-1].id, headers=ANN)) == ["Order 7 is refunded."]
        assert (
            await second.http.get(f"/runs/{run_id}", headers={"Authorization": "Bearer bo"})
        ).status_code == 404

        chat = {
            "model": "echo",
            "messages": [{"role": "user", "content": "Two."}],
            "extra_body": {"conversation": "c"},
        }
        chunks = await second.openai("ann").chat.completions.create(**chat, stream=True)
        assert (
            "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == "One. | One. | Two."
        )


async def test_the_support_desk_is_served_as_its_docs_page_says(servers, server):
    server.script([call("transfer_to_Billing"), call("refund", order=7), "It is refunded."])
    example = Path(__file__).parents[2] / "examples" / "support_desk.py"
    async with client_of(servers.start(f"{example}:desk")) as client:

        async def say(text):
            said = {"messages": [{"role": "user", "content": text}], "extra_body": {"conversation": "ann"}}
            return (
                (await client.openai().chat.completions.create(model="desk", **said))
                .choices[0]
                .message.content
            )

        command = re.search(r"`(approve \S+)`", await say("I paid twice for order 7."))[1]
        assert await say(command) == "It is refunded."
