"""Who may use the viewer: its own page, with the token."""

from __future__ import annotations

import secrets
from collections.abc import Mapping

LOOPBACK = "127.0.0.1"


class Access:
    """With `any_host`, the viewer answers under any host name, and not only a loopback one."""

    def __init__(self, *, any_host: bool) -> None:
        self.token = secrets.token_urlsafe(24)
        self._any_host = any_host

    def refusal(self, headers: Mapping[str, str], query: Mapping[str, str]) -> str | None:
        """Why a request is refused, or None if it is not."""
        host = headers.get("host", "")
        if not (self._any_host or _is_loopback(host)):
            return "The viewer answers only as 127.0.0.1 or localhost."
        # Either scheme will do, since a proxy that ends TLS passes an https page's requests on as http.
        if "origin" in headers and headers["origin"] not in (f"http://{host}", f"https://{host}"):
            return "The viewer answers only its own page. A proxy must pass the Host header on unchanged."
        # Not a cookie, which browsers would send to every other port on this machine.
        token = headers.get("x-token") or query.get("token", "")
        if not secrets.compare_digest(token.encode(errors="replace"), self.token.encode()):
            return "The token is missing or out of date. Open the address that was printed at the start."
        return None


def _is_loopback(host: str) -> bool:
    """Any port will do, so that a tunnel works. Checking the name is what stops DNS rebinding."""
    name, _, port = host.partition(":")
    return name in (LOOPBACK, "localhost") and (port or "0").isdigit()


def response_headers(policy: str) -> dict[str, str]:
    """The headers of every response. `policy` is the page's Content Security Policy."""
    return {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
