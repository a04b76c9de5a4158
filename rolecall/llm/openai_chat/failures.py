"""What went wrong with one request, and what that means."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rolecall.errors import ContextOverflow, ModelError, ModelSlip, ToolsRejected

# Fields in which an error quotes our request. Their text is not searched for the cause.
_QUOTED_BACK = {"input", "failed_generation", "body", "request", "url"}
_CODE_FIELDS = ("code", "type", "status")


class Failure(Exception):
    """One request that gave no usable reply. `status` is the HTTP error status, or 0 without one.

    `message` is for people. `said` is all the text of the server's error, for matching.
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


def from_response(status: int, text: str, headers: Mapping[str, str]) -> Failure:
    try:
        failure = from_body(json.loads(text), status)
    except (ValueError, RecursionError):
        failure = Failure(re.sub(r"<[^<>]*>", " ", text[:20_000]), status)
    if status < 400 and "location" in headers:
        failure.message = f"redirected to {headers['location'].partition('?')[0]}"
    failure.retry_after = _retry_after(headers)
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
        status = max(stated, default=400 if any("invalid" in code for code in codes) else 500)
    told = [error.get(name) for name in ("message", "detail", "msg", "metadata")]
    failure = Failure(" ".join(_texts(told)) or " ".join(_texts(body)), status)
    failure.said = " ".join(_texts(body))[:20_000]
    failure.codes = codes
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


@dataclass(frozen=True)
class Verdict:
    """What to do about a failure: `error` and `advice` are for when the call gives up.

    A `retryable` failure may be cured by waiting, and an `adaptable` one by a change to the request.
    `by_setup` means that the key, credit, model name or address is at fault.
    """

    error: type[ModelError] = ModelError
    advice: str = ""
    retryable: bool = False
    adaptable: bool = False
    by_setup: bool = False


_QUOTA_CODES = {
    "insufficient_quota",
    "billing_hard_limit_reached",
    "billing_not_active",
    "exceeded_current_quota_error",
    "insufficient_user_quota",
    "arrearage",
    "1113",
}
_THROTTLED = r"rate.?limit|throttl|too many requests|tokens per min"
_BAD_KEY = r"(invalid|incorrect).api.?key|api.key.(not valid|invalid)"
_MODERATED = r"moderat|flagged|content.(polic|filter)"
_NO_MODEL = (
    r"model.not.(found|exist)|(invalid|unknown|no such) model|not a valid model|模型不存在"
    r"|model\b.{0,100}(does not exist|not found)"
)
_SLIP = r"tool_use_failed|(failed to parse|error parsing) (tool call|input at pos)"
_OVERFLOW = (
    r"context.length.exceeded|exceed_context_size|maximum context length|maximum prompt length"
    r"|input token count.{0,80}exceeds the maximum|reduce the length of the messages|range of input length"
    r"|exceed\w* .{0,30}context (size|window|length|limit)|(prompt|input) (is )?too long"
    r"|(longer|greater) than the .{0,20}(context|model) length|exceeded model token limit"
    r"|context (size|window) .{0,12}exceed|prompt exceeds max length|超长|超过.{0,8}(长度|上下文)"
)
_UNSUPPORTED = r"not (currently )?(support|allow|enabled|available|permitted)|n't support|unsupported"
_TOOLS = r"\b(tools|tool[ _](use|call\w*)|function[ _]call\w*)\b"
_NO_TOOLS = (
    rf"({_UNSUPPORTED}|unrecognized|unknown (field|param)|no endpoints found that support)"
    rf"[\w\s:'\"`]{{0,36}}{_TOOLS}(?![.\[]\w)|{_TOOLS}['\"`]?( \w+){{0,3}} ({_UNSUPPORTED})"
    r"|--jinja|enable-auto-tool-choice|'tools' extra inputs|不支持.{0,6}(工具|函数|tool|function)"
)
_NO_IMAGES = r"image|\bvision|multi-?modal|mmproj|content.{0,30}must be a string|图片"
_KEY_ADVICE = "Check OPENAI_API_KEY or api_key=, and that the key is for this server and model."
_URL_ADVICE = "Check OPENAI_BASE_URL or base_url= (it usually ends in /v1), and the model's name."


def judge(failure: Failure, *, tools: bool = False, images: bool = False) -> Verdict:
    """Classify a failure by the first rule that fits. `tools` and `images` say what the request held."""
    status = failure.status
    if not status:
        return Verdict(
            advice=failure.advice, retryable=failure.retry, by_setup=isinstance(failure, Unreachable)
        )

    def says(pattern: str) -> bool:
        return (status in (400, 403, 404, 413, 415, 422) or status >= 500) and failure.says(pattern)

    if status == 402 or failure.codes & _QUOTA_CODES:
        return Verdict(
            advice="The account's credit or quota is spent. Add credit, or use another key.", by_setup=True
        )
    if status in (408, 409, 429) or says(_THROTTLED):
        return Verdict(advice="Raise max_retries=, or set max_concurrency=.", retryable=failure.retry)
    rules = (
        (status == 403 and says(_MODERATED), Verdict(advice="The provider refused this content.")),
        (status in (401, 403) or says(_BAD_KEY), Verdict(advice=_KEY_ADVICE, by_setup=True)),
        (says(_SLIP), Verdict(ModelSlip)),
        (says(_OVERFLOW) or status == 413, Verdict(ContextOverflow, adaptable=True)),
        (tools and says(_NO_TOOLS), Verdict(ToolsRejected, 'Use ReAct(protocol="text").', adaptable=True)),
        (
            images and says(_NO_IMAGES),
            Verdict(advice="The model rejected an image. Use one that takes images, or leave them out."),
        ),
        (says(_NO_MODEL), Verdict(advice="Check the model's name in OPENAI_MODEL or model=.", by_setup=True)),
        (status in (404, 405) or status < 400, Verdict(advice=_URL_ADVICE, by_setup=True)),
        (status >= 500, Verdict(retryable=failure.retry and status != 501, adaptable=True)),
    )
    return next((verdict for fits, verdict in rules if fits), Verdict(adaptable=status in (400, 422)))


def stated_window(failure: Failure) -> int | None:
    """The context window, where an overflow error names it."""
    found = re.search(
        r"(?:context (?:length|size)(?: is| of)? \(?|input length should be \[1, )(\d{3,9})", failure.said
    )
    return int(found[1]) if found else None
