"""What chooses a GroupChat's next speaker, and what it is handed."""

from __future__ import annotations

from typing import Protocol, runtime_checkable

from rolecall.messages import Message
from rolecall.roles.role import Role


@runtime_checkable
class SpeakerChooser(Protocol):
    async def choose(self, chat: SpeakerContext, /) -> Role | str | None:
        """A role or its name, or None to end the chat."""


class SpeakerContext(Protocol):
    """A GroupChat between two turns, as the `choose` method of its `speaker=` object gets it.

    The choice and every `ask` are recorded, so a chooser resumes after a crash with no code of its own.
    """

    @property
    def roles(self) -> dict[str, Role]:
        """The chat's members, by name."""
        ...

    @property
    def messages(self) -> list[Message]:
        """The public messages so far."""
        ...

    @property
    def last_speaker(self) -> str | None:
        """The name of the role that had the latest turn of this run, even if it stayed silent."""
        ...

    @property
    def roster(self) -> str:
        """For a prompt: a line for each role, with its name, profile and goal."""
        ...

    @property
    def language(self) -> str:
        """The language of the first role's prompts: "en" or "zh"."""
        ...

    async def ask(self, prompt: str, *, system: str) -> str:
        """Ask the run's model, or else that of the first role that has one. The reply comes without its thinking.

        The model sees the task, the public messages and the earlier choices, in one conversation that only grows.
        To ask again for the same choice is to reject the last reply, which is noted as `unreadable`.
        """
        ...
