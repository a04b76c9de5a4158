"""Small helpers that rolecall uses itself, for your own Actions, tools, hooks and adapters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from rolecall.actions.builtin.confined_folder import ConfinedFolder
from rolecall.actions.builtin.excerpts import page
from rolecall.attachments import with_text_files
from rolecall.decoding import decode_text
from rolecall.errors import ConfigError, suggest
from rolecall.errors import describe as describe_error
from rolecall.llm.base import LLM
from rolecall.llm.calling import call_model, check_messages
from rolecall.llm.replies import read_json, split_thinking
from rolecall.messages import Message, files_of, output_of
from rolecall.model_types import ModelRequest, ModelResponse
from rolecall.portability import command_line, replace_file
from rolecall.redaction import Secrets
from rolecall.rewriting import map_text
from rolecall.runtime.lifecycle import in_a_run
from rolecall.settings import chosen_settings, setting
from rolecall.text import printable
from rolecall.values import json_line, json_text

__all__ = [
    "ConfinedFolder",
    "ModelSettings",
    "ask_model",
    "blank_keys",
    "command_line",
    "decode_text",
    "describe_error",
    "files_of",
    "json_line",
    "json_text",
    "map_text",
    "model_settings",
    "output_of",
    "page",
    "printable",
    "read_json",
    "replace_file",
    "setting",
    "split_thinking",
    "suggest",
    "whole_text",
]


@dataclass(frozen=True)
class ModelSettings:
    """The model of the environment or `.env`. `model` is a name for `model_named`. What is unset is ""."""

    model: str
    base_url: str = field(repr=False)
    api_key: str = field(repr=False)


def model_settings() -> ModelSettings:
    """The model's name, URL and key that a run without `llm=` would use."""
    found = chosen_settings()
    return ModelSettings(found.model and found.full_name, found.base_url, found.api_key)


def blank_keys(text: str, keys: Iterable[str] = ()) -> str:
    """The text without these keys, and without those of the environment and `.env`, as a journal would store it."""
    secrets = Secrets()
    secrets.update([keys] if isinstance(keys, str) else keys)
    return secrets.scrub(text)


def whole_text(message: Message) -> str:
    """All the text in a message, for a check: its content, its typed content as JSON, and its text files."""
    text, typed = message.content, json_text(output_of(message))
    return with_text_files(text if typed == text else f"{text}\n{typed}", files_of(message))


async def ask_model(request: ModelRequest, *, llm: LLM | None = None) -> ModelResponse:
    """Send one request under the run's hooks, limits and journal. `llm` defaults to the role's, or the run's.

    Unlike `aask`, it never shortens the prompt. One that is too long raises `ContextOverflow`.
    """
    if not (isinstance(request, ModelRequest) and request.messages):
        raise ConfigError(
            'ask_model takes a request such as ModelRequest([{"role": "user", "content": "Hello."}]).'
        )
    check_messages(request)
    if not isinstance(llm, LLM | None):
        raise ConfigError(f'llm= takes a model, such as OpenAIChat("name"), not {llm!r}.')
    return await in_a_run(lambda: call_model(llm, request))
