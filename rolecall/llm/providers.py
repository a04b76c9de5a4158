"""From a model's name, as the settings or `--model` give it, to a client."""

from __future__ import annotations

from typing import Any

from rolecall.errors import ConfigError
from rolecall.llm.anthropic_chat import AnthropicChat
from rolecall.llm.client.base import Client
from rolecall.llm.client.wire import WireFormat
from rolecall.llm.openai_chat import OpenAIChat
from rolecall.llm.openai_responses import OpenAIResponses
from rolecall.settings import choose_provider

_CLIENTS: dict[str, type[Client]] = {
    "openai-chat": OpenAIChat,
    "openai-responses": OpenAIResponses,
    "anthropic": AnthropicChat,
}


def model_named(name: str | None = None, **options: Any) -> Client:
    """Make the client for a name such as "anthropic:claude-sonnet-5-6". `options` are those of `OpenAIChat`.

    Without a name, it takes the model that the environment or `.env` sets. A name without a provider starts on
    chat completions, and moves if the server asks for the Responses API.
    """
    provider, model = choose_provider(name)
    client = _CLIENTS[provider or "openai-chat"](model, **options)
    if not provider:
        client._wire_on_demand = OpenAIResponses._wire
    return client


def wire_format(provider: str) -> WireFormat:
    """The API of a provider that a journal names."""
    if provider not in _CLIENTS:
        raise ConfigError(f'This rolecall has no provider "{provider}". Upgrade it.')
    return _CLIENTS[provider]._wire


def name_of_client(model: object) -> str | None:
    """The name from which `model_named` makes such a client again. None for a class of the user's own."""
    if isinstance(model, Client) and type(model) in _CLIENTS.values() and model.model:
        return model._server.settings.full_name
    return None
