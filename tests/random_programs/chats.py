"""How the group chats of random programs choose who speaks, and when a team is done."""

from __future__ import annotations

from typing import Any

from rolecall import Message, ModelRequest, RunContext, SpeakerContext
from rolecall.utils import ask_model
from tests.random_programs.parts import approve, attempt
from tests.random_programs.world import digest


def is_last(message: Message) -> bool:
    return digest(message.content)[0] in "0123"


def by_digest(messages: list[Message]) -> str | None:
    return (
        [None, "Role0", "Role1", "Role1"][int(digest(messages[-1].content), 16) % 4]
        if messages[1:]
        else "Role0"
    )


class Chair:
    """Asks the chat's model until it names a role. Before that it may draw lots, or have a call approved."""

    async def choose(self, chat: SpeakerContext) -> str | None:
        token = digest([message.content for message in chat.messages], chat.last_speaker)
        if token[0] in "0123":
            token = digest(token, RunContext().random.random())
        if token[1] in "0123":
            token = digest(token, await attempt(approve, token))
        if token[2] in "0123":
            token = digest(
                token, (await ask_model(ModelRequest([{"role": "user", "content": token}]))).content
            )
        for _ in range(3):
            if (reply := await chat.ask(f"Who? {token}", system=chat.roster)) in chat.roles:
                return reply
            if reply == "END" and chat.last_speaker:
                return None
        return "Role0"


SPEAKERS: dict[str, Any] = {
    "model speaker": "model",
    "speakers in order": "in_order",
    "speaker function": by_digest,
}
