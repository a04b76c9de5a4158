"""A model that plays a person with a goal."""

from __future__ import annotations

import re
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from pydantic import BaseModel, PrivateAttr

from rolecall.llm.asking import InvalidReply
from rolecall.llm.base import LLM
from rolecall.llm.chat import Chat
from rolecall.messages import Message
from rolecall.roles import Role
from rolecall.testing.asking import check_settings, next_reply
from rolecall.testing.prompts import prompts_in
from rolecall.text import fill

# Models put it before or after their words, at times in bold or in Chinese brackets.
_MARK = r"[*`]*[\[【](DONE|GIVE[ _]UP)[\]】][*`]*"
_ENDING = re.compile(rf"^{_MARK}[:：]?|{_MARK}[.。]?\Z", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class SimulatedUser:
    """A person, played by a model, who talks to the target in `simulate`. One can serve many conversations.

    `goal` says what the person wants and knows, and `persona` how they behave. Without `llm`, it uses the
    model given to `simulate`. `name` is its role in scripts and recordings.
    """

    goal: str
    _: KW_ONLY
    persona: str = ""
    llm: LLM | None = None
    language: Literal["en", "zh"] = "en"
    name: str = "User"

    def __post_init__(self) -> None:
        check_settings(self.llm, self.language, goal=self.goal, name=self.name)


class UserReply(BaseModel):
    """A message for the target, or with `stop` the reason for ending."""

    text: str
    stop: Literal["satisfied", "gave_up"] | None = None


class UserRole(Role[UserReply]):
    """One conversation's user. Each run tells it what the person sees next, and its output is the reply."""

    language: str = "en"
    _chat: Chat = PrivateAttr(default_factory=Chat)
    _has_spoken: bool = PrivateAttr(default=False)

    async def _react(self) -> Message:
        self._chat.tell(self.rc.news[-1].content)
        reply = await next_reply(self._chat, self.system_prompt, self._read)
        self._has_spoken = True
        return Message(reply.text, instruct_content=reply)

    def _read(self, text: str) -> UserReply:
        prompts, ending = prompts_in(self.language), _ENDING.search(text)
        if not text:
            raise InvalidReply(text, "it is empty.", prompts.empty_message)
        if not ending:
            return UserReply(text=text)
        if not self._has_spoken:
            raise InvalidReply(text, "it ends the chat before the first message.", prompts.ended_too_early)
        reason = " ".join(_ENDING.sub("", text).split())
        return UserReply(text=reason, stop="satisfied" if "DONE" in ending[0].upper() else "gave_up")


def role_for(user: SimulatedUser) -> UserRole:
    prompts = prompts_in(user.language)
    persona = fill(prompts.persona, persona=user.persona) if user.persona else ""
    system = fill(prompts.user, goal=user.goal, persona=persona)
    return UserRole(user.name, system_prompt=system, llm=user.llm, language=user.language)
