"""Reads a request's messages as a task, and the history before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import ValidationError

from rolecall import ConfigError, Message


class Said(NamedTuple):
    """One message of a request, in any protocol. `images` and `files` are URLs."""

    role: str
    text: str
    images: Sequence[str] = ()
    files: Sequence[str] = ()


def message_of(said: Said) -> Message:
    """A client's system prompt counts as the user's words, since the target has its own."""
    role = "assistant" if said.role == "assistant" else None
    try:
        return Message(said.text, role=role, images=list(said.images) or None, files=list(said.files) or None)
    except ValidationError as error:
        problem = error.errors()[0]
        advice = (
            "A picture is an http, https or data URL"
            if problem["loc"][0] == "images"
            else "A file is a data URL"
        )
        raise ConfigError(
            f"{problem['msg'].removeprefix('Value error, ').partition('. Give')[0]}. {advice}."
        ) from None


def task_and_history(messages: Sequence[Said]) -> tuple[Message, list[Message]]:
    """The task is what the user has said since the last reply. Other tools' calls and results are left out."""
    spoken = [
        said for said in messages if said.role != "tool" and (said.text.strip() or said.images or said.files)
    ]
    start = len(spoken)
    while start and spoken[start - 1].role == "user":
        start -= 1
    if not (news := spoken[start:]):
        raise ConfigError("The last message must be the user's, and not be empty.")
    text = "\n\n".join(said.text for said in news if said.text)
    task = Said(
        "user",
        text,
        [url for said in news for url in said.images],
        [url for said in news for url in said.files],
    )
    return message_of(task), list(map(message_of, spoken[:start]))
