"""A scripted model behind a real HTTP server on loopback, which speaks each provider's API."""

from __future__ import annotations

import asyncio
import json
import math
import random
import re
import socket
import struct
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from rolecall.errors import ConfigError, ContextOverflow, ModelSlip, ToolsRejected, describe
from rolecall.llm.client.base import ROLE_HEADER, Client
from rolecall.llm.providers import model_named
from rolecall.model_types import ModelRequest, ModelResponse
from rolecall.settings import choose_provider
from rolecall.testing.apis import anthropic, chat, responses
from rolecall.testing.scripted import ScriptedLLM

_APIS = {"/chat/completions": chat, "/responses": responses, "/messages": anthropic}
_BREAKS = ("reset", "stall", "empty", "cut_off")
_KINDS: tuple[int | str, ...] = (429, 500, *_BREAKS)
_ERROR_CODES: dict[type, str] = {
    ContextOverflow: "context_length_exceeded",
    ToolsRejected: "tools are not supported",
    ModelSlip: "tool_use_failed",
}
_SCRIPT_FAILED = 410  # a status that clients neither retry nor read meaning into
_HALF_A_REPLY = ModelResponse("This scripted reply is cut off before its end.")
_DIMENSIONS = 64


class Fault(Exception):
    """A failure in a `FakeServer`'s script: an HTTP status, "reset", "stall", "empty" or "cut_off".

    With a status, `body` is sent as it is: JSON data, text, bytes, or a list of bytes to send one by one.
    """

    def __init__(
        self, kind: int | str, body: Any = None, *, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(kind)
        self.kind = int(kind) if isinstance(kind, str) and kind.isdecimal() else kind
        self.body = body
        self.headers = dict(headers or {})
        if self.kind not in _BREAKS and self.kind not in range(200, 600):
            raise ConfigError(f"A fault is an HTTP status or one of {', '.join(_BREAKS)}, not {kind!r}.")


@dataclass(frozen=True, slots=True)
class ServerRequest(ModelRequest):
    """A request as the server got it. The names in `headers` are in lower case.

    `messages` and `tools` are in the shape of chat completions, whichever API was used. `body` is as sent.
    """

    path: str = ""
    body: dict[str, Any] = field(default_factory=dict, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)


class FakeServer:
    """A local HTTP model server for tests, which replies from a script written as for `ScriptedLLM`.

    It serves inside a `with` or `async with` block.

    `latency` is the seconds before each reply. `faults` is the share of requests that fail, drawn
    from `seed`, or a dict of shares by kind of `Fault`. A fault uses up no reply. The server has a
    thread of its own, and functions in the script run there. `embeddings` gives the raw reply to a
    request for vectors, which are otherwise hashed counts of words.
    """

    def __init__(
        self,
        replies: Any = (),
        *,
        latency: float = 0,
        faults: float | Mapping[int | str, float] = 0,
        seed: int = 0,
        embeddings: Callable[[ServerRequest], Fault] | None = None,
    ) -> None:
        shares = faults if isinstance(faults, Mapping) else dict.fromkeys(_KINDS, faults / len(_KINDS))
        if min(shares.values(), default=0) < 0 or not sum(shares.values()) <= 1 + 1e-9:
            raise ConfigError(f"faults= takes a share of requests from 0 to 1, and got {faults!r}.")
        self.requests: list[ServerRequest] = []
        self.faults_served: Counter[int | str] = Counter()
        self.connections_made = 0
        self.latency = latency
        self._shares = [(Fault(kind), share) for kind, share in shares.items()]
        self._random = random.Random(seed)
        self._script = ScriptedLLM(replies)
        self._embeddings = embeddings or _embeddings
        self._open: dict[asyncio.Task[Any], asyncio.StreamWriter] = {}
        self._thread: threading.Thread | None = None
        self._url = ""

    def script(self, replies: Any) -> Self:
        """Add replies after those that are still unused."""
        self._script.script(replies)
        return self

    @property
    def unused(self) -> dict[str, list[Any]]:
        """The replies that nobody has asked for, by role."""
        return self._script.unused

    @property
    def connections_open(self) -> int:
        return len(self._open)

    @property
    def url(self) -> str:
        """The base URL, which ends in /v1."""
        if not self._url:
            raise ConfigError("The FakeServer is not started. Use it as `with FakeServer(...) as server:`.")
        return self._url

    base_url = url

    def llm(self, model: str = "scripted", **options: Any) -> Client:
        """A client for this server, with no real key and a backoff of a millisecond.

        It is an `OpenAIChat`, unless the name starts with "openai-responses:" or "anthropic:".
        """
        if not choose_provider(model)[0]:
            model = f"openai-chat:{model}"
        return model_named(model, **{"base_url": self.url, "api_key": "no-key", "backoff": 0.001, **options})

    def __enter__(self) -> Self:
        if self._thread:
            raise ConfigError("This FakeServer is running already.")
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="FakeServer", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        thread, self._thread = self._thread, None
        if thread:
            self._loop.call_soon_threadsafe(self._stop.set)
            thread.join(10)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen(listener))

    async def _listen(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._accept, sock=listener, backlog=4096)
        await self._stop.wait()
        server.close()
        # A connection may still be on its way in, as a task that ends by itself.
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in list(self._open):
                task.cancel()
            await asyncio.wait(tasks, timeout=0.05)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(self._converse(reader, writer))
        self.connections_made += 1
        self._open[task] = writer
        task.add_done_callback(lambda task: self._open.pop(task).close())

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError):
            while True:
                path, headers, data = await _read_request(reader)
                reply = await self._answer(path, headers, data)
                if not await _send(reply, reader, writer) or headers.get("connection") == "close":
                    return

    async def _answer(self, path: str, headers: dict[str, str], data: bytes) -> Fault:
        """What goes on the wire. A good reply is given as a `Fault` too, with status 200."""
        route = _route(path)
        if route == "/models":
            return Fault(200, {"object": "list", "data": [{"id": "scripted", "object": "model"}]})
        if route not in (*_APIS, "/embeddings"):
            return _error(404, f"There is nothing at {route}.")
        try:
            request = _request(path, headers, json.loads(data))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            return _error(400, f"The request is malformed: {describe(error)}")
        self.requests.append(request)
        fault = self._draw()
        if self.latency:
            await asyncio.sleep(self.latency)
        if fault is None:
            try:
                if route == "/embeddings":
                    return self._embeddings(request)
                return _completion(await self._script.complete(request), request)
            except Fault as scripted:
                fault = scripted.with_traceback(None)
            except BaseException as error:  # pytest.fail in a scripted function is no Exception
                if isinstance(error, asyncio.CancelledError):
                    raise
                code = _ERROR_CODES.get(type(error))
                return _error(400 if code else _SCRIPT_FAILED, describe(error), code)
        self.faults_served[fault.kind] += 1
        if fault.kind == "empty":
            return _completion(ModelResponse(), request)
        if fault.kind == "cut_off":
            return Fault("cut_off", _completion(_HALF_A_REPLY, request).body)
        if isinstance(fault.kind, int) and fault.body is None:
            return Fault(fault.kind, _error(fault.kind, "A scripted fault.").body, headers=fault.headers)
        return fault

    def _draw(self) -> Fault | None:
        drawn = self._random.random()
        for fault, share in self._shares:
            drawn -= share
            if drawn < 0:
                return fault
        return None


async def _read_request(reader: asyncio.StreamReader) -> tuple[str, dict[str, str], bytes]:
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    _, path, _ = first.split(" ")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    data = await reader.readexactly(int(headers.get("content-length", 0)))
    if headers.get("transfer-encoding") == "chunked":
        while piece := (await reader.readexactly(int(await reader.readline(), 16) + 2))[:-2]:
            data += piece
    return path, headers, data


async def _send(reply: Fault, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    """Whether the connection can be used again."""
    if reply.kind == "stall":
        await reader.read()
    if reply.kind == "reset":
        writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
        )
    if reply.kind in ("stall", "reset"):
        return False
    body, cut = reply.body, reply.kind == "cut_off"
    if isinstance(body, list) and body and isinstance(body[0], bytes):
        headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        pieces = [b"%x\r\n%s\r\n" % (len(piece), piece) for piece in body if piece] + [b"0\r\n\r\n"]
    else:
        data = (
            body
            if isinstance(body, bytes)
            else (body if isinstance(body, str) else json.dumps(body)).encode()
        )
        headers = {"content-type": "application/json", "content-length": str(len(data))}
        pieces = [data[: len(data) // 2], data[len(data) // 2 :]] if cut else [data]
    headers |= {name.lower(): value for name, value in reply.headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    pieces[0] = f"HTTP/1.1 {200 if cut else reply.kind} Scripted\r\n{head}\r\n".encode() + pieces[0]
    for piece in pieces[: len(pieces) // 2] if cut else pieces:
        writer.write(piece)
        await writer.drain()
    return not cut


def _route(path: str) -> str:
    return urlsplit(path).path.removeprefix("/v1")


def _request(path: str, headers: dict[str, str], body: dict[str, Any]) -> ServerRequest:
    api = _APIS.get(_route(path))
    fields = api.request(body) if api else {"messages": []}
    role = unquote(headers.get(ROLE_HEADER.lower(), ""))
    return ServerRequest(**fields, role=role, path=path, body=dict(body), headers=headers)


def _error(status: int, message: str, code: str | None = None) -> Fault:
    return Fault(status, {"error": {"message": message, "type": "scripted", "code": code}})


def _completion(reply: ModelResponse, request: ServerRequest) -> Fault:
    api = _APIS.get(_route(request.path), chat)
    written = reply.content + reply.reasoning + str(chat.calls_of(reply))
    counted = replace(
        reply,
        input_tokens=reply.input_tokens or int(request.headers.get("content-length", 0)) // 4 + 1,
        output_tokens=reply.output_tokens or len(written) // 4 + 1,
    )
    return Fault(200, (api.events if request.body.get("stream") else api.reply)(counted, request.body))


def _embeddings(request: ServerRequest) -> Fault:
    body = request.body
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    rows = []
    for index, text in enumerate(texts):
        words = re.findall(r"[a-z0-9]+|\w", text.lower()) or [""]
        counts = Counter(zlib.crc32(word.encode()) % _DIMENSIONS for word in words)
        length = math.hypot(*counts.values())
        vector = [counts[at] / length for at in range(_DIMENSIONS)]
        rows.append({"object": "embedding", "index": index, "embedding": vector})
    return Fault(200, {"object": "list", "model": body.get("model"), "data": rows})
