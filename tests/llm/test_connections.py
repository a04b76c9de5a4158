"""The client against a server that is given its replies byte for byte."""

import gzip
import re
import socket
import ssl
import subprocess
import threading
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

from rolecall import ModelError, ModelRequest, OpenAIChat

pytestmark = pytest.mark.anyio

BODY = b'{"choices": [{"message": {"content": "hi"}}]}'
REQUEST = ModelRequest([{"role": "user", "content": "你好"}], role="A")


def reply(*headers, body=BODY, status="200 OK"):
    head = [f"HTTP/1.1 {status}", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(head).encode() + body


@asynccontextmanager
async def serving(*connections, tls=None):
    """Each connection is a list of replies, after which the server closes it."""
    heads, closed = [], threading.Semaphore(0)

    def serve():
        for replies in connections:
            with suppress(OSError):
                plain = listener.accept()[0]
                with (
                    tls.wrap_socket(plain, server_side=True) if tls else plain as peer,
                    peer.makefile("rb") as file,
                ):
                    for data in replies:
                        heads.append(
                            b"".join(iter(lambda: file.readline().strip(b"\r\n"), b"")).decode().lower()
                        )
                        file.read(int(re.search(r"content-length: (\d+)", heads[-1])[1]))
                        peer.sendall(data)
            closed.release()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}/v1"
        llm = OpenAIChat("m", base_url=url, api_key="k", headers={"X-Own": "1"}, max_retries=0, timeout=10)
        await llm.attach()
        try:
            yield llm, heads, closed
        finally:
            await llm.detach()


@pytest.mark.parametrize(
    "first",
    [
        reply(),
        reply("Connection: close"),
        reply("Content-Encoding: gzip", body=gzip.compress(BODY)),
        reply() + b"stray bytes",
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + reply(),
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
    ],
    ids=["kept", "close", "gzip", "stray", "hints", "no-length"],
)
async def test_a_connection_that_the_server_closed_is_replaced_without_a_retry(first):
    async with serving([first], [reply()]) as (llm, _, closed):
        assert (await llm.complete(REQUEST)).content == "hi"
        await anyio.to_thread.run_sync(closed.acquire)
        assert (await llm.complete(REQUEST)).content == "hi"


@pytest.mark.parametrize("data", [b"", b"SSH-2.0\r\n\r\n", reply()[:-5]], ids=["nothing", "not-http", "cut"])
async def test_a_broken_reply_is_a_model_error(data):
    async with serving([data]) as (llm, _, _):
        with pytest.raises(ModelError, match="the connection broke"):
            await llm.complete(REQUEST)


async def test_a_later_request_has_the_key_its_own_role_and_the_servers_cookie():
    async with serving([reply("Set-Cookie: node=7"), reply()]) as (llm, heads, _):
        await llm.complete(REQUEST)
        await llm.complete(ModelRequest([{"role": "user", "content": "A longer one"}], role="B"))
    for part in ("post /v1/chat/completions", "bearer k", "x-own: 1", "x-rolecall-role: b", "cookie: node=7"):
        assert heads[1].count(part) == 1
    assert "x-rolecall-role: a" not in heads[1]


@pytest.mark.parametrize(
    ("name", "trusted", "works"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:other.test", True, False)],
)
@pytest.mark.slow  # needs openssl
async def test_https_needs_a_trusted_certificate_for_that_host(name, trusted, works, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1"
    subprocess.run(
        [*make.split(), "-addext", f"subjectAltName={name}", "-keyout", "key.pem", "-out", "cert.pem"],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    async with serving([reply(), reply()], tls=tls) as (llm, _, _):
        if works:
            assert [(await llm.complete(REQUEST)).content for _ in range(2)] == ["hi", "hi"]
        else:
            with pytest.raises(ModelError, match="TLS failed"):
                await llm.complete(REQUEST)
