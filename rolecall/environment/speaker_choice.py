"""One choice of a GroupChat's next speaker, and the conversation with the model that may make it."""

from __future__ import annotations

from itertools import takewhile

from rolecall.environment.coordinator import roster
from rolecall.environment.router import Router
from rolecall.environment.speaker_context import SpeakerChooser
from rolecall.errors import ConfigError, suggest
from rolecall.llm.chat import Chat
from rolecall.llm.replies import split_thinking
from rolecall.llm.text_stream import ReplyStream
from rolecall.messages import Message, name_of
from rolecall.model_types import StandIn
from rolecall.roles.fields import language_of
from rolecall.roles.memory import conversation_of
from rolecall.roles.role import Role
from rolecall.runtime.scope import current_scope
from rolecall.text import clip


class SpeakerChoice:
    """The `SpeakerContext` that a chooser gets."""

    def __init__(self, router: Router, chat_name: str, task_id: str) -> None:
        self._router, self._chat_name, self._task_id = router, chat_name, task_id
        self._conversation: Chat | None = None  # once the model has been asked
        self._reply = ""

    async def made_by(self, chooser: SpeakerChooser) -> str | None:
        """The name of a role, or None."""
        choice = await chooser.choose(self)
        name = None if choice is None else name_of(choice)
        if name is not None and name not in (names := self._router.roles):
            raise ConfigError(
                f'The speaker function chose "{name}".{suggest(name, names)} Roles here: {", ".join(names)}.'
            )
        return name

    def remember(self, name: str | None) -> None:
        """A model that was asked remembers the choice as its reply."""
        if self._conversation is not None:
            self._conversation.add({"role": "assistant", "content": name or "END"})

    @property
    def roles(self) -> dict[str, Role]:
        return dict(self._router.roles)

    @property
    def messages(self) -> list[Message]:
        return [message for message in self._router.history if not message.send_to]

    @property
    def last_speaker(self) -> str | None:
        return self._router.progress.speaker or None

    @property
    def roster(self) -> str:
        return roster(list(self._router.roles.values()))

    @property
    def language(self) -> str:
        return language_of(next(iter(self._router.roles.values())))

    async def ask(self, prompt: str, *, system: str) -> str:
        if self._conversation is None:
            self._conversation = self._conversation_so_far()
            self._conversation.remark(prompt)
        else:
            self._conversation.ask_again(clip(self._reply, 500), prompt, "The reply names no single speaker.")
        roles = self._router.roles.values()
        models = (current_scope().llm, *(role.llm for role in roles))
        llm = next((model for model in models if model and not isinstance(model, StandIn)), None)
        budget = min(filter(None, (role.memory_tokens for role in roles)), default=None)
        response = await self._conversation.complete(
            llm, system, budget=budget, stream=ReplyStream.of_reasoning()
        )
        self._reply = split_thinking(response.content)[1]
        return self._reply

    def _conversation_so_far(self) -> Chat:
        memory = self._router.moderators_memory
        unseen = takewhile(lambda message: message not in memory, reversed(self._router.history))
        memory.add_batch([m for m in unseen if not m.send_to or m.id == self._task_id][::-1])
        return conversation_of(memory, f"({self._chat_name})")
