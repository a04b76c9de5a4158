import json
import socket
import subprocess
import sys
import threading

import anyio
import openai
import pytest

from rolecall.errors import ConfigError, ModelError
from rolecall.model_types import ModelRequest
from rolecall.testing.scripted import call
from rolecall.testing.server import FakeServer, Fault

pytestmark = pytest.mark.anyio

MESSAGES = [{"role": "user", "content": "hi"}]


def test_the_openai_package_reads_its_replies_streamed_or_not():
    calls = [call("add", a=1), call("say", text="你好")]
    with (
        FakeServer(["one two", calls] * 2) as server,
        openai.OpenAI(base_url=server.url, api_key="x") as client,
    ):
        replies = [client.chat.completions.create(model="m", messages=MESSAGES) for _ in range(2)]
        for _ in range(2):
            with client.chat.completions.stream(model="m", messages=MESSAGES) as stream:
                replies.append(stream.get_final_completion())
        assert [model.id for model in client.models.list()] == ["scripted"]
    for text, asked in (replies[:2], replies[2:]):
        assert text.choices[0].message.content == "one two"
        functions = [each.function for each in asked.choices[0].message.tool_calls]
        assert [(f.name, json.loads(f.arguments)) for f in functions] == [(c.name, c.args) for c in calls]


def test_another_process_can_ask_while_this_one_blocks():
    program = (
        "import sys, http.client; server = http.client.HTTPConnection(sys.argv[1]);"
        "server.request('POST', '/v1/chat/completions', iter([b'{\"messages\"', b': []}']));"
        "print(server.getresponse().read())"
    )
    with FakeServer(["from afar"]) as server:
        assert b"from afar" in subprocess.check_output(
            [sys.executable, "-c", program, server.url.split("/")[2]]
        )


async def test_a_script_by_role_serves_each_role_its_own():
    async with FakeServer({"写手": ["draft"]}, latency=0.001) as server:
        server.script({"Critic": [Fault(500), lambda request: request.messages[0]["content"], "spare"]})
        replies = [await server.llm().complete(ModelRequest(MESSAGES, role)) for role in ("Critic", "写手")]
    assert [reply.content for reply in replies] == ["hi", "draft"]
    assert [request.role for request in server.requests] == ["Critic", "Critic", "写手"]
    assert server.unused == {"Critic": ["spare"]}


async def test_running_out_of_replies_fails_at_once_and_shows_the_request():
    asked = ModelRequest([{"role": "user", "content": "rate limit, maximum context length"}])
    with (
        FakeServer() as server,
        pytest.raises(ModelError, match=r"no reply left.*user: rate limit") as caught,
    ):
        await server.llm().complete(asked)
    assert (caught.type, len(server.requests)) == (ModelError, 1)


@pytest.mark.slow
def test_faults_follow_the_seed_and_use_up_no_reply():
    async def served(seed):
        faults = {429: 0.1, 500: 0.1, "reset": 0.1, "empty": 0.1, "cut_off": 0.1}
        with FakeServer(map(str, range(15)), faults=faults, seed=seed) as server:
            llm = server.llm(max_retries=30, backoff=0)
            for n in range(15):
                assert (await llm.complete(ModelRequest(MESSAGES))).content == str(n)
        assert len(server.requests) == 15 + server.faults_served.total()
        return server.faults_served

    assert anyio.run(served, 1) == anyio.run(served, 1) != anyio.run(served, 2)


def test_it_answers_nonsense_with_400_and_stops_with_clients_still_connected():
    threads = set(threading.enumerate())
    with socket.socket() as client:
        with FakeServer() as server:
            client.connect(("127.0.0.1", int(server.url.split(":")[2].removesuffix("/v1"))))
            client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\ncontent-length: 2\r\n\r\n[]")
            assert client.recv(4096).startswith(b"HTTP/1.1 400")
        assert client.recv(4096) == b""
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(
    "wrong", [lambda: Fault("boom"), lambda: FakeServer(faults=30), lambda: FakeServer().url]
)
def test_misuse_is_a_clear_error(wrong):
    with pytest.raises(ConfigError):
        wrong()
