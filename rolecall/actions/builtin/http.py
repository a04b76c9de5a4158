"""HTTP for the web tools."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from pydantic import BaseModel, ValidationError

from rolecall.errors import RolecallError, ToolError, first_message
from rolecall.redaction import redact
from rolecall.runtime.options import release

if TYPE_CHECKING:
    import httpx2

RETRIES = 2
MAX_WAIT = 5
MAX_REPLY_BYTES = 5 * 2**20

Reply = TypeVar("Reply", bound=BaseModel)


class Unavailable(RolecallError):
    """A temporary failure. Unlike a ToolError, it is retried."""


def user_agent(contact: str | None = None) -> str:
    """Wikimedia turns away a library's default name, and allows more to an operator whom it can contact."""
    return f"rolecall/{release()} ({contact or 'LLM agent framework'})"


@contextmanager
def network_errors(name: str, timeout: float) -> Iterator[None]:
    """A deadline for the whole exchange, and plain messages for what the network does."""
    import httpx2

    try:
        with anyio.fail_after(timeout):
            yield
    except TimeoutError:
        raise ToolError(f"{name} did not answer within {timeout:g} s.") from None
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError):
        raise ToolError(f"The URL or key for {name} is not valid. A URL starts with http(s)://.") from None
    except httpx2.LocalProtocolError:  # Its message would quote the header, and so the key.
        raise ToolError(f"The key for {name} has a character that cannot be sent.") from None
    except (httpx2.HTTPError, OSError) as error:
        raise Unavailable(f"Could not read from {name}: {first_message(error)}") from None


async def read_body(response: httpx2.Response, limit: int) -> tuple[bytes, bool]:
    """At most `limit` bytes, counted after decompression, and whether that is all."""
    body = bytearray()
    chunks: Any = response.aiter_bytes()
    async with aclosing(chunks):
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                return bytes(body[:limit]), False
    return bytes(body), True


async def call(
    name: str,
    url: str,
    shape: type[Reply],
    *,
    timeout: float,
    params: Mapping[str, str | float] | None = None,
    post: Mapping[str, Any] | None = None,
    key: str | None = None,
    contact: str | None = None,
    hints: Mapping[int, str] | None = None,
) -> Reply:
    """Ask a JSON API. `hints` says what its status codes mean."""
    import httpx2

    headers = {"User-Agent": user_agent(contact)} | ({"Authorization": f"Bearer {key}"} if key else {})
    with network_errors(name, timeout):
        # Making a client reads the system's certificates from disk.
        client = await anyio.to_thread.run_sync(
            lambda: httpx2.AsyncClient(timeout=None, follow_redirects=True)
        )
        method = "POST" if post else "GET"
        async with client, client.stream(method, url, params=params, json=post, headers=headers) as response:
            body, _ = await read_body(response, MAX_REPLY_BYTES)
    if not response.is_success:
        reason = redact(_reason(body), [key or ""], "[key]")
        hint = (hints or {}).get(response.status_code, "")
        raise await failure(name, response, f"{reason[:300]} {hint}")
    try:
        return shape.model_validate_json(body)
    except ValidationError:
        raise ToolError(
            f"The reply is not what {name}'s API gives. Check the URL that is set for it."
        ) from None


async def failure(name: str, response: httpx2.Response, detail: str = "") -> RolecallError:
    """The error for a status code. Where the server asks for a short wait, this waits."""
    status = response.status_code
    what = "is limiting the rate of requests" if status == 429 else "answered with an error"
    message = f"{name} {what} (HTTP {status}). {detail.strip()}".strip()
    if status != 429 and status < 500:
        return ToolError(message)
    wait = response.headers.get("retry-after", "0")
    if not wait.isdecimal():
        return ToolError(f"{message} Try again later.")
    if float(wait) > MAX_WAIT:
        return ToolError(f"{message} Try again in {float(wait):g} s.")
    await anyio.sleep(float(wait))
    return Unavailable(message)


def required(query: str) -> str:
    if not query.strip():
        raise ToolError("There is nothing to look up: the argument is empty.")
    return query.strip()


def _reason(body: bytes) -> str:
    """The message in an error body, wherever the service keeps it."""
    try:
        found = json.loads(body)
    except ValueError:
        return ""
    while isinstance(found, dict):
        found = next((found[key] for key in ("reason", "detail", "info", "error") if key in found), "")
    return found if isinstance(found, str) else ""
