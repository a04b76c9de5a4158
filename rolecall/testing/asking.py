"""How the simulated user and the judge check their settings and ask their model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from rolecall.errors import ConfigError, OutputError
from rolecall.llm.asking import TRIES, InvalidReply, until_valid
from rolecall.llm.calling import call_model
from rolecall.llm.chat import Chat
from rolecall.llm.replies import split_thinking
from rolecall.model_types import ModelRequest, assistant_message
from rolecall.runtime.options import checked_options
from rolecall.testing.prompts import prompts_in
from rolecall.text import brief

T = TypeVar("T")


def check_settings(llm: Any, language: str, **texts: object) -> None:
    for name, text in texts.items():
        if not (isinstance(text, str) and text.strip()):
            raise ConfigError(f"The {name} must be a text that is not empty, and got {text!r}.")
    checked_options({"llm": llm})
    prompts_in(language)


async def next_reply(
    chat: Chat, system: str, read: Callable[[str], T], schema: dict[str, Any] | None = None
) -> T:
    """Ask the current role's model until `read` raises no `InvalidReply`, and add the reply to the chat.

    The chat is never shortened: a prompt that is too long is an error, not a verdict on a part of it.
    """

    async def attempt() -> T:
        messages = [{"role": "system", "content": system}, *chat.messages]
        response = await call_model(None, ModelRequest(messages, output_schema=schema))
        text = split_thinking(response.content)[1].strip()
        value = read(text)
        chat.add(assistant_message(text))
        return value

    try:
        return await until_valid(chat, attempt)
    except InvalidReply as invalid:
        raise OutputError(
            f"None of its {TRIES} replies could be used. The last was {brief(invalid.reply, 200)!r}: "
            f"{invalid.reason}"
        ) from None
