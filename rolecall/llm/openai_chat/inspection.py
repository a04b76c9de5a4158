"""What the test kit, the eval and `doctor` need to know of a client, without adding to its public API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rolecall.llm.base import LLM
from rolecall.llm.embeddings import Embeddings
from rolecall.llm.openai_chat.client import OpenAIChat
from rolecall.llm.openai_chat.transport import Server


def server_of(client: OpenAIChat | Embeddings) -> Server:
    return client._server


def fallbacks_of(client: OpenAIChat) -> list[LLM]:
    return client._fallbacks


def own_parameters(client: OpenAIChat) -> Mapping[str, Any]:
    return client._own


def json_mode_of(client: OpenAIChat, schema: Mapping[str, Any]) -> str | None:
    """The kind of `response_format` that its server has turned out to take."""
    return client._quirks.json_mode(schema)
