"""Serves a `Runner` or the workers' `Client` over HTTP. See docs/reference/serving.md."""

from rolecall import MissingExtra

try:
    from rolecall.server.access import Caller
    from rolecall.server.application import app
except ModuleNotFoundError as error:
    raise MissingExtra("The server", "server") from error

__all__ = ["Caller", "app"]
