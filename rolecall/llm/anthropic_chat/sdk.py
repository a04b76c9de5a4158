"""Requests through the `anthropic` package. It is slow to import, so the first call loads this file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import anthropic
import httpx2

from rolecall.llm.client.connections import Sdk


class AnthropicSdk(Sdk):
    error = anthropic.APIError
    status_error = anthropic.APIStatusError
    omit = anthropic.omit
    http_clients = "an httpx2.AsyncClient, such as anthropic.DefaultAioHttpClient()"

    @staticmethod
    def new_client(
        url: str, key: str, headers: Mapping[str, Any], query: dict[str, str], http_client: httpx2.AsyncClient
    ) -> anthropic.AsyncAnthropic:
        return anthropic.AsyncAnthropic(
            base_url=url,
            api_key=key,
            default_headers=headers,
            default_query=query,
            http_client=http_client,
            open_telemetry=False,  # it is handed bytes, so its spans would be empty twins of rolecall's
        )
