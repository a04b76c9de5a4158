"""Tells a test's own stub server from a model that another process serves on the same machine."""

from __future__ import annotations

import socket
import sys
from functools import cache
from typing import Any

# File descriptors and not socket objects, which TLS wrappers and uvloop detach and drop.
_bound: set[int] = set()


@cache  # an audit hook cannot be removed, so add only one
def track_bound_sockets() -> None:
    """Remember each socket that is bound from now on. Its port is read later, as it may be given as 0."""

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "socket.bind":
            _bound.add(args[0].fileno())

    sys.addaudithook(hook)


def listens_here(port: int) -> bool:
    """Whether this process has a server on the port, bound since `track_bound_sockets`."""
    return any(_listening_port(descriptor) == port for descriptor in _bound.copy())


def _listening_port(descriptor: int) -> int | None:
    """None if the descriptor is not a TCP listener: it may have been closed or reused since."""
    try:
        sock = socket.socket(fileno=descriptor)
        try:
            # macOS cannot report SO_ACCEPTCONN.
            listens = sys.platform == "darwin" or sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
            is_tcp = sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == socket.SOCK_STREAM
            return sock.getsockname()[1] if is_tcp and listens else None
        finally:
            sock.detach()  # its owner closes it
    except (OSError, ValueError):
        return None


def refuses(host: str, port: int) -> bool:
    """Whether nothing at all listens on a loopback port."""
    try:
        socket.create_connection((host, port), timeout=3).close()
    except OSError as error:
        return not isinstance(error, TimeoutError)
    return False
