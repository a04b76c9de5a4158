"""Requests through the `openai` package. It is slow to import, so the first call loads this file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import httpx2
import openai

from rolecall.llm.client.connections import Sdk


class OpenAISdk(Sdk):
    error = openai.APIError
    status_error = openai.APIStatusError
    omit = openai.omit
    # Left out, these two would be copied or generated at every request.
    options = {"security": {"bearer_auth": True}, "idempotency_key": ""}
    http_clients = "an httpx2.AsyncClient, such as openai.DefaultAioHttpClient()"

    @staticmethod
    def new_client(
        url: str, key: str, headers: Mapping[str, Any], query: dict[str, str], http_client: httpx2.AsyncClient
    ) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(
            base_url=url, api_key=key, default_headers=headers, default_query=query, http_client=http_client
        )
