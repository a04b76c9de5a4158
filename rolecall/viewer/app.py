"""The viewer as an ASGI application, which `rolecall view` serves and `rolecall serve` mounts."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.to_thread import run_sync

from rolecall.errors import ConfigError, MissingExtra, RolecallError
from rolecall.journal.store import Store
from rolecall.questions import answer_to_json
from rolecall.viewer.access import Access, response_headers
from rolecall.viewer.api_data import answer_json, insight, listing, run_data
from rolecall.viewer.carriers import Launcher, Runs, Wake
from rolecall.viewer.chat import Chats
from rolecall.viewer.controls import Controls
from rolecall.viewer.drafts import Drafts
from rolecall.viewer.inputs import filters_in, fork_in, json_object, limits_in, whole_number
from rolecall.viewer.page import build_page
from rolecall.viewer.search import Search
from rolecall.viewer.sent_body import sent_body

try:
    from starlette.requests import Request
    from starlette.responses import HTMLResponse, PlainTextResponse, Response
    from starlette.routing import Route, Router
    from starlette.types import Receive, Scope, Send
except ImportError:
    raise MissingExtra("The viewer", "viewer") from None

_Handler = Callable[[Request], Awaitable[Response]]


class ViewerApp(anyio.AsyncContextManagerMixin):
    """The page and its API, under any prefix that ends in "/". The page's address is `PREFIX/?token=TOKEN`.

    It answers only inside `async with`, which owns its background work. It uses no ASGI lifespan,
    since a mounted application gets none.

    `runs` is a `Runner` or the workers' `Client`. Answers and resumes of submitted runs go through it,
    and the page has a chat with each target in `names`. Other runs are given to `wake` when they have
    an answer, and to `launcher` to be resumed or forked. `any_host` lets it answer under any host name.
    """

    def __init__(
        self,
        store: Store,
        *,
        wake: Wake | None = None,
        runs: Runs | None = None,
        names: Iterable[str] = (),
        any_host: bool = False,
        launcher: Launcher | None = None,
    ) -> None:
        self._store, self._wake, self._runs, self._launcher = store, wake, runs, launcher
        self._chats, self._search = Chats(store, runs, list(names)), Search(store)
        if self._chats.names and runs is None:
            raise ConfigError("A chat with the targets in names= needs runs=, a Runner or a workers' Client.")
        self._access, self._page = Access(any_host=any_host), build_page(chats=self._chats.names)
        self._is_open = False
        self.token = self._access.token
        reads = {
            "/": self._home,
            "/api/runs": self._all_runs,
            "/api/run": self._run,
            "/api/insight": self._insight,
            "/api/search": self._find,
            "/api/sent": self._sent,
            "/api/chats": self._recent_chats,
            "/api/turns": self._turns,
            "/api/drafts": self._next_drafts,
        }
        writes = {
            "/api/answer": self._answer,
            "/api/resume": self._resume,
            "/api/fork": self._fork,
            "/api/say": self._say,
            "/api/cancel": self._cancel,
        }
        routes = [Route(path, self._guarded(handler)) for path, handler in reads.items()]
        routes += [Route(path, self._guarded(handler), methods=["POST"]) for path, handler in writes.items()]
        self._router = Router(routes, redirect_slashes=False)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[ViewerApp]:
        async with anyio.create_task_group() as tasks:
            self._drafts = Drafts(self._runs, tasks)
            self._controls = Controls(self._store, tasks, self._wake, self._runs, self._launcher)
            self._is_open = True
            try:
                yield self
            finally:
                self._is_open = False
                tasks.cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._router(scope, receive, send)

    def _guarded(self, handler: _Handler) -> _Handler:
        async def respond(request: Request) -> Response:
            response = await self._response(handler, request)
            response.headers.update(response_headers(self._page.policy))
            return response

        return respond

    async def _response(self, handler: _Handler, request: Request) -> Response:
        if refusal := self._access.refusal(request.headers, request.query_params):
            return PlainTextResponse(refusal, 403)
        if not self._is_open:
            return PlainTextResponse("The viewer is not open. Serve it inside `async with viewer_app:`.", 503)
        try:
            return await handler(request)
        except RolecallError as error:
            status = 400 if isinstance(error, ConfigError) else 409
            return PlainTextResponse(str(error).encode(errors="replace"), status)

    async def _home(self, request: Request) -> Response:
        return HTMLResponse(self._page.html)

    async def _all_runs(self, request: Request) -> Response:
        return await _json(lambda: [listing(info) for info in self._store.runs()])

    async def _run(self, request: Request) -> Response:
        run_id, start = _run_id(request), whole_number(request.query_params, "start", 0)
        return await _json(lambda: run_data(self._store, run_id, start) | self._controls.state(run_id))

    async def _insight(self, request: Request) -> Response:
        return await _json(lambda: insight(self._store, _run_id(request)))

    async def _find(self, request: Request) -> Response:
        query = request.query_params
        filters, limit = filters_in(query), whole_number(query, "limit", 100)
        return await _json(lambda: self._search.find(query.get("find", ""), filters, limit))

    async def _sent(self, request: Request) -> Response:
        seq = whole_number(request.query_params, "seq", 0)
        return await _json(lambda: sent_body(self._store, _run_id(request), seq))

    async def _answer(self, request: Request) -> Response:
        question, sent = request.query_params.get("question", ""), json_object(await request.body())
        answer = await self._controls.answer(_run_id(request), question, sent)
        return await _json(lambda: answer_json(answer_to_json(answer)))

    async def _resume(self, request: Request) -> Response:
        await self._controls.resume(_run_id(request), limits_in(json_object(await request.body())))
        return await _json(dict)

    async def _fork(self, request: Request) -> Response:
        new_id = await self._controls.fork(_run_id(request), fork_in(json_object(await request.body())))
        return await _json(lambda: {"id": new_id})

    async def _cancel(self, request: Request) -> Response:
        was_under_way = await self._controls.cancel(_run_id(request))
        return await _json(lambda: {"cancelled": was_under_way})

    async def _recent_chats(self, request: Request) -> Response:
        name, _ = _chat(request)
        return await _json(lambda: self._chats.recent(name))

    async def _turns(self, request: Request) -> Response:
        limit = whole_number(request.query_params, "limit", 20)
        return await _json(lambda: self._chats.turns(*_chat(request), limit))

    async def _say(self, request: Request) -> Response:
        turn = await self._chats.send(*_chat(request), json_object(await request.body()))
        return await _json(lambda: turn)

    async def _next_drafts(self, request: Request) -> Response:
        version = whole_number(request.query_params, "version", 0)
        drafts = await self._drafts.after(_run_id(request), version)
        return await _json(lambda: drafts)


def _chat(request: Request) -> tuple[str, str]:
    """A target's name, and a session with it."""
    return request.query_params.get("name", ""), request.query_params.get("session", "")


def _run_id(request: Request) -> str:
    return request.query_params.get("id", "")


async def _json(read: Callable[[], Any]) -> Response:
    """`read` may block, so it is called in a thread."""
    body = await run_sync(lambda: json.dumps(read(), separators=(",", ":")))
    return Response(body, media_type="application/json")
