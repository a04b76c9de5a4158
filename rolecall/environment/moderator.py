"""The rules of a GroupChat: all hear everything, and one is chosen to speak."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable
from itertools import chain, takewhile
from typing import Literal

from rolecall.environment.collaboration import REQUEST, RESPONSE
from rolecall.environment.coordinator import Coordinator, Until, roster
from rolecall.environment.prompts import PROMPTS, TeamPrompts
from rolecall.environment.router import Router
from rolecall.environment.routing import Route
from rolecall.errors import ConfigError, describe, suggest
from rolecall.llm.replies import split_thinking
from rolecall.llm.text_stream import ReplyStream
from rolecall.messages import Message, name_of
from rolecall.model_types import StandIn
from rolecall.roles.fields import language_of
from rolecall.roles.inbox import Delivery
from rolecall.roles.memory import conversation_of
from rolecall.roles.role import Role
from rolecall.runtime.scope import current_scope
from rolecall.runtime.spans import rejoin
from rolecall.text import clip

Choice = Role | str | None
Speaker = Literal["model", "in_order"] | Callable[[list[Message]], Choice | Awaitable[Choice]]
_END = "END"
_TRIES = 2


class Moderator(Coordinator):
    def __init__(
        self, name: str, router: Router, speaker: Speaker, until: Until | None, *, collaborate: bool
    ) -> None:
        super().__init__(router, until, collaborate=collaborate)
        self.name, self._speaker = name, speaker

    @property
    def introduces_roles(self) -> bool:
        return True

    def reroute(self, message: Message, route: Route) -> Route:
        roles = self.router.roles.values()
        if message.send_to and message.id != self.task_id:
            return Route([], [], [role for role in roles if role.name in message.send_to])
        return Route([], [], [role for role in roles if role.name != message.sent_from])

    def audience(self, role: Role, prompts: TeamPrompts) -> str:
        return prompts.all_hear

    def count_silence(self) -> None:
        """Note whether the latest speaker said anything."""
        progress = self.router.progress
        if progress.speaker:
            senders = {message.sent_from for message in self.router.history[progress.spoke_at :]}
            progress.silences = 0 if progress.speaker in senders else progress.silences + 1

    def has_ended(self) -> bool:
        """It also has once all roles have been silent in a row."""
        progress = self.router.progress
        return progress.is_over or progress.silences >= len(self.router.roles)

    async def next_speaker(self, round: int) -> Role | None:
        """Choose who speaks, and give that role its news. None ends the chat."""
        router, progress, scope = self.router, self.router.progress, current_scope()
        scope.role = self.name
        try:
            name = self._called_on() or await self._choose()
        except Exception as error:
            scope.note("error", text=describe(error))
            raise
        # Noted, so that a resumed run has the same speaker even if a function now chooses another.
        text = f"{name} speaks next." if name else "Nobody speaks next."
        if (name := scope.note("note", text=text, speaker=name)["speaker"]) is None:
            return None
        await rejoin(scope)  # a message from outside may have come meanwhile
        role = router.named(name, self.name)
        if role.rc.inbox.waking_round() is None:
            *earlier, last = self._news_for(name)
            role.rc.inbox.items.append(Delivery(router.seq_of(last), last, round - 1, True, tuple(earlier)))
        progress.speaker, progress.spoke_at = name, len(router.history)
        return role

    def _news_for(self, name: str) -> list[Message]:
        """What a role has heard since it spoke, or its own last words if nobody has spoken since."""
        news: list[Message] = []
        for message in reversed(self.router.history):
            if message.send_to and name not in message.send_to and message.id != self.task_id:
                continue
            if news and message.sent_from == name:
                break
            news.append(message)
        return news[::-1]

    def _called_on(self) -> str | None:
        """A role that has been handed the conversation, or has just been sent a message by name."""
        roles, news = self.router.roles, self.router.history[self.router.progress.spoke_at :]
        woken = (name for name, role in roles.items() if role.rc.inbox.waking_round() is not None)
        is_for_one = (m for m in reversed(news) if m.id == self.task_id or m.cause_by in (REQUEST, RESPONSE))
        return next(
            chain(woken, (name for m in is_for_one for name in sorted(m.send_to & roles.keys()))), None
        )

    async def _choose(self) -> str | None:
        if callable(self._speaker):
            return await self._ask_function(self._speaker)
        return await self._ask_model() if self._speaker == "model" else self._next_in_order()

    def _next_in_order(self) -> str:
        names, last = list(self.router.roles), self.router.progress.speaker
        return names[(names.index(last) + 1) % len(names) if last in names else 0]

    async def _ask_function(
        self, function: Callable[[list[Message]], Choice | Awaitable[Choice]]
    ) -> str | None:
        choice = function([message for message in self.router.history if not message.send_to])
        choice = await choice if inspect.isawaitable(choice) else choice
        if choice is None:
            return None
        if (name := name_of(choice)) not in (names := self.router.roles):
            raise ConfigError(
                f'The speaker function chose "{name}".{suggest(name, names)} Roles here: {", ".join(names)}.'
            )
        return name

    async def _ask_model(self) -> str | None:
        """It has one conversation for the whole chat, so that each prompt extends the one before."""
        router, roles = self.router, list(self.router.roles.values())
        prompts, memory = PROMPTS[language_of(roles[0])], router.moderators_memory
        unseen = takewhile(lambda message: message not in memory, reversed(router.history))
        memory.add_batch([m for m in unseen if not m.send_to or m.id == self.task_id][::-1])
        chat, may_end = conversation_of(memory, f"({self.name})"), self.until is None
        chat.remark(prompts.who_is_next)
        system = prompts.choose.format(roster(roles)) + (prompts.may_end if may_end else "")
        choices = [*router.roles, *[_END] * (may_end and bool(router.progress.speaker))]
        llm = current_scope().llm or next((r.llm for r in roles if not isinstance(r.llm, StandIn)), None)
        budget = min(filter(None, (role.memory_tokens for role in roles)), default=None)
        for tries_left in reversed(range(_TRIES)):
            response = await chat.complete(llm, system, budget=budget, stream=ReplyStream.of_reasoning())
            reply = split_thinking(response.content)[1]
            if (choice := read_choice(reply, choices)) or not tries_left:
                break
            again = prompts.choose_again.format(", ".join(choices))
            chat.ask_again(clip(reply, 500), again, "The reply names no single speaker.")
        choice = choice or self._next_in_order()
        chat.add({"role": "assistant", "content": choice})
        return choice if choice in router.roles else None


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
