"""Who may call the server, from where, and with how much."""

from __future__ import annotations

import inspect
import ipaddress
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.types import Message

from rolecall import ConfigError
from rolecall.server.errors import ApiError, log

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Caller:
    """Who sent a request, as an `auth=` function returns it.

    Runs and conversations belong to the `id`, and this caller's runs get the `deps`.
    """

    id: str
    deps: Any = None


Auth = Callable[[Request], Awaitable[Caller | str | None] | Caller | str | None]


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


class Access:
    def __init__(
        self,
        key: str | None,
        auth: Auth | None,
        hosts: Sequence[str] | None,
        origins: Sequence[str],
        max_body: int,
    ) -> None:
        if key is not None and auth is not None:
            raise ConfigError("Give key= or auth=, not both. An auth function can check a key itself.")
        if key is not None and not (isinstance(key, str) and key.strip()):
            raise ConfigError("The server's key is empty. Give a long random text.")
        if auth is not None and not callable(auth):
            raise ConfigError(f"auth= takes a function of the request, not {type(auth).__name__}.")
        if isinstance(hosts, str) or isinstance(origins, str):
            raise ConfigError("hosts= and origins= each take a list.")
        for origin in origins:
            if not _is_origin(origin):
                raise ConfigError(
                    f'An origin is a scheme and a host, such as "http://localhost:3000", not {origin!r}.'
                )
        if type(max_body) is not int or max_body < 1:
            raise ConfigError(f"max_body= is a number of bytes, not {max_body!r}.")
        self._key, self._auth, self._max_body = key and key.strip(), auth, max_body
        self._is_open_to_all = key is None and auth is None
        self._hosts = {host.lower() for host in (*LOOPBACK_NAMES, *(hosts or ()))}
        self._checks_host = hosts is not None or self._is_open_to_all
        self.origins = [origin.lower().rstrip("/") for origin in origins]

    def check_source(self, request: Request) -> None:
        """The Host stops DNS rebinding, and the Origin another site's page in the user's browser."""
        address, _ = request.scope.get("server") or ("localhost", None)
        if self._is_open_to_all and _is_outside_address(address):
            raise ApiError(
                403, "no_key", "This server has no key and no auth function, so it answers only on loopback."
            )
        host = request.headers.get("host", "").lower()
        if self._checks_host and _host_name(host) not in self._hosts:
            raise ApiError(
                403, "wrong_host", "The server does not answer under this name. See hosts= or --allow-host."
            )
        origin = request.headers.get("origin", f"http://{host}").lower()
        if origin not in (f"http://{host}", f"https://{host}", *self.origins):
            raise ApiError(
                403, "wrong_origin", "Pages from this origin may not call. See origins= or --allow-origin."
            )

    async def caller_of(self, request: Request) -> Caller | None:
        """None where the server does not tell callers apart."""
        if self._auth:
            return await self._authenticated(self._auth, request)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = token.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if self._key and not secrets.compare_digest(given, self._key.encode()):
            raise ApiError(
                401, "invalid_api_key", 'The key is missing or wrong. Send "Authorization: Bearer KEY".'
            )
        return None

    async def _authenticated(self, auth: Auth, request: Request) -> Caller:
        found = auth(request) if inspect.iscoroutinefunction(auth) else await run_in_threadpool(auth, request)
        found = await found if inspect.isawaitable(found) else found
        if not found:
            raise ApiError(401, "invalid_api_key", "The server does not know who you are.")
        caller = Caller(found) if isinstance(found, str) else found
        if not (isinstance(caller, Caller) and isinstance(caller.id, str) and caller.id):
            log.error(
                "auth= must return Caller(id, deps) with a text as its id, a text alone, or None to refuse."
            )
            raise ApiError(500, "server_error", "The server's auth function is faulty. Its log says how.")
        return caller

    def with_body_limit(self, request: Request) -> Request:
        """A body that is declared too large is refused unread, and any other as soon as it turns out so."""
        declared, size = request.headers.get("content-length", "0"), 0
        self._check_size(int(declared) if declared.isdecimal() else 0)
        has_body = declared != "0" or "transfer-encoding" in request.headers
        if has_body and "json" not in request.headers.get("content-type", "").lower():
            raise ApiError(415, "not_json", 'Send the body as JSON, with "Content-Type: application/json".')

        async def receive() -> Message:
            nonlocal size
            message = await request.receive()
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return Request(request.scope, receive)

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise ApiError(413, "body_too_large", f"The body is over the limit of {self._max_body:,} bytes.")


def _is_origin(text: str) -> bool:
    url = urlsplit(text)
    return url.scheme in ("http", "https") and bool(url.netloc) and "*" not in text and url.path in ("", "/")


def _is_outside_address(address: str) -> bool:
    """A test client gives a name here, and a Unix socket its path."""
    try:
        ipaddress.ip_address(address)
    except ValueError:
        return False
    return not is_loopback(address)


def _host_name(header: str) -> str:
    name, colon, port = header.rpartition(":")
    return (name if colon and port.isdecimal() else header).strip("[]")
