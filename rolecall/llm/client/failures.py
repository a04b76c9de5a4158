"""What went wrong with one request."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rolecall.llm.client.values import as_dicts

# Fields in which an error quotes our request. Their text is not searched for the cause.
_QUOTED_BACK = {"input", "failed_generation", "body", "request", "url"}
_CODE_FIELDS = ("code", "type", "status")


class Failure(Exception):
    """One request that gave no usable reply. `status` is the HTTP error status, or 0 without one.

    `message` is for people. `said` is all the text of the server's error, for matching. In `advice`,
    `{env}` stands for the start of the provider's variables, such as OPENAI.
    """

    def __init__(self, message: str, status: int = 0, *, advice: str = "", retry: bool = True) -> None:
        super().__init__()
        self.message = self.said = message
        self.status = status
        self.advice = advice
        self.retry = retry
        self.codes: set[str] = set()
        self.retry_after: float | None = None

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.said, re.IGNORECASE | re.DOTALL) is not None


class BrokenConnection(Failure):
    """The connection failed, and the server gave no HTTP error."""


class Unreachable(BrokenConnection):
    """No connection could be made."""


class EmptyReply(Failure):
    def __init__(self) -> None:
        super().__init__("the reply was empty")


class PromptCut(Failure):
    """The server answered, but from only a part of the prompt."""


def from_response(status: int, text: str, headers: Mapping[str, str]) -> Failure:
    try:
        failure = from_body(json.loads(text), status)
    except (ValueError, RecursionError):
        failure = Failure(re.sub(r"<[^<>]*>", " ", text[:20_000]), status)
    if status < 400 and "location" in headers:
        failure.message = f"redirected to {headers['location'].partition('?')[0]}"
    if (wait := _retry_after(headers)) is not None:
        failure.retry_after = wait
    failure.retry = headers.get("x-should-retry") != "false"
    return failure


def from_body(body: Any, status: int = 0) -> Failure:
    """Read an error in JSON. One that came in a 200 reply has no `status`, so its own code stands in."""
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": error}
    codes = {str(error[name]).lower() for name in (*_CODE_FIELDS, "status_code") if error.get(name)}
    if not status:
        stated = [int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)]
        is_refusal = any("invalid" in code or "policy" in code for code in codes)
        status = max(stated, default=400 if is_refusal else 500)
    told = [error.get(name) for name in ("message", "detail", "msg", "metadata")]
    failure = Failure(" ".join(_texts(told)) or " ".join(_texts(body)), status)
    failure.said = " ".join(_texts(body))[:20_000]
    failure.codes = codes
    failure.retry_after = _retry_delay(error)
    return failure


def _texts(value: Any, key: str = "", depth: int = 0) -> Iterator[str]:
    if depth > 10:
        return
    if isinstance(value, str):
        yield f"'{value}'" if key in ("param", "loc") else value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key, depth + 1)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in _QUOTED_BACK:
                yield from _texts(item, name, depth + 1)


def _retry_delay(error: dict[str, Any]) -> float | None:
    """Google sends no Retry-After. The wait is in a `RetryInfo` among the error's details."""
    delays = (str(detail.get("retryDelay")) for detail in as_dicts(error.get("details")))
    return next((float(delay[:-1]) for delay in delays if re.fullmatch(r"\d{1,9}(\.\d+)?s", delay)), None)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    readers: tuple[tuple[str, Callable[[str], float]], ...] = (
        ("retry-after-ms", lambda text: float(text) / 1000),
        ("retry-after", float),
        ("retry-after", lambda text: parsedate_to_datetime(text).timestamp() - time.time()),
    )
    for name, read in readers:
        try:
            seconds = read(headers[name])
        except (KeyError, ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None
