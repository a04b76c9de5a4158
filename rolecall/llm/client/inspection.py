"""What the test kit, the eval and `doctor` need to know of a client, without adding to its public API."""

from __future__ import annotations

from typing import Any

from rolecall.llm.base import LLM
from rolecall.llm.client.base import Client
from rolecall.llm.client.server import Server
from rolecall.llm.embeddings import Embeddings
from rolecall.model_types import ModelRequest


def server_of(client: Client | Embeddings) -> Server:
    return client._server


def fallbacks_of(client: Client) -> list[LLM]:
    return client._fallbacks


def setup_of(client: Client) -> tuple[Any, ...]:
    """What the user has chosen, without what the client has learned since."""
    settings = client._server.settings
    return (settings.full_name, settings.address), client._own, client._fallbacks, client._prices


def json_mode_of(client: Client, request: ModelRequest) -> str | None:
    """The JSON mode that its server has turned out to take for this request."""
    return client._wire_for(client._quirks).attempt(request, client._own, False, client._quirks).format
