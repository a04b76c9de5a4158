import time
from email.utils import formatdate

import anyio
import pytest
import structlog

from rolecall.errors import ContextOverflow, ModelError
from rolecall.llm.openai_chat import OpenAIChat
from rolecall.model_types import ModelRequest, ModelResponse
from rolecall.testing.scripted import ScriptedLLM
from rolecall.testing.server import FakeServer, Fault

pytestmark = pytest.mark.anyio

HI = ModelRequest([{"role": "user", "content": "hi"}])
HALF = b'data: {"choices": [{"delta": {"content": "half"}}]}\n\n'


class Listener:
    text = ""

    def __call__(self, piece):
        self.text += piece

    def restart(self):
        self.text = ""


@pytest.fixture
def waits(monkeypatch):
    """The waits between tries, which then take no time."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(anyio, "sleep", sleep)
    return asked


@pytest.mark.parametrize("listening", [False, True])
async def test_every_passing_fault_is_outlasted_in_silence(listening, capfd):
    faults = [Fault(kind) for kind in (408, 429, 500, 503, "reset", "empty", "cut_off")] + [
        Fault(200, [HALF]),
        Fault(200, [HALF, b'data: {"error": {"code": 502, "message": "gone"}}\n\n']),
        Fault(200, [HALF, b'data: {"choices": [{"delta": {"con\n\ndata: [DONE]\n\n']),
        Fault(200, {"error": {"message": "overloaded"}}),
        Fault(200, {"choices": None}),
        Fault(200, {"choices": [{"message": {"content": "half"}, "finish_reason": "error"}]}),
        Fault(200, ""),
        Fault(502, "<html>Bad Gateway</html>"),
    ]
    listener = Listener() if listening else None
    with FakeServer([*faults, "the whole reply"]) as server:
        reply = await server.llm(max_retries=len(faults), backoff=0).complete(HI, listener)
    assert reply.content == "the whole reply"
    assert listener is None or listener.text == reply.content
    assert {request.body.get("stream", False) for request in server.requests} == {listening}
    assert capfd.readouterr() == ("", "")


async def test_a_stall_times_out_and_is_tried_again():
    server = FakeServer(lambda request: Fault("stall"))
    with server, pytest.raises(ModelError, match=r"failed 2 times: nothing came for 0\.1 s"):
        await server.llm(timeout=0.1, max_retries=1).complete(HI)


async def trickle(pieces, then, scheme="http", max_retries=0, **options):
    """Ask a server that sends `pieces` and then `then`, again and again, without ever closing."""

    async def serve(client):
        async with client:
            try:
                await client.receive()
                await client.send(b"HTTP/1.1 200 OK\r\n\r\n" + pieces)
                while True:
                    await anyio.sleep(0.02)
                    await client.send(then)
            except (anyio.BrokenResourceError, anyio.EndOfStream):
                pass

    async with (
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(listener.serve, serve)
        url = f"{scheme}://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        try:
            return await OpenAIChat("m", base_url=url, max_retries=max_retries, **options).complete(HI)
        except ModelError as error:
            return error
        finally:
            tasks.cancel_scope.cancel()


async def test_keep_alive_comments_do_not_hide_a_stalled_stream():
    assert "nothing came" in str(await trickle(HALF, b": ping\n\n", timeout=0.2))


async def test_a_stream_that_is_done_but_never_closed_is_a_reply():
    assert (await trickle(HALF + b"data: [DONE]\n\n", b": ping\n\n")).content == "half"


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Fault(401), "OPENAI_API_KEY"),
        (Fault(400, [{"error": {"message": "API key not valid."}}]), "OPENAI_API_KEY"),
        (Fault(400, {"error": {"message": "Model Not Exist"}}), "name in OPENAI_MODEL"),
        (Fault(404, "404 page not found"), "ends in /v1"),
        (Fault(307, "", headers={"location": "/elsewhere"}), "redirected to /elsewhere"),
        (Fault(402), "Add credit"),
        (Fault(429, {"error": {"code": "insufficient_quota"}}), "Add credit"),
        (Fault(429, headers={"retry-after": "3600"}), "wait of 3600 s"),
        (Fault(200, {"choices": [{"message": {}, "finish_reason": "content_filter"}]}), "content filter"),
    ],
)
def test_what_waiting_cannot_cure_fails_at_once_and_says_what_to_change(fault, advice):
    with FakeServer([fault]) as server, pytest.raises(ModelError, match=advice):
        anyio.run(server.llm().complete, HI)
    assert len(server.requests) == 1


@pytest.mark.parametrize("reply", [ModelResponse(reasoning="hm"), ModelResponse(finish_reason="length")])
def test_a_reply_that_spent_its_tokens_is_not_retried(reply):
    with FakeServer([reply]) as server:
        got = anyio.run(server.llm().complete, HI)
    assert (got.reasoning, got.finish_reason) == (reply.reasoning, reply.finish_reason)


async def test_a_server_that_is_down_is_named():
    with FakeServer() as server:
        llm = server.llm(max_retries=1)
    with pytest.raises(ModelError, match=f"{server.url} failed 2 times: cannot connect"):
        await llm.complete(HI)


async def test_https_to_a_plain_server_is_not_retried():
    error = await trickle(b"", b" ", scheme="https", max_retries=3)
    assert "failed: TLS failed" in str(error)


async def test_waits_double_with_jitter_up_to_a_ceiling(waits):
    with FakeServer(lambda request: Fault(500)) as server, pytest.raises(ModelError, match="failed 8 times"):
        await server.llm(max_retries=7, backoff=1).complete(HI)
    shares = [wait / most for wait, most in zip(waits, [1, 2, 4, 8, 16, 30, 30], strict=True)]
    assert all(0.5 <= share <= 1 for share in shares)
    assert len(set(shares)) > 1


async def test_retry_after_is_obeyed_in_each_of_its_forms(waits):
    forms = [
        {"retry-after": "7"},
        {"retry-after-ms": "2000"},
        {"retry-after": formatdate(time.time() + 90, usegmt=True)},
        {"retry-after": "soon"},
    ]
    with FakeServer([*(Fault(429, headers=form) for form in forms), "ok"]) as server, anyio.fail_after(60):
        await server.llm().complete(HI)
    assert 7 <= waits[0] <= 7.7 and 2 <= waits[1] <= 2.2 and 60 < waits[2] < 100 and waits[3] < 0.1


async def test_fallbacks_are_asked_in_order_once_retries_are_spent():
    listener = Listener()
    with FakeServer([Fault(500), Fault("cut_off"), Fault(404)]) as server:
        llm = server.llm("big", max_retries=1, fallback=["small", ScriptedLLM(["spare"])])
        assert (await llm.complete(HI, listener)).content == listener.text == "spare"
    assert [request.body["model"] for request in server.requests] == ["big", "big", "small"]


async def test_when_every_model_fails_the_error_names_each():
    server = FakeServer([Fault(401), Fault(402)])
    with server, pytest.raises(ModelError, match=r"(?s)big at .*401.*small at .*402"):
        await server.llm("big", fallback="small").complete(HI)


async def test_an_overflow_goes_to_the_caller_and_not_to_the_fallback():
    with FakeServer([ContextOverflow("long"), "unasked"]) as server, pytest.raises(ContextOverflow):
        await server.llm(fallback="small").complete(HI)


async def test_a_listeners_own_error_is_not_retried():
    def listener(text):
        raise TimeoutError("mine")

    with FakeServer(["a b", "c"]) as server, pytest.raises(TimeoutError, match="mine"):
        await server.llm().complete(HI, listener)


async def test_no_error_or_log_holds_a_secret_that_the_server_repeats():
    key, token = "sk-" + "1234" * 5, "tok-" + "5678" * 5
    said = {"error": {"message": f"{'x' * 785} {key} {token} \x1b[2J"}}
    structlog.configure(processors=[logs := structlog.testing.LogCapture()])
    try:
        with FakeServer([Fault(500, said), Fault(401, said)]) as server, pytest.raises(ModelError) as caught:
            llm = server.llm(api_key=key, headers={"X-Token": token})
            await llm.complete(HI)
    finally:
        structlog.reset_defaults()
    assert [entry["event"] for entry in logs.entries] == ["model_retry"]
    shown = f"{caught.value} {logs.entries} {llm!r} {vars(llm)}".replace(server.url, "")
    assert "*** ***" in shown
    assert not any(secret in shown for secret in ("sk-1", "tok-5", "\x1b"))
    assert caught.value.__context__ is None
