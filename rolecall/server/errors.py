"""Every route's errors have OpenAI's shape, and tell a client nothing of the server's inside."""

from __future__ import annotations

import logging
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from rolecall import AnswerTaken, ConfigError, NoSuchRun, QueueFull, RolecallError, SessionPaused
from rolecall.utils import json_line

log = logging.getLogger("rolecall.server")
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(HTTPException):
    """`facts` go into the error's object. OpenAI's clients send a request again only if `may_retry`."""

    def __init__(
        self, status: int, code: str, message: str, *, may_retry: bool = False, **facts: Any
    ) -> None:
        headers = {"Retry-After": "1"} if may_retry else {"X-Should-Retry": "false"}
        super().__init__(status, message, headers | ({"WWW-Authenticate": "Bearer"} if status == 401 else {}))
        self.code, self.facts = code, facts

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(
            self.status_code, "server_error" if self.status_code >= 500 else "invalid_request_error"
        )
        return {
            "error": {"message": self.detail, "type": kind, "param": None, "code": self.code} | self.facts
        }

    def response(self) -> Response:
        return json_response(self.body(), self.status_code, dict(self.headers or {}))


def json_response(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json_line(body), status, headers, "application/json")


def as_api_error(error: Exception, *, is_open: bool = True) -> ApiError:
    """Logs what it does not pass on. `is_open` is false while the server starts or stops."""
    match error:
        case ApiError():
            return error
        case HTTPException():
            converted = ApiError(error.status_code, "http_error", str(error.detail))
            converted.headers = {**(converted.headers or {}), **(error.headers or {})}
            return converted
        case RequestValidationError():
            first = error.errors()[0]
            if first["type"] == "json_invalid":
                return ApiError(400, "invalid_json", f"The body is not JSON: {first['ctx']['error']}.")
            param = ".".join(map(str, first["loc"][1:])) or "the body"
            return ApiError(400, "invalid_request", f"{param}: {first['msg']}.", param=param)
        case RolecallError() if not is_open:
            return ApiError(
                503, "not_open", "The server is stopping or has not started. Stored runs will go on."
            )
        case QueueFull():
            return ApiError(429, "queue_full", str(error), may_retry=True)
        case SessionPaused():
            run_id = error.result.run_id
            text = f'The conversation is paused in run {run_id}. Answer that, or close it with "interrupt": true.'
            return ApiError(409, "conversation_paused", text, run_id=run_id)
        case NoSuchRun():
            return ApiError(404, "run_not_found", "The run has been deleted.")
        case AnswerTaken():
            return ApiError(409, "answered", str(error))
        case ConfigError():
            return ApiError(400, "invalid_request", str(error))
        case RolecallError():
            log.error("A request failed. %s", error)
            return ApiError(
                503, "unavailable", "The journal or the workers are out of reach. The log says more."
            )
    log.error("A request failed.", exc_info=error)
    return ApiError(500, "server_error", "The server failed. Its log says why.")
