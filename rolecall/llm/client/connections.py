"""HTTP connections, and one request through a provider's SDK. The first call loads this file."""

from __future__ import annotations

import os
import ssl
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from functools import lru_cache
from http.cookiejar import CookieJar
from typing import Any, ClassVar, NamedTuple
from urllib.parse import parse_qsl
from weakref import WeakValueDictionary

import anyio
import httpx2

from rolecall.errors import ConfigError, first_message
from rolecall.llm.client.failures import BrokenConnection, Failure, Unreachable, from_response
from rolecall.llm.client.pools import KEEP_ALIVE, Connections, Pool, close_pools, idle_connections
from rolecall.settings import Settings

# httpx2 scans a whole pool at every request, so many small pools are much faster than one large one.
_POOL_SIZE = 8
_LIMITS = httpx2.Limits(max_connections=_POOL_SIZE, keepalive_expiry=KEEP_ALIVE)
_LARGEST_ERROR = 2**20  # bytes
_OPTIONS = {
    "max_retries": 0,  # `Server` retries, and has the deadline for a reply
    "timeout": httpx2.Timeout(None, connect=10),
    "follow_redirects": False,
}
# The SDKs' headers that describe this machine. No server needs them, and each one costs time to send.
_TELEMETRY = [
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async", "Timeout")
]
_in_use: WeakValueDictionary[object, Sdk] = WeakValueDictionary()
_sender: ContextVar[Sdk | None] = ContextVar("rolecall_sender", default=None)


class HttpRequest(NamedTuple):
    """A POST, or without a `body` a GET. `on_data` takes the bytes of a good reply."""

    url: str
    body: bytes | None
    headers: Mapping[str, str]
    on_data: Callable[[bytes], None]


class Sdk(ABC):
    """Sends requests to one server, through the user's HTTP client or through pools that it opens.

    The openai and anthropic packages have the same design. A subclass names what differs.
    """

    error: ClassVar[type[Exception]]
    status_error: ClassVar[Any]
    omit: ClassVar[object]  # the value that takes a header out
    options: ClassVar[Mapping[str, Any]] = {}
    http_clients: ClassVar[str]  # those that it takes, in words

    @staticmethod
    @abstractmethod
    def new_client(
        url: str, key: str, headers: Mapping[str, Any], query: dict[str, str], http_client: httpx2.AsyncClient
    ) -> Any: ...

    @classmethod
    def shared(
        cls, settings: Settings, headers: Mapping[str, str], http_client: httpx2.AsyncClient | None
    ) -> Sdk:
        """Models with the same address, key and headers share one `Sdk`, and so its connections."""
        key = (cls, settings.base_url, settings.api_key, *headers.items(), http_client)
        return _in_use.get(key) or _in_use.setdefault(key, cls(settings, headers, http_client))

    @classmethod
    def check_http_client(cls, http_client: Any) -> None:
        try:
            cls.new_client("http://localhost", "unused", {}, {}, http_client)
        except TypeError:
            raise ConfigError(
                f"http_client= takes {cls.http_clients}, not {type(http_client).__name__}."
            ) from None

    def __init__(
        self, settings: Settings, headers: Mapping[str, str], http_client: httpx2.AsyncClient | None
    ) -> None:
        self._settings, self._headers = settings, {**dict.fromkeys(_TELEMETRY, self.omit), **headers}
        self._url, _, self._query = settings.base_url.partition("?")
        self._cookies = CookieJar()
        self._by_loop: dict[object, Connections] = {}
        try:
            httpx2.URL(self._url)
        except httpx2.InvalidURL as error:
            raise ConfigError(f"The base URL {settings.address!r} is not valid: {error}") from None
        self.has_own_auth = http_client is not None and http_client.auth is not None
        self._given = None if http_client is None else self._client_on(http_client)

    def warm_up(self) -> None:
        """A process's first HTTP client loads modules and certificates. It opens no connection."""
        if self._given is None:
            self._client_on(self._new_http_client())

    async def open(self, loop: object) -> Connections:
        """The event loop's connections. They are in use until each `open` has had its `close`."""
        if loop not in self._by_loop:
            self._by_loop[loop] = Connections() if self._given else (await idle_connections()).take(self)
        self._by_loop[loop].users += 1
        return self._by_loop[loop]

    async def close(self, loop: object, *, keep: bool) -> None:
        """With `keep`, the last user leaves them open for the next run."""
        self._by_loop[loop].users -= 1
        if not self._by_loop[loop].users:
            connections = self._by_loop.pop(loop)
            if not self._given:
                await (await idle_connections()).put(self, connections, keep=keep)

    async def send(self, connections: Connections, request: HttpRequest) -> None:
        """Make the request, or raise `Failure`."""
        if self._given:
            return await self._send(self._given, request)
        pools = connections.pools
        pool = next((pool for pool in pools if pool.requests < _POOL_SIZE), None)
        if pool is None:
            http_client = self._new_http_client()
            pools.append(pool := Pool(self._client_on(http_client)))
            http_client.event_hooks["request"].append(pool.note_sent)
        pool.requests += 1
        try:
            if pool.requests > 1:
                await pool.has_sent.wait()
            await self._send(pool.client, request)
        except BrokenConnection:
            # A gateway may have forgotten them all while they were idle, and each would use up a retry.
            if pool.is_from_earlier_run:
                await connections.discard_earlier()
            raise
        finally:
            pool.note_ended()
            if not pool.requests and pool not in pools:
                await close_pools([pool])
        # Pools fill from the front, so the last one falls idle when a burst of requests is over.
        if pools and pools[-1].has_expired:
            await close_pools([pools.pop()])

    async def _send(self, client: Any, request: HttpRequest) -> None:
        headers = {"X-Stainless-Retry-Count": self.omit, **request.headers}
        common = {"cast_to": httpx2.Response, "options": {"headers": headers, **_OPTIONS, **self.options}}
        token = _sender.set(self)
        try:
            if request.body is None:
                response = await client.get(request.url, stream=True, **common)
            else:
                response = await client.post(request.url, content=request.body, stream=True, **common)
            try:
                async with aclosing(response.aiter_bytes()) as pieces:
                    async for data in pieces:
                        request.on_data(data)
            finally:
                if not response.is_closed:
                    with anyio.CancelScope(shield=True):
                        await response.aclose()
        except self.status_error as error:
            refusal = error.response
            raise from_response(refusal.status_code, refusal.text, refusal.headers) from None
        # The openai SDK also takes a client of the older httpx package, which has its own exceptions.
        except (self.error, httpx2.HTTPError, sys.modules.get("httpx", httpx2).HTTPError) as error:
            cause = error.__cause__ if isinstance(error, self.error) and error.__cause__ else error
            raise (cause if isinstance(cause, Failure) else self._connection_failure(cause)) from None
        finally:
            _sender.reset(token)

    def _client_on(self, http_client: httpx2.AsyncClient) -> Any:
        if _raise_on_error not in (hooks := http_client.event_hooks["response"]):
            hooks.append(_raise_on_error)
        key, query = self._settings.api_key or "no-key", dict(parse_qsl(self._query))
        return self.new_client(self._url, key, self._headers, query, http_client)

    def _new_http_client(self) -> httpx2.AsyncClient:
        tls = _tls(self._url.startswith("https:"), os.getenv("SSL_CERT_FILE"), os.getenv("SSL_CERT_DIR"))
        use_proxies = not self._settings.is_loopback
        try:
            client = httpx2.AsyncClient(
                verify=tls, limits=_LIMITS, cookies=self._cookies, trust_env=use_proxies
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise ConfigError(
                "Cannot use the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY. Each must start with http://, "
                "https:// or, with the socksio package installed, socks5://. NO_PROXY=* turns them all off."
            ) from None
        # Merging these into each request takes time. The SDK sets the first two, and the third is the default.
        for name in ("Accept", "User-Agent", "Connection"):
            del client.headers[name]
        return client

    def _connection_failure(self, cause: BaseException) -> Failure:
        kind = type(cause).__name__  # httpx and httpx2 use the same names
        detail = first_message(cause)
        if kind not in ("ConnectError", "ConnectTimeout", "ProxyError"):
            return BrokenConnection(f"the connection broke ({detail})")
        if "CERTIFICATE_VERIFY_FAILED" in detail or "WRONG_VERSION_NUMBER" in detail:
            advice = "Check http:// against https://. For a private certificate authority, set SSL_CERT_FILE."
            return Unreachable(f"TLS failed ({detail})", advice=advice, retry=False)
        advice = "Check that the server is running, and {env}_BASE_URL or base_url=."
        if not self._settings.is_loopback:
            advice += " If HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is set, check that proxy too."
        return Unreachable(f"cannot connect ({detail})", advice=advice)


async def _raise_on_error(response: httpx2.Response) -> None:
    """A hook of the HTTP client, because the SDKs read an error's body to its end, however long that is.

    It does nothing to other requests that the user makes with the same client, and leaves a 401 to
    that client's `auth`, which may answer it.
    """
    sender = _sender.get()
    if response.is_success or sender is None or (response.status_code == 401 and sender.has_own_auth):
        return
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as pieces:
        async for data in pieces:
            body += data
            if len(body) > _LARGEST_ERROR:
                break
    text = body[:_LARGEST_ERROR].decode(response.encoding or "utf-8", "replace")
    raise from_response(response.status_code, text, response.headers)


@lru_cache(maxsize=4)
def _tls(is_https: bool, *cert_paths: str | None) -> ssl.SSLContext:
    """Loading certificates is slow, so clients share a context. `cert_paths` only keys the cache."""
    try:
        return httpx2.create_ssl_context() if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise ConfigError(f"Cannot load the certificates in SSL_CERT_FILE or SSL_CERT_DIR: {error}") from None
