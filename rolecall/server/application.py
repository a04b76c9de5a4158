"""The ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, cast, get_args

from fastapi import APIRouter, FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response

from rolecall import ConfigError, Runner, __version__
from rolecall.server import agui_routes, chat_routes, run_routes
from rolecall.server.access import Access, Auth
from rolecall.server.errors import as_api_error, json_response
from rolecall.server.guard import GuardedRoute
from rolecall.server.service import Served
from rolecall.server.updates import Show
from rolecall.workers import Runs

MAX_BODY = 20_000_000  # bytes


def app(
    runs: Runs,
    *,
    key: str | None = None,
    auth: Auth | None = None,
    show: Collection[Show] = (),
    names: Sequence[str] | None = None,
    hosts: Sequence[str] | None = None,
    origins: Sequence[str] = (),
    max_body: int = MAX_BODY,
    max_queue: int = 1000,
) -> FastAPI:
    """Make an ASGI application that serves the runs of a `Runner` or of the workers' `Client`.

    It opens `runs` at start-up, unless that is open already. It answers only on loopback, unless it has a
    `key`, or an `auth` function that gives each request's `Caller`. `hosts` are further host names that it
    answers under, and `origins` are the sites whose pages may call it.

    `names` are the targets to offer. Clients get answers and public messages, and with `show` also "tools",
    "errors" or "everything". `max_body` is the largest request, in bytes. `max_queue` bounds the runs that wait
    for workers. A Runner has its own such bound.
    """
    if not isinstance(runs, Runs):
        raise ConfigError(f"app() takes a Runner or the workers' Client, not {type(runs).__name__}.")
    access = Access(key, auth, hosts, origins, max_body)

    @asynccontextmanager
    async def lifespan(_: Any) -> AsyncIterator[None]:
        async with nullcontext() if runs.is_open else cast(AbstractAsyncContextManager[Any], runs):
            yield

    api = FastAPI(
        title="rolecall", version=__version__, lifespan=lifespan, openapi_url=None, redirect_slashes=False
    )
    api.state.access, api.state.served = access, Served(runs, _names(runs, names), _shown(show), max_queue)
    for router in (run_routes.router, chat_routes.router, agui_routes.router, _document):
        api.include_router(router)
    api.add_api_route("/health", health, tags=["Server"])
    api.add_exception_handler(HTTPException, _no_such_route)
    if access.origins:
        api.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_credentials=True,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["X-Run-Id"],
        )
    return api


def _names(runs: Runs, names: Sequence[str] | None) -> Sequence[str] | None:
    if isinstance(names, str):
        raise ConfigError(f'names= takes a list, such as ["{names}"].')
    if not isinstance(runs, Runner):
        return names
    if unknown := set(names or ()) - set(runs.names):
        raise ConfigError(f'The Runner has no target "{min(unknown)}". It has: {", ".join(runs.names)}.')
    return runs.names if names is None else names


def _shown(show: Collection[Show]) -> frozenset[Show]:
    if isinstance(show, str) or not set(show) <= set(get_args(Show)):
        raise ConfigError(f'show= takes a list of "tools", "errors" and "everything", not {show!r}.')
    return frozenset(get_args(Show) if "everything" in show else show)


_document = APIRouter(route_class=GuardedRoute, include_in_schema=False)


@_document.get("/openapi.json")
async def openapi(request: Request) -> Response:
    return json_response(
        request.app.openapi() | {"servers": [{"url": request.scope.get("root_path") or "/"}]}
    )


async def health(request: Request) -> Response:
    """It needs no key. It gives 503 while the server starts or stops, or the journal does not answer."""
    is_healthy = await request.app.state.served.runs.is_healthy()
    return json_response({"status": "ok" if is_healthy else "unavailable"}, 200 if is_healthy else 503)


async def _no_such_route(request: Request, error: Exception) -> Response:
    return as_api_error(error).response()
