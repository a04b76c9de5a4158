"""`fetch_url`: a public page as text."""

from __future__ import annotations

import codecs
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from rolecall.actions.builtin.addresses import is_allowed
from rolecall.actions.builtin.excerpts import page
from rolecall.actions.builtin.html import to_markdown
from rolecall.actions.builtin.http import failure, network_errors, read_body, user_agent
from rolecall.actions.tool import Tool, tool
from rolecall.decoding import decode, is_binary, is_known
from rolecall.errors import ToolError
from rolecall.settings import setting

if TYPE_CHECKING:
    import httpx2

MAX_REDIRECTS = 8
CONNECT_SECONDS = 5  # Applies only while the host has other addresses left to try.

_NOT_TEXT = re.compile(r"(audio|video|font)/|image/(?!svg)|application/(pdf|zip|gzip)")
_DECLARED = re.compile(
    rb"""<(?:meta|\?xml)[^<>]{0,300}?(?:charset|encoding)\s*=\s*["']?(?!utf-?(?:16|32))([\w-]+)""", re.I
)
# What these charset names mean on the web, as browsers read them.
_WEB_CHARSETS = {
    **dict.fromkeys(("gb2312", "gbk", "x-gbk"), "gb18030"),
    **dict.fromkeys(("shift_jis", "x-sjis", "windows-31j"), "cp932"),
    **dict.fromkeys(("ascii", "iso8859-1"), "cp1252"),
    "big5": "cp950",
    "euc_jp": "euc_jis_2004",
    "euc_kr": "cp949",
    "iso2022_jp": "iso2022_jp_2",
    "utf-7": "utf-8",
    "windows-874": "cp874",
}


def make_fetch_url(
    *,
    allow_private: bool | Sequence[str] | None = None,
    max_bytes: int = 2 * 2**20,
    max_chars: int = 12_000,
    timeout: float = 20,
) -> Tool:
    """Make a `fetch_url` tool, which reads a web page as text.

    It refuses addresses that are not public. `allow_private` lists the hosts and networks to allow even so, or
    is True for all. It downloads up to `max_bytes` of a page, and returns `max_chars` characters at a time.
    """

    @tool(idempotent=True, retries=1)
    async def fetch_url(url: str, offset: int = 0) -> str:
        """Read a web page as text.

        Args:
            url: An http or https address.
            offset: Characters to skip, to go on with a long page.
        """
        allowed = (setting("FETCH_URL_ALLOW_PRIVATE") or "") if allow_private is None else allow_private
        url = url.strip().strip("<>")
        schemeless = re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?([/?]|$)", url)
        target = _parsed(f"https://{url}" if schemeless else url)
        with network_errors(target.host, timeout):
            response, body, whole = await _follow(
                target, allowed.split(",") if isinstance(allowed, str) else allowed, max_bytes
            )
        text = await anyio.to_thread.run_sync(_text, response, body)
        cut = "" if whole else f"\n[The page goes on, but only its first {max_bytes} bytes were read.]"
        return page((text or "The page has no text. It may need JavaScript.") + cut, offset, max_chars)

    return fetch_url


def _parsed(url: str, base: httpx2.URL | None = None) -> httpx2.URL:
    import httpx2

    try:
        target = base.join(url) if base else httpx2.URL(url)
        named = target.host and "%" not in target.host
        valid = target.scheme in ("http", "https") and named and 0 < (target.port or 80) < 2**16
    except (httpx2.InvalidURL, ValueError):
        valid = False
    if not valid:
        raise ToolError(f'"{url[:200]}" is not an http or https URL.')
    return target


async def _follow(
    url: httpx2.URL, allowed: bool | Sequence[str], max_bytes: int
) -> tuple[httpx2.Response, bytes, bool]:
    import httpx2

    cookies = httpx2.Cookies()  # Some sites set one and redirect to the same page.
    for _ in range(MAX_REDIRECTS + 1):
        headers = {"User-Agent": user_agent(), "Accept": "text/html, */*;q=0.8", "Accept-Encoding": "gzip"}
        request = httpx2.Request("GET", url, headers=headers, cookies=cookies)
        addresses = await _checked_addresses(url, allowed)
        # A bare transport uses no proxy. A new one for each hop checks each name's certificate.
        new_transport = partial(httpx2.AsyncHTTPTransport, verify=url.scheme == "https")
        async with await anyio.to_thread.run_sync(new_transport) as transport:
            response = await _send(transport, request, addresses)
            if response.is_success:
                return response, *await read_body(response, max_bytes)
        if not response.has_redirect_location:
            raise await failure(url.host, response)
        cookies.extract_cookies(response)
        url = _parsed(response.headers["location"], url)
    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")


async def _checked_addresses(url: httpx2.URL, allowed: bool | Sequence[str]) -> list[str]:
    port = url.port or (443 if url.scheme == "https" else 80)
    try:
        found = await anyio.getaddrinfo(url.raw_host, port, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        raise ToolError(f'The host "{url.host}" was not found.') from None
    addresses = list(dict.fromkeys(entry[4][0] for entry in found))
    permitted = [address for address in addresses if is_allowed(url.host, port, address, allowed)]
    if not permitted:
        raise ToolError(
            f'Refused: "{url.host}" is not a public address. '
            "The user can allow it with allow_private or FETCH_URL_ALLOW_PRIVATE."
        )
    return permitted


async def _send(
    transport: httpx2.AsyncHTTPTransport, request: httpx2.Request, addresses: list[str]
) -> httpx2.Response:
    """Connects by address, since a second lookup of the name could give one that was never checked."""
    import httpx2

    address, *others = addresses
    pinned = httpx2.Request(
        "GET",
        request.url.copy_with(host=address),
        headers=request.headers,
        extensions={
            "sni_hostname": request.url.raw_host.decode(),
            "timeout": {"connect": CONNECT_SECONDS if others else None},
        },
    )
    try:
        response = await transport.handle_async_request(pinned)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if not others:
            raise
        return await _send(transport, request, others)
    response.request = request
    return response


def _text(response: httpx2.Response, body: bytes) -> str:
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    text = decode(body, _declared_encodings(response, body))
    if _NOT_TEXT.match(kind) or is_binary(text) or text.startswith("%PDF"):
        raise ToolError(f"That is not a text page ({kind or 'no content type'}).")
    is_html = "html" in kind if kind else text.lstrip().startswith("<")
    return to_markdown(text, str(response.url)) if is_html else text.strip()


def _declared_encodings(response: httpx2.Response, body: bytes) -> list[str]:
    """The header's charset and the page's own, which often disagree."""
    in_page = _DECLARED.search(body[:8192])
    labels = response.charset_encoding or "", in_page[1].decode() if in_page else ""
    return [name for name in map(_codec, labels) if name]


def _codec(label: str) -> str | None:
    """The codec for a charset's name, if there is one."""
    label = label.strip().lower()
    with suppress(LookupError, ValueError):
        name = codecs.lookup(_WEB_CHARSETS.get(label, label)).name
        name = _WEB_CHARSETS.get(name, name)
        return name if is_known(name) else None
    return None


fetch_url = make_fetch_url()
"""A tool that reads a public web page as text."""
