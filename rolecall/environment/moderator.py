"""The rules of a GroupChat: all hear everything, and one is chosen to speak."""

from __future__ import annotations

from itertools import chain

from rolecall.environment.collaboration import REQUEST, RESPONSE
from rolecall.environment.coordinator import Coordinator, Until
from rolecall.environment.prompts import TeamPrompts
from rolecall.environment.router import Router
from rolecall.environment.routing import Route
from rolecall.environment.speaker_choice import SpeakerChoice
from rolecall.environment.speaker_context import SpeakerChooser
from rolecall.errors import describe
from rolecall.messages import Message
from rolecall.roles.inbox import Delivery
from rolecall.roles.role import Role
from rolecall.runtime.scope import current_scope
from rolecall.runtime.spans import rejoin


class Moderator(Coordinator):
    def __init__(
        self, name: str, router: Router, chooser: SpeakerChooser, until: Until | None, *, collaborate: bool
    ) -> None:
        super().__init__(router, until, collaborate=collaborate)
        self.name, self._chooser = name, chooser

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
        choice = SpeakerChoice(router, self.name, self.task_id)
        try:
            name = self._called_on() or await choice.made_by(self._chooser)
        except Exception as error:
            scope.note("error", text=describe(error))
            raise
        # Noted, so that a resumed run has the same speaker even if a function now chooses another.
        text = f"{name} speaks next." if name else "Nobody speaks next."
        name = scope.note("note", text=text, speaker=name)["speaker"]
        choice.remember(name)
        if name is None:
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
