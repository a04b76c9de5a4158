"""The built-in ways to choose a GroupChat's next speaker. They use only the public API."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from rolecall.environment.speaker_context import SpeakerContext
from rolecall.messages import Message
from rolecall.roles.role import Role

SpeakerFunction = Callable[[list[Message]], Role | str | Awaitable[Role | str | None] | None]


@dataclass(frozen=True)
class _Wording:
    choose: str
    may_end: str
    who_is_next: str
    choose_again: str


_WORDINGS = {
    "en": _Wording(
        choose="You lead a group chat that works on the user's task. The members:\n{}\n\n"
        "A member's message starts with their name, and a message without a name is the user's. "
        "Each time that you are asked, choose the member who should speak next. Reply with that name alone.",
        may_end=" When the task is done, or only the user can take it further, reply END.",
        who_is_next="(Who speaks next?)",
        choose_again="That is not one of the choices. Reply with exactly one of these: {}",
    ),
    "zh": _Wording(
        choose="你主持一个群聊，群聊的目的是完成用户的任务。成员：\n{}\n\n"
        "成员的消息以其名字开头，没有名字的消息来自用户。每次被问到时，请选出下一位发言的成员，只回复其名字。",
        may_end="任务已完成，或只有用户才能继续推进时，请回复 END。",
        who_is_next="（下一位由谁发言？）",
        choose_again="这不是可选项。请只回复以下之一：{}",
    ),
}


class InOrder:
    async def choose(self, chat: SpeakerContext) -> str:
        names, last = list(chat.roles), chat.last_speaker
        return names[(names.index(last) + 1) % len(names) if last in names else 0]


@dataclass(frozen=True)
class ByFunction:
    function: SpeakerFunction

    async def choose(self, chat: SpeakerContext) -> Role | str | None:
        choice = self.function(chat.messages)
        return await choice if inspect.isawaitable(choice) else choice


@dataclass(frozen=True)
class ByModel:
    """After two unreadable replies, the next role in order speaks."""

    may_end: bool

    async def choose(self, chat: SpeakerContext) -> str | None:
        wording = _WORDINGS[chat.language]
        system = wording.choose.format(chat.roster) + (wording.may_end if self.may_end else "")
        choices = [*chat.roles, "END"] if self.may_end and chat.last_speaker else list(chat.roles)
        choice = read_choice(await chat.ask(wording.who_is_next, system=system), choices)
        if not choice:
            again = wording.choose_again.format(", ".join(choices))
            choice = read_choice(await chat.ask(again, system=system), choices)
        if not choice:
            return await InOrder().choose(chat)
        return choice if choice in chat.roles else None


def read_choice(reply: str, choices: list[str]) -> str | None:
    """The choice that a reply is, or else the only one that it mentions."""
    bare = reply.strip(" \n\"'`*.。“”「」@")
    if exact := [choice for choice in choices if choice == bare] or [
        choice for choice in choices if choice.casefold() == bare.casefold()
    ]:
        return exact[0]
    # Longest first, so that "Senior Editor" is not also read as "Editor". Chinese has no spaces to go by.
    names = "|".join(map(re.escape, sorted(choices, key=len, reverse=True)))
    mentioned = set(re.findall(rf"(?<![A-Za-z0-9_])(?:{names})(?![A-Za-z0-9_])", reply))
    return mentioned.pop() if len(mentioned) == 1 else None
