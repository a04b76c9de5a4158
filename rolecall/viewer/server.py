"""The local server behind `rolecall view`."""

from __future__ import annotations

import json
import secrets
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.to_thread import run_sync

from rolecall.errors import ConfigError, JournalError, MissingExtra, describe
from rolecall.journal.events import in_force
from rolecall.journal.store import RunInfo, Store
from rolecall.questions import Answer, Approve, Refuse, Reply, answer_to_json
from rolecall.viewer.api_data import insight, listing, run_data
from rolecall.viewer.page import build_page

try:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import HTMLResponse, PlainTextResponse, Response
    from starlette.routing import Route
except ImportError:
    raise MissingExtra("The viewer", "viewer") from None

Wake = Callable[[RunInfo], Awaitable[bool]]
"""Gets a run going again now that it has an answer, or returns False if only its own program can."""

_Handler = Callable[[Request], Awaitable[Response]]
_LOOPBACK = "127.0.0.1"
_POLL = 0.2  # seconds
_RESUME_BY_HAND = (
    "The answer is stored. To go on, call resume(target, {!r}, journal=...) "
    "in the program that started this run."
)
_RESUME_FAILED = "The answer is stored, but the run did not go on.\n{}\nTo try again: rolecall resume {}"


class Viewer:
    """Listens on a loopback port from the moment that it is made. Port 0 is any free one."""

    def __init__(self, store: Store, port: int = 0, wake: Wake | None = None) -> None:
        try:
            self._socket = socket.create_server((_LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise ConfigError(f"Cannot listen on port {port} ({error}). Choose another --port.") from None
        port = self._socket.getsockname()[1]
        self._store, self._wake, self._page = store, wake, build_page()
        self._token = secrets.token_urlsafe(24)
        self._notices: dict[str, str] = {}
        self._waking: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self.url = f"http://{_LOOPBACK}:{port}/?token={self._token}"
        pages = {
            "/": self._home,
            "/api/runs": self._runs,
            "/api/run": self._run,
            "/api/insight": self._insight,
        }
        routes = [Route(path, self._guarded(handler)) for path, handler in pages.items()]
        routes.append(Route("/api/answer", self._guarded(self._answer), methods=["POST"]))
        app = Starlette(routes=routes, lifespan=self._lifespan)
        app.router.redirect_slashes = False
        # No access log: it would hold the token.
        config = uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, ws="none")
        self._server = uvicorn.Server(config)

    def serve(self) -> None:
        """Block until `stop` or Ctrl-C."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async with anyio.create_task_group() as self._tasks:
            yield
            self._tasks.cancel_scope.cancel()

    def _refusal(self, request: Request) -> str | None:
        host = request.headers.get("host", "")
        # Any port will do, so that a tunnel works. Checking the name is what stops DNS rebinding.
        name, _, port = host.partition(":")
        if name not in (_LOOPBACK, "localhost") or not (port or "0").isdigit():
            return "The viewer answers only as 127.0.0.1 or localhost."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The viewer answers only its own page."
        # Not a cookie, which browsers would send to every other port on this machine.
        token = request.headers.get("x-token") or request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(errors="replace"), self._token.encode()):
            return "The token is missing or out of date. Open the address that `rolecall view` printed."
        return None

    def _guarded(self, handler: _Handler) -> _Handler:
        headers = {
            "Content-Security-Policy": f"{self._page.policy}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

        async def respond(request: Request) -> Response:
            try:
                refusal = self._refusal(request)
                response = PlainTextResponse(refusal, 403) if refusal else await handler(request)
            except (ConfigError, JournalError) as error:
                status = 400 if isinstance(error, ConfigError) else 409
                response = PlainTextResponse(str(error).encode(errors="replace"), status)
            response.headers.update(headers)
            return response

        return respond

    async def _home(self, request: Request) -> Response:
        return HTMLResponse(self._page.html)

    async def _runs(self, request: Request) -> Response:
        return await _json(lambda: [listing(info) for info in self._store.runs()])

    async def _run(self, request: Request) -> Response:
        run_id, start = request.query_params.get("id", ""), request.query_params.get("start", "0")
        if not (start.isdecimal() and len(start) < 10):
            raise ConfigError("start is the number of an event.")
        notice = {"notice": self._notices.get(run_id)}
        return await _json(lambda: run_data(self._store, run_id, int(start)) | notice)

    async def _insight(self, request: Request) -> Response:
        return await _json(lambda: insight(self._store, request.query_params.get("id", "")))

    async def _answer(self, request: Request) -> Response:
        run_id, question = request.query_params.get("id", ""), request.query_params.get("question", "")
        answer = answer_to_json(_parse_answer(await request.body()))
        if not await run_sync(self._is_open, run_id, question):
            raise JournalError("The run is not waiting for an answer to that question.")
        await run_sync(self._store.put_answer, run_id, question, answer)
        self._notices.pop(run_id, None)
        self._tasks.start_soon(self._resume_when_idle, run_id, question)
        return await _json(lambda: answer)

    def _is_open(self, run_id: str, question: str) -> bool:
        for event in reversed(in_force(self._store.read(run_id))):
            if event.kind == "run_finished":
                return any(pending["id"] == question for pending in event.pending)
            if event.kind == "answer" and event.data.get("id") == question:
                return False
            if event.kind == "question" and event.question["id"] == question:
                return True
        return False

    async def _resume_when_idle(self, run_id: str, question: str) -> None:
        """An owner reads the stored answers only when it starts, so wait for the present one to stop."""
        try:
            async with self._waking[run_id]:
                while (info := await run_sync(self._store.info, run_id)) and info.status == "running":
                    await anyio.sleep(_POLL)
                if info is None or not await run_sync(self._is_open, run_id, question):
                    return
                if not (self._wake and await self._wake(info)):
                    self._notices[run_id] = _RESUME_BY_HAND.format(run_id)
        except Exception as error:
            self._notices[run_id] = _RESUME_FAILED.format(describe(error), run_id)


async def _json(read: Callable[[], Any]) -> Response:
    body = await run_sync(lambda: json.dumps(read(), separators=(",", ":")))
    return Response(body, media_type="application/json")


def _parse_answer(body: bytes) -> Answer:
    try:
        sent = json.loads(body)
    except (ValueError, RecursionError):
        sent = None
    match sent:
        case {"answer": "approve"} if isinstance(sent.get("args"), dict | None):
            return Approve(sent.get("args"))
        case {"answer": "refuse", "text": str(text)}:
            return Refuse(text)
        case {"answer": "reply", "text": str(text)}:
            return Reply(text)
    raise ConfigError(
        'An answer is "approve", with an object as "args" or none, or "refuse" or "reply" with a "text".'
    )
