"""What every route does before it reads a request's body, and what it does with an error."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi.routing import APIRoute
from starlette.requests import Request
from starlette.responses import Response

from rolecall import ConfigError
from rolecall.server.access import Access
from rolecall.server.errors import as_api_error
from rolecall.server.service import Served, Service

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class GuardedRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            access: Access = request.app.state.access
            served: Served = request.app.state.served
            try:
                access.check_source(request)
                caller = await access.caller_of(request)
                if not served.runs.is_open:
                    raise ConfigError("The runner is not open.")
                request.state.rolecall = Service(served, caller)
                return await handle(access.with_body_limit(request))
            except Exception as error:
                return as_api_error(error, is_open=served.runs.is_open).response()

        return guarded
